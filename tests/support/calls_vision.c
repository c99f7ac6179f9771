/* Random calls of the ops on detection heads and on images. */
#include "support/calls.h"

#include "graph/ops/image.h"
#include "math/head.h"
#include "support/scenery.h"
#include "vision/frames.h"

enum { MOST_BOXES = 12, IMAGES = 4 };

static void add_truth(test_call *call, int operand, int batch, int classes)
{
    kiln_label *labels = test_operand(call, operand, KILN_I32, KILN_SHAPE(batch, MOST_BOXES, 5));
    int32_t *counts = test_operand(call, operand + 1, KILN_I32, KILN_SHAPE(batch));
    test_some_labels(call->dice, classes, labels, batch * MOST_BOXES);
    for (int n = 0; n < batch; n++)
        counts[n] = n == 1 ? 0 : test_between(call->dice, 1, MOST_BOXES);
}

void test_head_call(test_call *call)
{
    kiln_random *dice = call->dice;
    const int batch = test_between(dice, 1, 3), rows = test_between(dice, 2, 9),
              columns = test_between(dice, 2, 13);
    kiln_head *head = &call->node.attr.yolo.head;
    *head = test_some_head(dice, rows, columns);
    if (call->round % 6 == 1) test_make_gaussian(dice, head);
    if (call->round % 3 == 2) test_make_region(dice, head);
    const kiln_shape shape =
        KILN_SHAPE(batch, head->slots * kiln_slot_channels(head), rows, columns);
    float *raw = test_map(call, 0, shape);
    for (int64_t i = 0; head->new_coords && i < kiln_shape_count(&shape); i++)
        raw[i] = ceilf(raw[i] * 25 + 64) / 128;

    if (call->node.op == KILN_OP_HEAD_DECODE) test_floats(call, 1, KILN_SHAPE(1), 0, 0.7f, 24);
    if (call->node.op != KILN_OP_YOLO_LOSS) return;
    call->node.attr.yolo.loss = test_some_loss(dice);
    add_truth(call, 1, batch, head->classes);
    if (call->round % 2) test_floats(call, 3, KILN_SHAPE(head->classes), 1, 3, 24);
    test_controls(call, 4);
}

void test_class_call(test_call *call)
{
    const int batch = test_between(call->dice, 1, 5), classes = test_between(call->dice, 1, 40);
    call->node.attr.class_loss =
        (kiln_class_loss){call->round % 2 == 0, call->round % 3, 0.5f, call->round < 3 ? 0 : 0.1f};
    test_floats(call, 0, KILN_SHAPE(batch, classes, 1, 1), 0, call->round % 2 ? 3 : 1, 24);
    add_truth(call, 1, batch, classes);
}

/* Smooth, so that a position that is rounded another way hardly changes the colour. */
static void paint_frame(kiln_frame *frame, int seed)
{
    uint8_t *pixel = (uint8_t *)(frame + 1);
    for (int y = 0; y < frame->height; y++)
        for (int x = 0; x < frame->width; x++)
            for (int c = 0; c < 3; c++)
                *pixel++ = frame->mean[c] =
                    (uint8_t)(128 + 100 * sin(0.15 * x * (c - 0.7) + 0.11 * y + 2 * c + seed));
}

/* The offsets become an operand only if `offsets_operand` is not 0. */
static void add_frames(test_call *call, int offsets_operand, int64_t *offsets)
{
    kiln_frame frames[IMAGES];
    offsets[0] = 0;
    for (int i = 0; i < IMAGES; i++) {
        frames[i].width = call->round == i ? 1 : test_between(call->dice, 5, 90);
        frames[i].height = test_between(call->dice, 5, 90);
        offsets[i + 1] = offsets[i] + (int64_t)kiln_frame_bytes(frames[i].width, frames[i].height);
    }
    uint8_t *bytes = test_operand(call, 0, KILN_U8, KILN_SHAPE(offsets[IMAGES]));
    for (int i = 0; i < IMAGES; i++) {
        kiln_frame *frame = (kiln_frame *)(bytes + offsets[i]);
        *frame = (kiln_frame){frames[i].width, frames[i].height};
        paint_frame(frame, i);
    }
    if (offsets_operand)
        memcpy(test_operand(call, offsets_operand, KILN_I64, KILN_SHAPE(IMAGES + 1)), offsets,
               (IMAGES + 1) * sizeof *offsets);
}

