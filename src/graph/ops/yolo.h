/* References for detection heads. An item is one prediction. */
#pragma once

#include "graph/op.h"
#include "math/yolo_loss.h"

KILN_INLINE void kiln_reference_head_output(const kiln_call *call, int64_t item)
{
    const kiln_head *head = &call->attr.yolo.head;
    const kiln_prediction p = kiln_prediction_at(head, &call->in[0], item);
    const int fields = KILN_FIELD_CLASSES + head->classes;
    const float normaliser = kiln_class_normaliser(&p);
    for (int field = 0; field < fields; field++) {
        float value = kiln_raw_field(&p, field);
        if (field < 2 && head->kind == KILN_HEAD_YOLO) value = kiln_cell_offset(&p, field);
        if (field == KILN_FIELD_OBJECTNESS) value = kiln_squashed_field(&p, field);
        if (field >= KILN_FIELD_CLASSES)
            value = kiln_class_value(&p, field - KILN_FIELD_CLASSES, normaliser);
        kiln_store(call->out,
                   head->kind == KILN_HEAD_YOLO ? kiln_field_in(call->out, &p, field)
                                                : item * fields + field,
                   value);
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
    const float normaliser = kiln_class_normaliser(&p);
    for (int c = 0; c < head->classes; c++)
        row[4 + c] = objectness * kiln_class_value(&p, c, normaliser);
}

/* Does all but zero the class gradients of a prediction that no truth falls to, and returns
 * whether one did. */
KILN_INLINE bool kiln_teach_item(const kiln_call *call, const kiln_prediction *p)
{
    const kiln_view *labels = &call->in[1], *terms = &call->out[1];
    kiln_lesson lesson = {*p, &call->attr.yolo.loss, (const float *)call->in[3].data,
                          &call->out[0]};
    kiln_teach(&lesson, (const kiln_label *)labels->data + p->image * labels->shape.dims[1],
               ((const int32_t *)call->in[2].data)[p->image]);
    for (int term = 0; term < KILN_LOSS_TERMS; term++)
        ((float *)terms->data)[kiln_offset4(terms, p->image, term, p->row,
                                            (int64_t)p->column * p->head->slots + p->slot)] =
            lesson.terms[term];
    return lesson.taught;
}

KILN_INLINE void kiln_reference_yolo_loss(const kiln_call *call, int64_t item)
{
    const kiln_prediction p = kiln_prediction_at(&call->attr.yolo.head, &call->in[0], item);
    if (kiln_teach_item(call, &p)) return;
    for (int c = 0; c < p.head->classes; c++)
        kiln_store(call->out, kiln_field_in(call->out, &p, KILN_FIELD_CLASSES + c), 0);
}
