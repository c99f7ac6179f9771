/* References for batch normalisation. */
#pragma once

#include "graph/op.h"
#include "math/activation.h"

/* What one channel's normalisation comes to: z = scale x + shift, before the activation. */
typedef struct kiln_norm_channel {
    kiln_real mean, inverse_deviation, scale, shift;
} kiln_norm_channel;

KILN_INLINE kiln_real kiln_channel_value(const kiln_call *call, int operand, int64_t c)
{
    return (kiln_real)kiln_load(&call->in[operand], c);
}

KILN_INLINE kiln_norm_channel kiln_norm_channel_of(const kiln_call *call, int64_t c)
{
    kiln_real variance = kiln_channel_value(call, KILN_NORM_VARIANCE, c);
    if (call->attr.norm.own_moments) variance -= variance / (kiln_real)kiln_pixels(&call->in[0]);
    kiln_norm_channel n;
    n.mean = kiln_channel_value(call, KILN_NORM_MEAN, c);
    n.inverse_deviation = 1 / KILN_SQRT(variance + call->attr.norm.epsilon);
    n.scale = kiln_channel_value(call, KILN_NORM_GAMMA, c) * n.inverse_deviation;
    n.shift = kiln_channel_value(call, KILN_NORM_BETA, c) - n.mean * n.scale;
    return n;
}

/* dx = scale dz + through_x x + constant, where the last two terms come through the moments. */
typedef struct kiln_norm_feedback {
    kiln_real through_x, constant;
} kiln_norm_feedback;

KILN_INLINE kiln_norm_feedback kiln_norm_feedback_of(const kiln_call *call, int64_t c,
                                                     kiln_norm_channel n)
{
    kiln_norm_feedback f = {0, 0};
    if (!call->attr.norm.own_moments) return f;
    const kiln_real share = -n.scale / (kiln_real)kiln_pixels(&call->in[0]);
    f.through_x = share * n.inverse_deviation * kiln_channel_value(call, KILN_NORM_DGAMMA, c);
    f.constant = share * kiln_channel_value(call, KILN_NORM_DBETA, c) - f.through_x * n.mean;
    return f;
}

KILN_INLINE void kiln_reference_moments(const kiln_call *call, int64_t c)
{
    const kiln_view *x = &call->in[0];
    double sum = 0, squares = 0;
    for (int64_t i = c, count = kiln_count(x); i < count; i += x->shape.dims[1]) {
        const kiln_index at = kiln_unravel(&x->shape, i);
        const double value = kiln_load(x, kiln_offset(x, &at));
        sum += value;
        squares += value * value;
    }
    kiln_store_moments(call->out, c, sum, squares, kiln_pixels(x));
}

KILN_INLINE void kiln_reference_batch_norm(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0], *residual = &call->in[KILN_NORM_RESIDUAL], *y = call->out;
    const kiln_index at = kiln_unravel(&x->shape, item);
    const kiln_norm_channel n = kiln_norm_channel_of(call, at.at[1]);
    double value = kiln_activate(call->attr.norm.activation,
                                 n.scale * kiln_load(x, kiln_offset(x, &at)) + n.shift);
    if (kiln_present(residual)) value += kiln_load(residual, kiln_offset(residual, &at));
    kiln_store(y, kiln_offset(y, &at), value);
}

KILN_INLINE void kiln_reference_norm_fold(const kiln_call *call, int64_t c)
{
    const kiln_norm_channel n = kiln_norm_channel_of(call, c);
    const double bias = kiln_present(&call->in[0]) ? kiln_load(&call->in[0], c) : 0;
    kiln_store(&call->out[0], c, n.scale);
    kiln_store(&call->out[1], c, n.scale * bias + n.shift);
}

KILN_INLINE double kiln_norm_dz(const kiln_call *call, kiln_norm_channel n, const kiln_index *at,
                                double x)
{
    const kiln_view *dy = &call->in[KILN_NORM_DY];
    return kiln_load(dy, kiln_offset(dy, at)) *
           kiln_activation_slope(call->attr.norm.activation, n.scale * x + n.shift);
}

KILN_INLINE void kiln_reference_norm_sums(const kiln_call *call, int64_t c)
{
    const kiln_view *x = &call->in[0];
    const kiln_norm_channel n = kiln_norm_channel_of(call, c);
    double dgamma = 0, dbeta = 0;
    for (int64_t i = c, count = kiln_count(x); i < count; i += x->shape.dims[1]) {
        const kiln_index at = kiln_unravel(&x->shape, i);
        const double value = kiln_load(x, kiln_offset(x, &at));
        const double dz = kiln_norm_dz(call, n, &at, value);
        dgamma += dz * (value - n.mean) * n.inverse_deviation;
        dbeta += dz;
    }
    kiln_store(&call->out[0], c, dgamma);
    kiln_store(&call->out[1], c, dbeta);
}

KILN_INLINE void kiln_reference_norm_grad(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0], *dx = call->out;
    const kiln_index at = kiln_unravel(&x->shape, item);
    const kiln_norm_channel n = kiln_norm_channel_of(call, at.at[1]);
    const kiln_norm_feedback f = kiln_norm_feedback_of(call, at.at[1], n);
    const double value = kiln_load(x, kiln_offset(x, &at));
    kiln_store(dx, kiln_offset(dx, &at),
               n.scale * kiln_norm_dz(call, n, &at, value) + f.through_x * value + f.constant);
}