static void add_sources(test_call *call, int batch)
{
    kiln_label *labels =
        test_operand(call, 2, KILN_U8, KILN_SHAPE(sizeof *labels * IMAGES * IMAGES));
    int64_t *offsets = test_operand(call, 3, KILN_I64, KILN_SHAPE(IMAGES + 1));
    int32_t *picks = test_operand(call, 4, KILN_I32, KILN_SHAPE(batch, KILN_SCENE_LAYERS));
    test_some_labels(call->dice, 5, labels, IMAGES * IMAGES);
    for (int i = 0; i < IMAGES; i++)
        offsets[i + 1] = offsets[i] + 2 * i * (int64_t)sizeof *labels;
    for (int i = 0; i < batch * KILN_SCENE_LAYERS; i++)
        picks[i] = test_between(call->dice, 0, IMAGES - 1);
    test_controls(call, 5);
}

static void add_scenes(test_call *call, const int64_t *frame_offsets)
{
    const kiln_image_attr *attr = &call->node.attr.image;
    kiln_scene *scenes = test_operand(call, 1, KILN_U8, KILN_SHAPE(attr->batch, sizeof *scenes));
    static const int64_t no_labels[IMAGES + 1];
    static const int32_t picks[] = {2, 0, 3, 1};
    const uint8_t *frames = call->in[0].data;
    const kiln_scene_sources sources = {frames, frames, frame_offsets, no_labels, picks};
    kiln_label unused[MOST_BOXES];
    for (int n = 0; n < attr->batch; n++)
        (attr->augmentation.for_classifier ? kiln_draw_collage : kiln_draw_scene)(
            call->dice, &attr->augmentation, &sources, (const int[]){attr->width, attr->height},
            &scenes[n], unused);
}

static void make_degrade(test_call *call)
{
    const kiln_image_attr *a = &call->node.attr.image;
    const kiln_shape shape = KILN_SHAPE(a->batch, a->channels, a->height, a->width);
    test_map(call, 0, shape);
    kiln_scene *scenes = test_operand(call, 1, KILN_U8, KILN_SHAPE(a->batch, sizeof *scenes));
    for (int n = 0; n < a->batch; n++) {
        scenes[n].blur_size = TEST_ONE_OF(call->dice, 0, 3, KILN_BACKGROUND_BLUR);
        scenes[n].blur_spares_boxes = scenes[n].blur_size == KILN_BACKGROUND_BLUR;
        scenes[n].noise = n % 2 ? 0 : 0.1f;
        scenes[n].tint[n % 3] = 0.125f;
    }
    add_truth(call, 2, a->batch, 1);
    test_controls(call, 4);
    if (call->round % 2) test_map(call, 5, shape);
}

void test_image_call(test_call *call)
{
    kiln_random *dice = call->dice;
    const kiln_op_id op = call->node.op;
    kiln_image_attr *attr = &call->node.attr.image;
    attr->batch = op == KILN_OP_AUGMENT_DRAW ? 40 : test_between(dice, 2, IMAGES);
    attr->channels = TEST_ONE_OF(dice, 1, 3, 3, 3);
    attr->height = test_between(dice, 8, 40);
    attr->width = test_between(dice, 8, op == KILN_OP_AUGMENT_DEGRADE ? 40 : 170);
    attr->preprocessing.fit = call->round % 3;
    if (op == KILN_OP_RESAMPLE && call->round >= 9)
        attr->preprocessing = (kiln_preprocessing){call->round % 3,
                                                   TEST_ONE_OF(dice, 0, 12, 200),
                                                   call->round % 4,
                                                   {0.5f, 0.4f, 0.3f},
                                                   {0.8f, 0, 2}};
    attr->augmentation = (kiln_augmentation){0.3f,
                                             1.5f,
                                             0.1f,
                                             1.5f,
                                             1.5f,
                                             true,
                                             .mosaic = call->round % 2,
                                             .mixup = true,
                                             .letter_box = call->round % 3 == 0,
                                             .blur = 5,
                                             .gaussian_noise = 20,
                                             .max_boxes = MOST_BOXES};
    if (call->round % 5 >= 3) {
        kiln_augmentation *a = &attr->augmentation;
        a->for_classifier = true;
        a->cutmix = call->round % 4 != 0;
        a->min_crop = attr->width / 2;
        a->max_crop = attr->width * 2;
        a->aspect = 0.75f;
        a->angle = call->round % 3 ? 20 : 0;
        a->crop = (kiln_crop_layer){{4, 2}, 0, 1.2f, 1.2f, 0.1f};
    }
    if (op == KILN_OP_AUGMENT_DEGRADE) {
        make_degrade(call);
        return;
    }
    int64_t offsets[IMAGES + 1];
    add_frames(call, op != KILN_OP_AUGMENT_PAINT, offsets);
    if (op == KILN_OP_AUGMENT_DRAW) add_sources(call, attr->batch);
    if (op == KILN_OP_AUGMENT_PAINT) add_scenes(call, offsets);
    /* As in a real graph, where ragged inputs are not marked wide. */
    call->graph.values.items[call->node.in[0]].wide = false;
}
