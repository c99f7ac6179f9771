/* Darknet's [Gaussian_yolo] loss: that of [yolo], but each of a box's numbers is the mean of a
 * normal distribution whose deviation is learnt too. */
#pragma once

#include "math/yolo_loss.h"

/* The truth, with the point that the head predicts in place of its centre. */
KILN_INLINE kiln_box kiln_as_predicted(const kiln_head *head, kiln_box truth)
{
    truth.x -= head->corner * truth.w;
    truth.y -= head->corner * truth.h;
    return truth;
}

/* `doubts` are the deltas of the four uncertainties. */
KILN_INLINE void kiln_teach_distribution(kiln_lesson *l, const kiln_label *label, float *doubts)
{
    const kiln_yolo_loss *loss = l->loss;
    const kiln_box truth = kiln_box_of_label(label);
    const float strength = loss->iou_normalizer * kiln_class_weight(l, label->class_id);
    for (int field = 0; field < 4; field++) {
        const float deviation = kiln_uncertainty(&l->p, field), widened = deviation + 0.3f;
        const float z =
            kiln_box_error(&l->p, kiln_as_predicted(l->p.head, truth), field) / deviation;
        const float density = expf(-z * z / 2) / (2.5066283f * widened);
        const float pull = (2 - truth.w * truth.h) / 2 * density / (density + 1e-9f);
        doubts[field] += kiln_limited_delta(loss, loss->uc_normalizer * pull *
                                                      (z * z / deviation - 1 / widened));
        if (loss->iou_loss == KILN_SQUARED_ERROR)
            l->deltas[field] += kiln_limited_delta(loss, strength * pull * z / deviation);
    }
    if (loss->iou_loss == KILN_SQUARED_ERROR) return;
    const kiln_box ascent = kiln_box_ascent(loss->iou_loss, l->box, truth);
    kiln_ascend_box(l, kiln_as_predicted(l->p.head, ascent), strength);
}

/* As kiln_teach(). */
KILN_INLINE void kiln_teach_gaussian(kiln_lesson *l, const kiln_label *labels, int count)
{
    const kiln_yolo_loss *loss = l->loss;
    const kiln_head *head = l->p.head;
    float doubts[4] = {}, *objectness = &l->deltas[KILN_FIELD_OBJECTNESS];
    int nearest = 0;
    const float best = kiln_best_fit(l->box, labels, count, &nearest);
    *objectness = -loss->obj_normalizer * l->objectness;
    if (best > loss->ignore_thresh && kiln_has_confident_class(&l->p)) {
        *objectness =
            loss->objectness_smooth ? loss->obj_normalizer * (best * best - l->objectness) : 0;
        if (loss->objectness_smooth) kiln_teach_class(l, labels[nearest].class_id);
    }
    if (best > loss->truth_thresh) {
        kiln_teach_lucky_fit(l, labels[nearest].class_id, best);
        kiln_teach_distribution(l, &labels[nearest], doubts);
    }
    for (const kiln_label *label = labels; label < labels + count; label++) {
        if (!kiln_falls_to(l, kiln_as_predicted(head, kiln_box_of_label(label)))) continue;
        kiln_teach_class(l, label->class_id);
        kiln_teach_distribution(l, label, doubts);
        *objectness =
            kiln_class_weight(l, label->class_id) * loss->obj_normalizer * (1 - l->objectness);
    }

    const int rising = kiln_write_classes(l);
    const float share = 1 / (float)KILN_MAX(rising, 1);
    for (int field = 0; field < 4; field++) {
        kiln_write_delta(l, kiln_channel_of(head, field), share * l->deltas[field], true);
        kiln_write_delta(l, kiln_channel_of(head, field) + 1, share * doubts[field], true);
    }
    kiln_write_delta(l, kiln_channel_of(head, KILN_FIELD_OBJECTNESS), *objectness, true);
}
