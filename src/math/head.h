/* Reads boxes and scores out of a detection head, always in float32. */
#pragma once

#include "base/view.h"
#include "math/box.h"

enum { KILN_FIELD_OBJECTNESS = 4, KILN_FIELD_CLASSES = 5 };

/* Where a field lies among its slot's channels. */
KILN_INLINE int kiln_channel_of(const kiln_head *head, int field)
{
    return field + (head->kind == KILN_HEAD_GAUSSIAN ? KILN_MIN(field, KILN_FIELD_OBJECTNESS) : 0);
}

KILN_INLINE int kiln_slot_channels(const kiln_head *head)
{
    return kiln_channel_of(head, KILN_FIELD_CLASSES) + head->classes;
}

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
    p.offset =
        kiln_offset4(raw, p.image, (int64_t)p.slot * kiln_slot_channels(head), p.row, p.column);
    return p;
}

/* Where one of this prediction's channels, or fields, lies in another map of the head's shape. */
KILN_INLINE int64_t kiln_channel_in(const kiln_view *map, const kiln_prediction *p, int channel)
{
    return kiln_offset4(map, p->image, (int64_t)p->slot * kiln_slot_channels(p->head) + channel,
                        p->row, p->column);
}

KILN_INLINE int64_t kiln_field_in(const kiln_view *map, const kiln_prediction *p, int field)
{
    return kiln_channel_in(map, p, kiln_channel_of(p->head, field));
}

KILN_INLINE float kiln_raw_channel(const kiln_prediction *p, int channel)
{
    return (float)kiln_load(p->raw, p->offset + channel * p->raw->strides[1]);
}

KILN_INLINE float kiln_raw_field(const kiln_prediction *p, int field)
{
    return kiln_raw_channel(p, kiln_channel_of(p->head, field));
}

KILN_INLINE float kiln_squash(const kiln_head *head, float t)
{
    return head->new_coords ? t : 1 / (1 + expf(-t));
}

KILN_INLINE float kiln_squashed_field(const kiln_prediction *p, int field)
{
    return kiln_squash(p->head, kiln_raw_field(p, field));
}

/* Of one of a Gaussian head's four box fields. */
KILN_INLINE float kiln_uncertainty(const kiln_prediction *p, int field)
{
    return kiln_squash(p->head, kiln_raw_channel(p, kiln_channel_of(p->head, field) + 1));
}

/* The factor on every score besides the objectness. */
KILN_INLINE float kiln_certainty(const kiln_prediction *p)
{
    float certainty = 1;
    for (int field = 0; p->head->kind == KILN_HEAD_GAUSSIAN && field < 4; field++)
        certainty -= kiln_uncertainty(p, field) / 4;
    return certainty;
}

/* The x (field 0) or y (field 1) of the predicted point, in cells from the cell's corner. */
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
    kiln_box box = {((float)p->column + kiln_cell_offset(p, 0)) / (float)p->raw->shape.dims[3],
                    ((float)p->row + kiln_cell_offset(p, 1)) / (float)p->raw->shape.dims[2],
                    kiln_predicted_size(p, 0), kiln_predicted_size(p, 1)};
    if (p->head->corner != 0) {
        box.x += p->head->corner * box.w;
        box.y += p->head->corner * box.h;
    }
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
    if (p->head->kind != KILN_HEAD_REGION) return kiln_squashed_field(p, KILN_FIELD_CLASSES + c);
    const float t = kiln_raw_field(p, KILN_FIELD_CLASSES + c);
    return p->head->softmax ? expf(t - normaliser) : t;
}
