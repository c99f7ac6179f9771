/* References for ops that treat each element alone. */
#pragma once

#include "graph/op.h"
#include "math/activation.h"
#include "math/controls.h"
#include "math/random.h"

KILN_INLINE double kiln_operand(const kiln_call *call, int operand, const kiln_index *at)
{
    return kiln_load(&call->in[operand], kiln_offset(&call->in[operand], at));
}

KILN_INLINE void kiln_set_result(const kiln_call *call, const kiln_index *at, double value)
{
    kiln_store(call->out, kiln_offset(call->out, at), value);
}

KILN_HOT kiln_real kiln_combine(kiln_binary_kind kind, kiln_real a, kiln_real b)
{
    switch (kind) {
    case KILN_ADD: return a + b;
    case KILN_SUBTRACT: return a - b;
    case KILN_MULTIPLY: return a * b;
    case KILN_DIVIDE_BY: return a / b;
    case KILN_LARGER: return a > b || a != a ? a : b;
    case KILN_SMALLER: return a < b || a != a ? a : b;
    case KILN_PRELU: return a > 0 ? a : a * b;
    default: return a == b ? 1 : 0;
    }
}

KILN_INLINE void kiln_reference_activation(const kiln_call *call, int64_t item)
{
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_set_result(call, &at, kiln_activate(call->attr.activation, kiln_operand(call, 0, &at)));
}

KILN_INLINE void kiln_reference_activation_grad(const kiln_call *call, int64_t item)
{
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    const double slope = kiln_activation_slope(call->attr.activation, kiln_operand(call, 0, &at));
    kiln_set_result(call, &at, slope * kiln_operand(call, 1, &at));
}

KILN_INLINE void kiln_reference_binary(const kiln_call *call, int64_t item)
{
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_set_result(
        call, &at,
        kiln_combine(call->attr.binary, kiln_operand(call, 0, &at), kiln_operand(call, 1, &at)));
}

KILN_INLINE void kiln_reference_fill(const kiln_call *call, int64_t item)
{
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_set_result(call, &at, call->attr.result.value);
}

/* An element's draw is the first from the block that its place in the sample numbers. */
KILN_INLINE kiln_random kiln_dropout_stream(const kiln_call *call, const kiln_controls *controls,
                                            int64_t sample)
{
    return kiln_random_stream(controls->seed + ((uint64_t)call->attr.dropout.stream << 40),
                              KILN_FOR_DROPOUT, controls->step,
                              controls->first_sample + (uint32_t)sample);
}

KILN_INLINE void kiln_reference_dropout(const kiln_call *call, int64_t item)
{
    const kiln_view *y = call->out;
    const kiln_controls *controls = (const kiln_controls *)call->in[1].data;
    const kiln_index at = kiln_unravel(&y->shape, item);
    kiln_random random = kiln_dropout_stream(call, controls, at.at[0]);
    random.counter.v[0] = (uint32_t)(item % (kiln_count(y) / y->shape.dims[0]));
    const float probability = call->attr.dropout.probability;
    const bool dropped = kiln_random_uniform(&random, 0, 1) < probability;
    kiln_set_result(call, &at, dropped ? 0 : kiln_operand(call, 0, &at) / (1 - probability));
}
