/* Reads boxes and scores out of a detection head, always in float32. */
#pragma once

#include "base/view.h"
#include "math/box.h"

enum { KILN_FIELD_OBJECTNESS = 4, KILN_FIELD_CLASSES = 5 };

/* One slot of one cell of one image. */
typedef struct kiln_prediction {
    const kiln_head *head;
    const kiln_view *raw;
    int image, row, column, slot;
    int64_t offset; /* of its first field */
} kiln_prediction;

/* Images, then cells row by row, then slots. */
KILN_INLINE kiln_prediction kiln_prediction_at(const kiln_head *head, const kiln_view *raw,
                                               int64_t item)
{
    const uint32_t rows = (uint32_t)raw->shape.dims[2], columns = (uint32_t)raw->shape.dims[3];
    const uint32_t cell = (uint32_t)item / (uint32_t)head->slots;
    kiln_prediction p = {head,
                         raw,
                         (int)(cell / columns / rows),
                         (int)(cell / columns % rows),
                         (int)(cell % columns),
                         (int)((uint32_t)item - cell * head->slots),
                         0};
    p.offset = kiln_offset4(raw, p.image, (int64_t)p.slot * (KILN_FIELD_CLASSES + head->classes),
                            p.row, p.column);
    return p;
}

/* Where a field of this prediction lies in another map of the head's shape. */
KILN_INLINE int64_t kiln_field_in(const kiln_view *map, const kiln_prediction *p, int field)
{
    return kiln_offset4(map, p->image,
                        (int64_t)p->slot * (KILN_FIELD_CLASSES + p->head->classes) + field, p->row,
                        p->column);
}

KILN_INLINE float kiln_raw_field(const kiln_prediction *p, int field)
{
    return (float)kiln_load(p->raw, p->offset + field * p->raw->strides[1]);
}

KILN_INLINE float kiln_squashed_field(const kiln_prediction *p, int field)
{
    const float t = kiln_raw_field(p, field);
    return p->head->new_coords ? t : 1 / (1 + expf(-t));
}

/* The x (field 0) or y (field 1) of the centre, in cells from the cell's corner. */
KILN_INLINE float kiln_cell_offset(const kiln_prediction *p, int field)
{
    return p->head->scale_xy * kiln_squashed_field(p, field) - (p->head->scale_xy - 1) / 2;
}

/* As a fraction of the input, along x (axis 0) or y (axis 1). */
KILN_INLINE float kiln_anchor_size(const kiln_prediction *p, int anchor, int axis)
{
    const kiln_head *head = p->head;
    const int64_t unit = head->kind == KILN_HEAD_REGION ? p->raw->shape.dims[3 - axis]
                         : axis                         ? head->input_height
                                                        : head->input_width;
    return head->anchors[anchor][axis] / (float)unit;
}

KILN_INLINE float kiln_predicted_size(const kiln_prediction *p, int axis)
{
    const float t = kiln_raw_field(p, 2 + axis);
    return (p->head->new_coords ? 4 * t * t : expf(t)) *
           kiln_anchor_size(p, p->head->mask[p->slot], axis);
}

KILN_INLINE kiln_box kiln_predicted_box(const kiln_prediction *p)
{
    const kiln_box box = {((float)p->column + kiln_cell_offset(p, 0)) /
                              (float)p->raw->shape.dims[3],
                          ((float)p->row + kiln_cell_offset(p, 1)) / (float)p->raw->shape.dims[2],
                          kiln_predicted_size(p, 0), kiln_predicted_size(p, 1)};
    return box;
}

/* The logarithm of the softmax's denominator, if the head has one. */
KILN_INLINE float kiln_class_normaliser(const kiln_prediction *p)
{
    if (!p->head->softmax) return 0;
    float largest = -INFINITY, sum = 0;
    for (int c = 0; c < p->head->classes; c++)
        largest = fmaxf(largest, kiln_raw_field(p, KILN_FIELD_CLASSES + c));
    for (int c = 0; c < p->head->classes; c++)
        sum += expf(kiln_raw_field(p, KILN_FIELD_CLASSES + c) - largest);
    return largest + logf(sum);
}

KILN_INLINE float kiln_class_value(const kiln_prediction *p, int c, float normaliser)
{
    if (p->head->kind == KILN_HEAD_YOLO) return kiln_squashed_field(p, KILN_FIELD_CLASSES + c);
    const float t = kiln_raw_field(p, KILN_FIELD_CLASSES + c);
    return p->head->softmax ? expf(t - normaliser) : t;
}
