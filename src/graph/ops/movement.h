/* References for ops that only move elements. */
#pragma once

#include "graph/ops/elementwise.h"

KILN_INLINE void kiln_reference_copy(const kiln_call *call, int64_t item)
{
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_set_result(call, &at, kiln_operand(call, 0, &at));
}

KILN_INLINE void kiln_reference_reshape(const kiln_call *call, int64_t item)
{
    const kiln_shape *from = &call->in[0].shape, *to = &call->out[0].shape;
    const kiln_index at = kiln_unravel(to, item);
    int64_t flat = 0;
    for (int axis = 0; axis < to->rank; axis++)
        flat = flat * to->dims[axis] + at.at[axis];
    kiln_index source = at;
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        source.at[axis] = flat % from->dims[axis];
        flat /= from->dims[axis];
    }
    kiln_set_result(call, &at, kiln_operand(call, 0, &source));
}

KILN_INLINE void kiln_reference_transpose(const kiln_call *call, int64_t item)
{
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_index source = at;
    for (int axis = 0; axis < call->out[0].shape.rank; axis++)
        source.at[call->attr.order[axis]] = at.at[axis];
    kiln_set_result(call, &at, kiln_operand(call, 0, &source));
}

KILN_INLINE void kiln_reference_concat(const kiln_call *call, int64_t item)
{
    const int axis = call->attr.axis;
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_index source = at;
    int part = 0;
    while (source.at[axis] >= call->in[part].shape.dims[axis])
        source.at[axis] -= call->in[part++].shape.dims[axis];
    kiln_set_result(call, &at, kiln_operand(call, part, &source));
}

KILN_INLINE void kiln_reference_slice(const kiln_call *call, int64_t item)
{
    const kiln_slice_attr *slice = &call->attr.slice;
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_index source = at;
    source.at[slice->axis] = slice->start + at.at[slice->axis] * slice->step;
    kiln_set_result(call, &at, kiln_operand(call, 0, &source));
}

KILN_INLINE void kiln_reference_spread(const kiln_call *call, int64_t item)
{
    const kiln_slice_attr *slice = &call->attr.slice;
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    const int64_t distance = at.at[slice->axis] - slice->start, place = distance / slice->step;
    const bool taken =
        distance % slice->step == 0 && place >= 0 && place < call->in[0].shape.dims[slice->axis];
    kiln_index source = at;
    source.at[slice->axis] = place;
    kiln_set_result(call, &at, taken ? kiln_operand(call, 0, &source) : 0);
}
