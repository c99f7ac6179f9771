/* References for picking by index. */
#pragma once

#include "graph/ops/elementwise.h"

/* The place that index number `i` names on an axis of `length`, or -1. */
KILN_INLINE int64_t kiln_gathered_place(const kiln_call *call, int64_t i, int64_t length)
{
    const double index = kiln_load(&call->in[1], i * call->in[1].strides[0]);
    if (!(index >= (double)-length && index < (double)length)) return -1;
    return (int64_t)index + (index < 0 ? length : 0);
}

KILN_INLINE void kiln_reference_gather(const kiln_call *call, int64_t item)
{
    const int axis = call->attr.gather.axis;
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_index source = at;
    source.at[axis] = kiln_gathered_place(call, at.at[axis], call->in[0].shape.dims[axis]);
    kiln_set_result(call, &at, source.at[axis] < 0 ? 0 : kiln_operand(call, 0, &source));
}

/* An item is one line along the axis, so repeated indices add up in a fixed order. */
KILN_INLINE void kiln_reference_gather_grad(const kiln_call *call, int64_t item)
{
    const kiln_view *dy = &call->in[0], *dx = call->out;
    const int axis = call->attr.gather.axis;
    kiln_shape lines = dx->shape;
    lines.dims[axis] = 1;
    const kiln_index at = kiln_unravel(&lines, item);
    const int64_t from = kiln_offset(dy, &at), to = kiln_offset(dx, &at);
    for (int64_t i = 0; i < dx->shape.dims[axis]; i++)
        kiln_store(dx, to + i * dx->strides[axis], 0);
    for (int64_t i = 0; i < dy->shape.dims[axis]; i++) {
        const int64_t place = kiln_gathered_place(call, i, dx->shape.dims[axis]);
        if (place < 0) continue;
        const int64_t target = to + place * dx->strides[axis];
        kiln_store(dx, target, kiln_load(dx, target) + kiln_load(dy, from + i * dy->strides[axis]));
    }
}
