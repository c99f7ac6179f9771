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

/* The factor on every class's delta under focal_loss, from the true class's score. */
KILN_INLINE float kiln_focus(float score)
{
    const float q = score + 1e-15f;
    return (1 - q) * (1 - q - 2 * q * logf(q)) / 2;
}

KILN_INLINE float kiln_class_delta(const kiln_lesson *l, int c)
{
    const int rule = (int)kiln_load(l->out, kiln_field_in(l->out, &l->p, KILN_FIELD_CLASSES + c));
    const float smoothing = l->loss->label_smooth_eps, score = kiln_class_value(&l->p, c, 0);
    if (rule != KILN_BY_FIRST)
        return kiln_class_weight(l, c) *
               ((rule == KILN_BY_LATER ? 1 - smoothing / 2 : l->smooth_target) - score);
    const float hot = c == l->first_class ? 1.f : 0.f;
    if (l->loss->focal_loss)
        return kiln_focus(kiln_class_value(&l->p, l->first_class, 0)) * (hot - score);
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

/* What squared error compares: how far a box field's output is from the one that gives `truth`. */
KILN_INLINE float kiln_box_error(const kiln_prediction *p, kiln_box truth, int field)
{
    if (field == 0)
        return truth.x * (float)p->raw->shape.dims[3] - (float)p->column - kiln_cell_offset(p, 0);
    if (field == 1)
        return truth.y * (float)p->raw->shape.dims[2] - (float)p->row - kiln_cell_offset(p, 1);
    const float ratio =
        (field == 3 ? truth.h : truth.w) / kiln_anchor_size(p, p->head->mask[p->slot], field - 2);
    return (p->head->new_coords ? sqrtf(ratio / 4) : logf(ratio)) - kiln_raw_field(p, field);
}

KILN_INLINE float kiln_limited_delta(const kiln_yolo_loss *loss, float delta)
{
    return isfinite(delta) ? fmaxf(-loss->max_delta, fminf(delta, loss->max_delta)) : 0;
}

KILN_INLINE void kiln_ascend_box(kiln_lesson *l, kiln_box ascent, float strength)
{
    const float steps[] = {ascent.x, ascent.y, ascent.w, ascent.h};
    for (int field = 0; field < 4; field++) {
        float delta = strength * steps[field];
        if (field >= 2 && !l->p.head->new_coords) delta *= expf(kiln_raw_field(&l->p, field));
        l->deltas[field] += kiln_limited_delta(l->loss, delta);
    }
}

KILN_INLINE void kiln_teach_box(kiln_lesson *l, kiln_box truth, float weight)
{
    const float strength = l->loss->iou_normalizer * weight;
    if (l->loss->iou_loss != KILN_SQUARED_ERROR) {
        kiln_ascend_box(l, kiln_box_ascent(l->loss->iou_loss, l->box, truth), strength);
        return;
    }
    for (int field = 0; field < 4; field++)
        l->deltas[field] +=
            strength * (2 - truth.w * truth.h) * kiln_box_error(&l->p, truth, field);
}

KILN_INLINE bool kiln_has_confident_class(const kiln_prediction *p)
{
    for (int c = 0; c < p->head->classes; c++)
        if (kiln_class_value(p, c, 0) > 0.25f) return true;
    return false;
}

/* Returns the best IoU with any truth, and sets *nearest to that truth unless it is 0. */
KILN_INLINE float kiln_best_fit(kiln_box box, const kiln_label *labels, int count, int *nearest)
{
    float best = 0;
    for (int t = 0; t < count; t++) {
        const float iou = kiln_iou(box, kiln_box_of_label(&labels[t]));
        if (iou > best) {
            best = iou;
            *nearest = t;
        }
    }
    return best;
}

/* All but the box, for a prediction whose IoU with a truth of class `c` is above truth_thresh. */
KILN_INLINE void kiln_teach_lucky_fit(kiln_lesson *l, int c, float iou)
{
    l->smooth_target = l->loss->objectness_smooth ? iou * iou : 1;
    l->deltas[KILN_FIELD_OBJECTNESS] = l->loss->obj_normalizer * (l->smooth_target - l->objectness);
    kiln_teach_class(l, c);
    if (l->loss->objectness_smooth) kiln_set_field(l, KILN_FIELD_CLASSES + c, KILN_BY_OVERLAP);
}

/* Every prediction is background, unless it happens to fit a truth well. */
KILN_INLINE void kiln_teach_background(kiln_lesson *l, const kiln_label *labels, int count)
{
    const kiln_yolo_loss *loss = l->loss;
    int nearest = 0;
    const float best = kiln_best_fit(l->box, labels, count, &nearest);
    float *delta = &l->deltas[KILN_FIELD_OBJECTNESS];
    *delta = -loss->obj_normalizer * l->objectness;
    if (best > loss->ignore_thresh && kiln_has_confident_class(&l->p))
        *delta = loss->objectness_smooth ? loss->obj_normalizer * (best - l->objectness) : 0;
    if (best <= loss->truth_thresh || best == 0) return;

    const int c = labels[nearest].class_id;
    kiln_teach_lucky_fit(l, c, best);
    kiln_teach_box(l, kiln_box_of_label(&labels[nearest]), kiln_class_weight(l, c));
}

KILN_INLINE kiln_box kiln_anchor_box(const kiln_prediction *p, int anchor)
{
    const kiln_box box = {0, 0, kiln_anchor_size(p, anchor, 0), kiln_anchor_size(p, anchor, 1)};
    return box;
}

KILN_INLINE bool kiln_in_cell(const kiln_prediction *p, kiln_box truth)
{
    const int columns = (int)p->raw->shape.dims[3], rows = (int)p->raw->shape.dims[2];
    return KILN_MIN((int)(truth.x * (float)columns), columns - 1) == p->column &&
           KILN_MIN((int)(truth.y * (float)rows), rows - 1) == p->row;
}

KILN_INLINE bool kiln_falls_to(const kiln_lesson *l, kiln_box truth)
{
    const kiln_prediction *p = &l->p;
    if (!kiln_in_cell(p, truth)) return false;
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

KILN_INLINE void kiln_write_delta(kiln_lesson *l, int channel, float delta, bool printed)
{
    if (printed) l->terms[KILN_LOSS_SQUARES] += delta * delta;
    kiln_store(l->out, kiln_channel_in(l->out, &l->p, channel), -l->loss->delta_normalizer * delta);
}

/* Returns how many classes have a positive delta. */
KILN_INLINE int kiln_write_classes(kiln_lesson *l)
{
    int rising = 0;
    for (int c = 0; l->taught && c < l->p.head->classes; c++) {
        const float delta = kiln_class_delta(l, c);
        rising += delta > 0;
        kiln_write_delta(l, kiln_channel_of(l->p.head, KILN_FIELD_CLASSES) + c, delta, true);
    }
    return rising;
}

/* Writes the prediction's gradient to l->out, but for the classes if l->taught stays false: those
 * are then zero. */
KILN_INLINE void kiln_teach(kiln_lesson *l, const kiln_label *labels, int count)
{
    kiln_teach_background(l, labels, count);
    for (int t = 0; t < count; t++)
        if (kiln_falls_to(l, kiln_box_of_label(&labels[t]))) kiln_teach_truth(l, &labels[t]);

    const int rising = kiln_write_classes(l);
    const bool shared = l->loss->iou_thresh < 1 && l->deltas[KILN_FIELD_OBJECTNESS] != 0 && rising;
    for (int field = 0; field < KILN_FIELD_CLASSES; field++) {
        const bool of_box = field < KILN_FIELD_OBJECTNESS;
        const float delta = l->deltas[field] / (of_box && shared ? (float)rising : 1);
        kiln_write_delta(l, field, delta, !of_box || l->loss->iou_loss == KILN_SQUARED_ERROR);
    }
}

/* One head's part in the loss that Darknet prints, which is not the one that it optimises. */
KILN_INLINE double kiln_printed_loss(kiln_head_kind kind, const kiln_yolo_loss *loss,
                                     const float *terms)
{
    if (kind != KILN_HEAD_YOLO || loss->iou_loss == KILN_SQUARED_ERROR)
        return terms[KILN_LOSS_SQUARES];
    const double positives = terms[KILN_LOSS_POSITIVES];
    return (double)loss->obj_normalizer * terms[KILN_LOSS_SQUARES] +
           (positives > 0 ? loss->iou_normalizer * terms[KILN_LOSS_MISFIT] / positives : 0);
}
