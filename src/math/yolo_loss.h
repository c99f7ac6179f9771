/* Darknet's [yolo] loss. It yields deltas, which are negative gradients in sign only.
 * Each prediction looks for the truths that fall to it, so none writes to another's fields. */
#pragma once

#include "math/head.h"

#include <kiln/dataset.h>

/* Sums over a head's predictions. */
enum { KILN_LOSS_SQUARES, KILN_LOSS_MISFIT, KILN_LOSS_POSITIVES, KILN_LOSS_TERMS };

/* What sets a class's delta: the first truth on the slot, a later truth of that class, or a
 * prediction above truth_thresh under objectness_smooth. */
typedef enum kiln_class_rule { KILN_BY_FIRST, KILN_BY_LATER, KILN_BY_OVERLAP } kiln_class_rule;

typedef struct kiln_lesson {
    kiln_prediction p;
    const kiln_yolo_loss *loss;
    const float *class_weights; /* or NULL */
    const kiln_view *out;       /* holds each class's kiln_class_rule until its gradient is known */
    kiln_box box;
    float objectness;
    float deltas[KILN_FIELD_CLASSES];
    bool taught;     /* whether any truth has fallen to it */
    int first_class; /* of the first that did */
    float smooth_target;
    float terms[KILN_LOSS_TERMS];
} kiln_lesson;

KILN_INLINE kiln_box kiln_box_of_label(const kiln_label *label)
{
    const kiln_box box = {label->x, label->y, label->width, label->height};
    return box;
}

KILN_INLINE float kiln_class_weight(const kiln_lesson *l, int c)
{
    return l->class_weights ? l->class_weights[c] : 1;
}

KILN_INLINE float kiln_class_delta(const kiln_lesson *l, int c)
{
    const int rule = (int)kiln_load(l->out, kiln_field_in(l->out, &l->p, KILN_FIELD_CLASSES + c));
    const float smoothing = l->loss->label_smooth_eps, score = kiln_class_value(&l->p, c, 0);
    if (rule != KILN_BY_FIRST)
        return kiln_class_weight(l, c) *
               ((rule == KILN_BY_LATER ? 1 - smoothing / 2 : l->smooth_target) - score);
    const float hot = c == l->first_class ? 1.f : 0.f;
    if (l->loss->focal_loss) {
        const float q = kiln_class_value(&l->p, l->first_class, 0) + 1e-15f;
        return (1 - q) * (1 - q - 2 * q * logf(q)) / 2 * (hot - score);
    }
    const float delta = hot * (1 - smoothing) + smoothing / 2 - score;
    return c == l->first_class && l->class_weights
               ? delta * l->class_weights[c] * l->loss->cls_normalizer
               : delta;
}

KILN_INLINE void kiln_set_field(const kiln_lesson *l, int field, float value)
{
    kiln_store(l->out, kiln_field_in(l->out, &l->p, field), value);
}

KILN_INLINE void kiln_teach_class(kiln_lesson *l, int truth)
{
    if (l->taught && kiln_class_delta(l, truth) != 0) {
        kiln_set_field(l, KILN_FIELD_CLASSES + truth, KILN_BY_LATER);
        return;
    }
    l->taught = true;
    l->first_class = truth;
    for (int c = 0; c < l->p.head->classes; c++)
        kiln_set_field(l, KILN_FIELD_CLASSES + c, KILN_BY_FIRST);
}

KILN_INLINE void kiln_teach_box(kiln_lesson *l, kiln_box truth, float weight)
{
    const kiln_prediction *p = &l->p;
    const float strength = l->loss->iou_normalizer * weight;
    if (l->loss->iou_loss == KILN_SQUARED_ERROR) {
        const float scale = strength * (2 - truth.w * truth.h);
        l->deltas[0] += scale * (truth.x * (float)p->raw->shape.dims[3] - (float)p->column -
                                 kiln_cell_offset(p, 0));
        l->deltas[1] += scale * (truth.y * (float)p->raw->shape.dims[2] - (float)p->row -
                                 kiln_cell_offset(p, 1));
        for (int axis = 0; axis < 2; axis++) {
            const float ratio =
                (axis ? truth.h : truth.w) / kiln_anchor_size(p, p->head->mask[p->slot], axis);
            const float target = p->head->new_coords ? sqrtf(ratio / 4) : logf(ratio);
            l->deltas[2 + axis] += scale * (target - kiln_raw_field(p, 2 + axis));
        }
        return;
    }
    const kiln_box ascent = kiln_box_ascent(l->loss->iou_loss, l->box, truth);
    const float steps[] = {ascent.x, ascent.y, ascent.w, ascent.h};
    for (int field = 0; field < 4; field++) {
        float delta = strength * steps[field];
        if (field >= 2 && !p->head->new_coords) delta *= expf(kiln_raw_field(p, field));
        if (isfinite(delta))
            l->deltas[field] += fmaxf(-l->loss->max_delta, fminf(delta, l->loss->max_delta));
    }
}

KILN_INLINE bool kiln_has_confident_class(const kiln_prediction *p)
{
    for (int c = 0; c < p->head->classes; c++)
        if (kiln_class_value(p, c, 0) > 0.25f) return true;
    return false;
}

