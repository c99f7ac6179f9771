/* The reference for matrix products. */
#pragma once

#include "graph/ops/elementwise.h"

/* The axis of an operand that is summed over, and the one that reaches the result. */
KILN_INLINE int kiln_summed_axis(const kiln_call *call, int operand)
{
    return call->in[operand].shape.rank -
           (call->attr.transposed[operand] == (operand == 1) ? 1 : 2);
}

KILN_INLINE int kiln_kept_axis(const kiln_call *call, int operand)
{
    return 2 * call->in[operand].shape.rank - 3 - kiln_summed_axis(call, operand);
}

KILN_INLINE int64_t kiln_matmul_depth(const kiln_call *call)
{
    return call->in[0].shape.dims[kiln_summed_axis(call, 0)];
}

KILN_INLINE void kiln_reference_matmul(const kiln_call *call, int64_t item)
{
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    int64_t start[2], step[2];
    for (int i = 0; i < 2; i++) {
        kiln_index first = at;
        first.at[kiln_kept_axis(call, i)] = at.at[call->out[0].shape.rank - 2 + i];
        first.at[kiln_summed_axis(call, i)] = 0;
        start[i] = kiln_offset(&call->in[i], &first);
        step[i] = call->in[i].strides[kiln_summed_axis(call, i)];
    }
    double sum = 0;
    for (int64_t k = 0, depth = kiln_matmul_depth(call); k < depth; k++)
        sum += kiln_load(&call->in[0], start[0] + k * step[0]) *
               kiln_load(&call->in[1], start[1] + k * step[1]);
    kiln_set_result(call, &at, sum);
}
