#include "support/scenery.h"

#include <float.h>

kiln_head test_some_head(kiln_random *dice, int rows, int columns)
{
    kiln_head head = {KILN_HEAD_YOLO, .anchor_count = 6, .input_width = 8 * columns,
                      .input_height = 8 * rows};
    head.classes = TEST_ONE_OF(dice, 1, 3, 3, 20, 80);
    head.slots = test_between(dice, 2, 4);
    head.new_coords = test_one_in(dice, 3);
    head.scale_xy = head.new_coords ? 2 : test_one_in(dice, 2) ? 1.05f : 1;
    for (int a = 0; a < head.anchor_count; a++) {
        head.anchors[a][0] = kiln_random_uniform(dice, 0.1f, 0.5f) * (float)head.input_width;
        head.anchors[a][1] = kiln_random_uniform(dice, 0.1f, 0.5f) * (float)head.input_height;
    }
    for (int slot = 0, first = test_between(dice, 0, 2); slot < head.slots; slot++)
        head.mask[slot] = (uint8_t)(first + slot);
    return head;
}

void test_make_gaussian(kiln_random *dice, kiln_head *head)
{
    head->kind = KILN_HEAD_GAUSSIAN;
    head->new_coords = false;
    head->corner = (float)TEST_ONE_OF(dice, 0, 0, 1, -1) / 2;
}

void test_make_region(kiln_random *dice, kiln_head *head)
{
    head->kind = KILN_HEAD_REGION;
    head->new_coords = false;
    head->scale_xy = 1;
    head->softmax = !test_one_in(dice, 3);
    head->anchor_count = head->slots;
    for (int slot = 0; slot < head->slots; slot++) {
        head->mask[slot] = (uint8_t)slot;
        head->anchors[slot][0] /= 8;
        head->anchors[slot][1] /= 8;
    }
}

static float either(kiln_random *dice, float usual, float other)
{
    return test_one_in(dice, 2) ? usual : other;
}

kiln_yolo_loss test_some_loss(kiln_random *dice)
{
    kiln_yolo_loss loss;
    loss.ignore_thresh = either(dice, 0.5f, 0.3f);
    loss.truth_thresh = either(dice, 1, 0.6f);
    loss.iou_thresh = either(dice, 1, 0.213f);
    loss.iou_thresh_kind = test_between(dice, KILN_IOU, KILN_CIOU);
    loss.iou_loss = test_between(dice, KILN_IOU, KILN_SQUARED_ERROR);
    loss.iou_normalizer = either(dice, 0.75f, 0.07f);
    loss.obj_normalizer = either(dice, 1, 0.4f);
    loss.cls_normalizer = either(dice, 1, 0.5f);
    loss.delta_normalizer = either(dice, 1, 1.5f);
    loss.max_delta = either(dice, FLT_MAX, 0.5f);
    loss.label_smooth_eps = either(dice, 0, 0.1f);
    loss.objectness_smooth = test_one_in(dice, 2);
    loss.focal_loss = test_one_in(dice, 4);
    loss.uc_normalizer = either(dice, 1, 0.07f);
    loss.region.object_scale = either(dice, 1, 5);
    loss.region.noobject_scale = either(dice, 1, 0.5f);
    loss.region.class_scale = either(dice, 1, 2);
    loss.region.coord_scale = either(dice, 1, 3);
    loss.region.thresh = either(dice, 0.6f, 0.3f);
    loss.region.rescore = test_one_in(dice, 2);
    loss.region.bias_match = test_one_in(dice, 2);
    loss.region.batch = 64;
    return loss;
}

void test_some_labels(kiln_random *dice, int classes, kiln_label *labels, int count)
{
    for (int i = 0; i < count; i++) {
        kiln_label *l = &labels[i];
        const bool crowds = i > 0 && test_one_in(dice, 2);
        l->x = crowds ? l[-1].x : kiln_random_uniform(dice, 0.05f, 0.95f);
        l->y = crowds ? l[-1].y : kiln_random_uniform(dice, 0.05f, 0.95f);
        l->width = fminf(kiln_random_uniform(dice, 0.1f, 0.5f), 2 * fminf(l->x, 1 - l->x));
        l->height = fminf(kiln_random_uniform(dice, 0.1f, 0.5f), 2 * fminf(l->y, 1 - l->y));
        l->class_id = test_between(dice, 0, classes - 1);
    }
}