/* Every prediction is background, unless it happens to fit a truth well. */
KILN_INLINE void kiln_teach_background(kiln_lesson *l, const kiln_label *labels, int count)
{
    const kiln_yolo_loss *loss = l->loss;
    float best = 0, *delta = &l->deltas[KILN_FIELD_OBJECTNESS];
    int nearest = 0;
    for (int t = 0; t < count; t++) {
        const float iou = kiln_iou(l->box, kiln_box_of_label(&labels[t]));
        if (iou > best) {
            best = iou;
            nearest = t;
        }
    }
    *delta = -loss->obj_normalizer * l->objectness;
    if (best > loss->ignore_thresh && kiln_has_confident_class(&l->p))
        *delta = loss->objectness_smooth ? loss->obj_normalizer * (best - l->objectness) : 0;
    if (best <= loss->truth_thresh || best == 0) return;

    const int c = labels[nearest].class_id;
    const float target = loss->objectness_smooth ? best * best : 1,
                weight = kiln_class_weight(l, c);
    *delta = loss->obj_normalizer * (target - l->objectness);
    kiln_teach_class(l, c);
    l->smooth_target = target;
    if (loss->objectness_smooth) kiln_set_field(l, KILN_FIELD_CLASSES + c, KILN_BY_OVERLAP);
    kiln_teach_box(l, kiln_box_of_label(&labels[nearest]), weight);
}

KILN_INLINE kiln_box kiln_anchor_box(const kiln_prediction *p, int anchor)
{
    const kiln_box box = {0, 0, kiln_anchor_size(p, anchor, 0), kiln_anchor_size(p, anchor, 1)};
    return box;
}

KILN_INLINE bool kiln_falls_to(const kiln_lesson *l, kiln_box truth)
{
    const kiln_prediction *p = &l->p;
    const int columns = (int)p->raw->shape.dims[3], rows = (int)p->raw->shape.dims[2];
    if (KILN_MIN((int)(truth.x * (float)columns), columns - 1) != p->column ||
        KILN_MIN((int)(truth.y * (float)rows), rows - 1) != p->row)
        return false;
    truth.x = truth.y = 0;
    const int own = p->head->mask[p->slot];
    int best = 0;
    float best_iou = 0;
    for (int anchor = 0; anchor < p->head->anchor_count; anchor++) {
        const float iou = kiln_iou(kiln_anchor_box(p, anchor), truth);
        if (iou > best_iou) {
            best_iou = iou;
            best = anchor;
        }
    }
    return best == own || (l->loss->iou_thresh < 1 &&
                           kiln_overlap(l->loss->iou_thresh_kind, kiln_anchor_box(p, own), truth) >
                               l->loss->iou_thresh);
}

KILN_INLINE void kiln_teach_truth(kiln_lesson *l, const kiln_label *label)
{
    const kiln_box truth = kiln_box_of_label(label);
    const float weight = kiln_class_weight(l, label->class_id);
    kiln_teach_class(l, label->class_id);
    kiln_teach_box(l, truth, weight);
    if (!l->loss->objectness_smooth || l->deltas[KILN_FIELD_OBJECTNESS] == 0)
        l->deltas[KILN_FIELD_OBJECTNESS] = weight * l->loss->obj_normalizer * (1 - l->objectness);
    l->terms[KILN_LOSS_MISFIT] +=
        1 - kiln_overlap(l->loss->iou_loss == KILN_GIOU ? KILN_GIOU : KILN_IOU, l->box, truth);
    l->terms[KILN_LOSS_POSITIVES] += 1;
}

/* Writes the prediction's gradient to l->out, but for the classes if l->taught stays false: those
 * are then zero. */
KILN_INLINE void kiln_teach(kiln_lesson *l, const kiln_label *labels, int count)
{
    l->box = kiln_predicted_box(&l->p);
    l->objectness = kiln_squashed_field(&l->p, KILN_FIELD_OBJECTNESS);
    kiln_teach_background(l, labels, count);
    for (int t = 0; t < count; t++)
        if (kiln_falls_to(l, kiln_box_of_label(&labels[t]))) kiln_teach_truth(l, &labels[t]);

    const float to_gradient = -l->loss->delta_normalizer;
    int rising = 0;
    for (int c = 0; l->taught && c < l->p.head->classes; c++) {
        const float delta = kiln_class_delta(l, c);
        rising += delta > 0;
        l->terms[KILN_LOSS_SQUARES] += delta * delta;
        kiln_set_field(l, KILN_FIELD_CLASSES + c, to_gradient * delta);
    }
    const bool shared = l->loss->iou_thresh < 1 && l->deltas[KILN_FIELD_OBJECTNESS] != 0 && rising;
    for (int field = 0; field < KILN_FIELD_CLASSES; field++) {
        const bool of_box = field < KILN_FIELD_OBJECTNESS;
        const float delta = l->deltas[field] / (of_box && shared ? (float)rising : 1);
        if (!of_box || l->loss->iou_loss == KILN_SQUARED_ERROR)
            l->terms[KILN_LOSS_SQUARES] += delta * delta;
        kiln_set_field(l, field, to_gradient * delta);
    }
}

/* One head's part in the loss that Darknet prints, which is not the one that it optimises. */
KILN_INLINE double kiln_printed_loss(const kiln_yolo_loss *loss, const float *terms)
{
    if (loss->iou_loss == KILN_SQUARED_ERROR) return terms[KILN_LOSS_SQUARES];
    const double positives = terms[KILN_LOSS_POSITIVES];
    return (double)loss->obj_normalizer * terms[KILN_LOSS_SQUARES] +
           (positives > 0 ? loss->iou_normalizer * terms[KILN_LOSS_MISFIT] / positives : 0);
}
