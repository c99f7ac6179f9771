/* References for resizing maps. */
#pragma once

#include "graph/ops/elementwise.h"

/* Where row or column `i` of the result lies on a source axis of `length`. */
KILN_INLINE double kiln_resize_source(const kiln_resize_attr *r, int axis, int64_t i,
                                      int64_t length)
{
    const double place = (double)i * r->step[axis] + r->origin[axis];
    /* A step such as 1/3 is rounded, and could fall just short of a whole pixel. */
    return fmin(fmax(r->nearest ? floor(place + 1e-9) : place, 0.0), (double)(length - 1));
}

/* The one or two source pixels, along an axis, that a resized one is made from. */
typedef struct kiln_blend {
    int64_t first;
    int count;
    float weights[2];
} kiln_blend;

KILN_INLINE kiln_blend kiln_blend_of(const kiln_call *call, int axis, int64_t i,
                                     const kiln_view *source)
{
    const double place =
        kiln_resize_source(&call->attr.resize, axis, i, source->shape.dims[2 + axis]);
    const int64_t first = (int64_t)place;
    const double fraction = place - (double)first;
    const kiln_blend blend = {first, 1 + (fraction > 0), {(float)(1 - fraction), (float)fraction}};
    return blend;
}

KILN_INLINE double kiln_resize_weight(double source, int64_t pixel)
{
    return fmax(1 - fabs(source - (double)pixel), 0.0);
}

KILN_INLINE void kiln_reference_resize(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0];
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    const double row = kiln_resize_source(&call->attr.resize, 0, at.at[2], x->shape.dims[2]);
    const double column = kiln_resize_source(&call->attr.resize, 1, at.at[3], x->shape.dims[3]);
    double sum = 0;
    for (int64_t i = (int64_t)row; i <= (int64_t)ceil(row); i++)
        for (int64_t j = (int64_t)column; j <= (int64_t)ceil(column); j++)
            sum += kiln_resize_weight(row, i) * kiln_resize_weight(column, j) *
                   kiln_load(x, kiln_offset4(x, at.at[0], at.at[1], i, j));
    kiln_set_result(call, &at, sum);
}

/* The first row or column of dy whose source is above `bound`; sources never fall. */
KILN_INLINE int64_t kiln_resize_first_above(const kiln_call *call, int axis, int64_t bound)
{
    int64_t low = 0, high = call->in[0].shape.dims[2 + axis];
    while (low < high) {
        const int64_t middle = (low + high) / 2, length = call->out[0].shape.dims[2 + axis];
        if (kiln_resize_source(&call->attr.resize, axis, middle, length) > (double)bound)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

KILN_INLINE void kiln_reference_resize_grad(const kiln_call *call, int64_t item)
{
    const kiln_view *dy = &call->in[0], *dx = call->out;
    const kiln_resize_attr *r = &call->attr.resize;
    const kiln_index at = kiln_unravel(&dx->shape, item);
    int64_t first[2], end[2];
    for (int axis = 0; axis < 2; axis++) {
        first[axis] = kiln_resize_first_above(call, axis, at.at[2 + axis] - 1);
        end[axis] = kiln_resize_first_above(call, axis, at.at[2 + axis] + 1);
    }
    double sum = 0;
    for (int64_t i = first[0]; i < end[0]; i++)
        for (int64_t j = first[1]; j < end[1]; j++)
            sum += kiln_resize_weight(kiln_resize_source(r, 0, i, dx->shape.dims[2]), at.at[2]) *
                   kiln_resize_weight(kiln_resize_source(r, 1, j, dx->shape.dims[3]), at.at[3]) *
                   kiln_load(dy, kiln_offset4(dy, at.at[0], at.at[1], i, j));
    kiln_set_result(call, &at, sum);
}
