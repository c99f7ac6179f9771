/* References for ops that combine elements along axes. */
#pragma once

#include "graph/op.h"

#include <math.h>

/* A NaN wins and stays. */
#define KILN_BEATS(candidate, best) ((candidate) > (best) || (candidate) != (candidate))

KILN_INLINE void kiln_reference_reduce(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0], *y = call->out;
    const kiln_index at = kiln_unravel(&y->shape, item);
    kiln_shape inner = x->shape;
    int64_t count = 1;
    for (int axis = 0; axis < inner.rank; axis++) {
        if (!(call->attr.reduce.axes >> axis & 1)) inner.dims[axis] = 1;
        count *= inner.dims[axis];
    }
    const kiln_reduction kind = call->attr.reduce.kind;
    const int64_t start = kiln_offset(x, &at);
    double result = kind == KILN_MAXIMUM ? -INFINITY : 0;
    for (int64_t i = 0; i < count; i++) {
        const kiln_index within = kiln_unravel(&inner, i);
        const double value = kiln_load(x, start + kiln_offset(x, &within));
        result = kind != KILN_MAXIMUM ? result + value : KILN_BEATS(value, result) ? value : result;
    }
    kiln_store(y, kiln_offset(y, &at), kind == KILN_MEAN ? result / (double)count : result);
}

/* An item is one line along the axis. */
KILN_INLINE void kiln_reference_softmax(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0], *y = call->out;
    const int axis = call->attr.axis;
    kiln_shape lines = x->shape;
    lines.dims[axis] = 1;
    const kiln_index at = kiln_unravel(&lines, item);
    const int64_t from = kiln_offset(x, &at), to = kiln_offset(y, &at), step = x->strides[axis];
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < x->shape.dims[axis]; i++)
        largest = fmax(largest, kiln_load(x, from + i * step));
    for (int64_t i = 0; i < x->shape.dims[axis]; i++)
        sum += exp(kiln_load(x, from + i * step) - largest);
    for (int64_t i = 0; i < x->shape.dims[axis]; i++) {
        const double shifted = kiln_load(x, from + i * step) - largest;
        kiln_store(y, to + i * y->strides[axis],
                   call->op == KILN_OP_SOFTMAX ? exp(shifted) / sum : shifted - log(sum));
    }
}

KILN_INLINE void kiln_reference_log_softmax(const kiln_call *call, int64_t item)
{
    kiln_reference_softmax(call, item);
}

KILN_INLINE void kiln_reference_argmax(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0], *y = call->out;
    const int axis = call->attr.axis;
    const kiln_index at = kiln_unravel(&y->shape, item);
    const int64_t from = kiln_offset(x, &at);
    double best = kiln_load(x, from);
    int64_t place = 0;
    for (int64_t i = 1; i < x->shape.dims[axis] && best == best; i++) {
        const double value = kiln_load(x, from + i * x->strides[axis]);
        if (!KILN_BEATS(value, best)) continue;
        best = value;
        place = i;
    }
    kiln_store(y, kiln_offset(y, &at), (double)place);
}
