/* Darknet's [region] loss, from YOLOv2. Of several truths that fall to a prediction, the last one
 * alone counts. */
#pragma once

#include "math/yolo_loss.h"

/* Until so many images have been seen, boxes with no truth are drawn gently to their anchors. */
enum { KILN_REGION_PRIOR_IMAGES = 12800 };

/* Whether the prediction's shape, or under bias_match its anchor's, is the cell's best match. */
KILN_INLINE bool kiln_region_takes(const kiln_lesson *l, kiln_box truth)
{
    if (!kiln_in_cell(&l->p, truth)) return false;
    truth.x = truth.y = 0;
    kiln_prediction rival = l->p;
    const int64_t pitch = kiln_slot_channels(rival.head) * rival.raw->strides[1];
    int best = 0;
    float best_iou = 0;
    for (rival.slot = 0; rival.slot < rival.head->slots; rival.slot++) {
        rival.offset = l->p.offset + (rival.slot - l->p.slot) * pitch;
        const kiln_box own = {0, 0, kiln_predicted_size(&rival, 0), kiln_predicted_size(&rival, 1)};
        const float iou =
            kiln_iou(l->loss->region.bias_match ? kiln_anchor_box(&rival, rival.slot) : own, truth);
        if (iou > best_iou) {
            best_iou = iou;
            best = rival.slot;
        }
    }
    return best == l->p.slot;
}

KILN_INLINE void kiln_pull_region_box(kiln_lesson *l, kiln_box truth, float strength)
{
    for (int field = 0; field < 4; field++) {
        const float offset = kiln_cell_offset(&l->p, field % 2);
        l->deltas[field] = strength * kiln_box_error(&l->p, truth, field) *
                           (field < 2 ? offset * (1 - offset) : 1);
    }
}

KILN_INLINE void kiln_write_region_classes(kiln_lesson *l, int truth)
{
    const float normaliser = kiln_class_normaliser(&l->p);
    float scale = l->loss->region.class_scale;
    if (l->loss->focal_loss) scale *= kiln_focus(kiln_class_value(&l->p, truth, normaliser));
    for (int c = 0; c < l->p.head->classes; c++)
        kiln_write_delta(
            l, KILN_FIELD_CLASSES + c,
            scale * ((c == truth ? 1.f : 0.f) - kiln_class_value(&l->p, c, normaliser)), true);
}

/* As kiln_teach(). `seen` counts the images of this pass too. */
KILN_INLINE void kiln_teach_region(kiln_lesson *l, const kiln_label *labels, int count,
                                   int64_t seen)
{
    const kiln_region_loss *keys = &l->loss->region;
    const kiln_prediction *p = &l->p;
    int last = count - 1, nearest;
    while (last >= 0 && !kiln_region_takes(l, kiln_box_of_label(&labels[last])))
        last--;
    l->taught = last >= 0;
    float error = 0;
    if (l->taught) {
        const kiln_box truth = kiln_box_of_label(&labels[last]);
        kiln_pull_region_box(l, truth, keys->coord_scale);
        kiln_write_region_classes(l, labels[last].class_id);
        error =
            keys->object_scale * ((keys->rescore ? kiln_iou(l->box, truth) : 1) - l->objectness);
    } else if (kiln_best_fit(l->box, labels, count, &nearest) <= keys->thresh) {
        error = -keys->noobject_scale * l->objectness;
    }
    if (!l->taught && seen < KILN_REGION_PRIOR_IMAGES) {
        kiln_box prior = kiln_anchor_box(p, p->slot);
        prior.x = ((float)p->column + 0.5f) / (float)p->raw->shape.dims[3];
        prior.y = ((float)p->row + 0.5f) / (float)p->raw->shape.dims[2];
        kiln_pull_region_box(l, prior, 0.01f);
    }
    l->deltas[KILN_FIELD_OBJECTNESS] = error * l->objectness * (1 - l->objectness);
    for (int field = 0; field < KILN_FIELD_CLASSES; field++)
        kiln_write_delta(l, field, l->deltas[field], true);
}
