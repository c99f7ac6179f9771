/* References for detection heads. An item is one prediction. */
#pragma once

#include "graph/op.h"
#include "math/controls.h"
#include "math/gaussian_loss.h"
#include "math/region_loss.h"

KILN_INLINE void kiln_reference_head_output(const kiln_call *call, int64_t item)
{
    const kiln_head *head = &call->attr.yolo.head;
    const kiln_prediction p = kiln_prediction_at(head, &call->in[0], item);
    const int fields = KILN_FIELD_CLASSES + head->classes;
    const float normaliser = kiln_class_normaliser(&p);
    for (int field = 0; field < fields; field++) {
        float value = kiln_raw_field(&p, field);
        if (field < 2 && head->kind != KILN_HEAD_REGION) value = kiln_cell_offset(&p, field);
        if (field == KILN_FIELD_OBJECTNESS) value = kiln_squashed_field(&p, field);
        if (field >= KILN_FIELD_CLASSES)
            value = kiln_class_value(&p, field - KILN_FIELD_CLASSES, normaliser);
        kiln_store(call->out,
                   head->kind == KILN_HEAD_REGION ? item * fields + field
                                                  : kiln_field_in(call->out, &p, field),
                   value);
        if (head->kind == KILN_HEAD_GAUSSIAN && field < KILN_FIELD_OBJECTNESS)
            kiln_store(call->out, kiln_channel_in(call->out, &p, kiln_channel_of(head, field) + 1),
                       kiln_uncertainty(&p, field));
    }
}

KILN_INLINE void kiln_reference_head_decode(const kiln_call *call, int64_t item)
{
    const kiln_head *head = &call->attr.yolo.head;
    const kiln_prediction p = kiln_prediction_at(head, &call->in[0], item);
    const float objectness = kiln_squashed_field(&p, KILN_FIELD_OBJECTNESS);
    ((float *)call->out[0].data)[item] = objectness;
    if (!(objectness > *(const float *)call->in[1].data)) return;

    float *row = (float *)call->out[1].data + item * (4 + head->classes);
    const kiln_box box = kiln_predicted_box(&p);
    memcpy(row, &box, sizeof box);
    const float normaliser = kiln_class_normaliser(&p),
                confidence = objectness * kiln_certainty(&p);
    for (int c = 0; c < head->classes; c++)
        row[4 + c] = confidence * kiln_class_value(&p, c, normaliser);
}

KILN_INLINE int64_t kiln_images_seen(const kiln_call *call)
{
    const kiln_controls *controls = (const kiln_controls *)call->in[4].data;
    return ((int64_t)controls->step - 1) * call->attr.yolo.loss.region.batch +
           controls->first_sample + call->in[0].shape.dims[0];
}

/* Does all but zero the class gradients of a prediction that no truth falls to, and returns
 * whether one did. `kind` is the head's; a kernel for one kind gives a constant. */
KILN_INLINE bool kiln_teach_item(kiln_head_kind kind, const kiln_call *call,
                                 const kiln_prediction *p)
{
    const kiln_view *terms = &call->out[1];
    const kiln_label *labels =
        (const kiln_label *)call->in[1].data + p->image * call->in[1].shape.dims[1];
    const int count = ((const int32_t *)call->in[2].data)[p->image];
    kiln_lesson lesson = {*p,
                          &call->attr.yolo.loss,
                          (const float *)call->in[3].data,
                          &call->out[0],
                          kiln_predicted_box(p),
                          kiln_squashed_field(p, KILN_FIELD_OBJECTNESS)};
    if (kind == KILN_HEAD_YOLO)
        kiln_teach(&lesson, labels, count);
    else if (kind == KILN_HEAD_GAUSSIAN)
        kiln_teach_gaussian(&lesson, labels, count);
    else
        kiln_teach_region(&lesson, labels, count, kiln_images_seen(call));
    for (int term = 0; term < KILN_LOSS_TERMS; term++)
        ((float *)terms->data)[kiln_offset4(terms, p->image, term, p->row,
                                            (int64_t)p->column * p->head->slots + p->slot)] =
            lesson.terms[term];
    return lesson.taught;
}

KILN_INLINE void kiln_reference_yolo_loss(const kiln_call *call, int64_t item)
{
    const kiln_prediction p = kiln_prediction_at(&call->attr.yolo.head, &call->in[0], item);
    if (kiln_teach_item(p.head->kind, call, &p)) return;
    for (int c = 0; c < p.head->classes; c++)
        kiln_store(call->out, kiln_field_in(call->out, &p, KILN_FIELD_CLASSES + c), 0);
}
