/* References for convolutions. */
#pragma once

#include "graph/ops/reduce.h"
#include "math/activation.h"

KILN_INLINE double kiln_conv_finish(const kiln_call *call, const kiln_index *at, double sum)
{
    const kiln_view *scale = &call->in[KILN_CONV_SCALE], *bias = &call->in[KILN_CONV_BIAS];
    const kiln_view *residual = &call->in[KILN_CONV_RESIDUAL];
    if (kiln_present(scale)) sum *= kiln_load(scale, at->at[1]);
    if (kiln_present(bias)) sum += kiln_load(bias, at->at[1]);
    sum = kiln_activate(call->attr.conv.activation, sum);
    if (kiln_present(residual)) sum += kiln_load(residual, kiln_offset(residual, at));
    return kiln_activate(call->attr.conv.after, sum);
}

KILN_INLINE double kiln_conv_at(const kiln_call *call, const kiln_index *at)
{
    const kiln_view *x = &call->in[KILN_CONV_X], *filters = &call->in[KILN_CONV_FILTERS];
    const kiln_window *w = &call->attr.conv.window;
    const int64_t k = at->at[1], depth = filters->shape.dims[1];
    const int64_t first = k / (filters->shape.dims[0] / call->attr.conv.groups) * depth;
    double sum = 0;
    for (int r = 0; r < w->size[0]; r++)
        for (int s = 0; s < w->size[1]; s++) {
            const int64_t row = kiln_tap(w, 0, at->at[2], r), column = kiln_tap(w, 1, at->at[3], s);
            if (!kiln_inside(&x->shape, row, column)) continue;
            for (int64_t c = 0; c < depth; c++)
                sum += kiln_load(x, kiln_offset4(x, at->at[0], first + c, row, column)) *
                       kiln_load(filters, kiln_offset4(filters, k, c, r, s));
        }
    return kiln_conv_finish(call, at, sum);
}

/* The items after the map's own are its channels' moments. */
KILN_INLINE void kiln_reference_conv(const kiln_call *call, int64_t item)
{
    const kiln_view *y = &call->out[0];
    const int64_t count = kiln_count(y), channels = y->shape.dims[1];
    if (item < count) {
        const kiln_index at = kiln_unravel(&y->shape, item);
        kiln_store(y, kiln_offset(y, &at), kiln_conv_at(call, &at));
        return;
    }
    double sum = 0, squares = 0;
    for (int64_t i = item - count; i < count; i += channels) {
        const kiln_index at = kiln_unravel(&y->shape, i);
        const double value = kiln_conv_at(call, &at);
        sum += value;
        squares += value * value;
    }
    kiln_store_moments(&call->out[1], item - count, sum, squares, count / channels);
}

/* The items after the rescaled map's are the plain map's. */
KILN_INLINE void kiln_reference_conv_rescale(const kiln_call *call, int64_t item)
{
    const int64_t count = kiln_count(call->out);
    const kiln_view *y = &call->out[item >= count];
    const kiln_index at = kiln_unravel(&y->shape, item < count ? item : item - count);
    const kiln_rescaling rescaling = item < count ? call->attr.conv.rescaling : KILN_KEEPS_SIZE;
    double result = -INFINITY;
    for (int cell = 0; cell < (rescaling == KILN_POOLS ? 4 : 1); cell++) {
        kiln_index source = at;
        for (int axis = 2; axis < 4 && rescaling; axis++)
            source.at[axis] = rescaling == KILN_POOLS ? 2 * at.at[axis] + (cell >> (axis - 2) & 1)
                                                      : at.at[axis] / 2;
        const double value = kiln_conv_at(call, &source);
        if (KILN_BEATS(value, result)) result = value;
    }
    kiln_store(y, kiln_offset(y, &at), result);
}

/* One of a pair as a plain convolution. The map between the two has no memory. */
KILN_INLINE kiln_call kiln_half_of_pair(const kiln_call *pair, int which)
{
    kiln_call half = *pair;
    kiln_view *between = which ? half.in : half.out;
    half.op = KILN_OP_CONV;
    *between = pair->in[KILN_CONV_X];
    between->data = 0;
    between->shape.dims[1] = pair->in[KILN_CONV_FILTERS].shape.dims[0];
    between->shape.dims[2] = pair->attr.conv.output_size[0];
    between->shape.dims[3] = pair->attr.conv.output_size[1];
    if (!which) return half;
    for (int i = KILN_CONV_FILTERS; i <= KILN_CONV_SCALE; i++)
        half.in[i] = pair->in[KILN_CONV_NEXT + i];
    half.attr.conv.groups = 1;
    half.attr.conv.window = pair->attr.conv.next.window;
    half.attr.conv.activation = pair->attr.conv.next.activation;
    return half;
}

KILN_INLINE void kiln_reference_conv_pair(const kiln_call *call, int64_t item)
{
    const kiln_call second = kiln_half_of_pair(call, 1);
    const kiln_view *filters = &second.in[KILN_CONV_FILTERS], *y = call->out;
    const kiln_window *w = &second.attr.conv.window;
    const kiln_index at = kiln_unravel(&y->shape, item);
    kiln_index source = at;
    double sum = 0;
    for (int r = 0; r < w->size[0]; r++)
        for (int s = 0; s < w->size[1]; s++) {
            source.at[2] = kiln_tap(w, 0, at.at[2], r);
            source.at[3] = kiln_tap(w, 1, at.at[3], s);
            if (!kiln_inside(&second.in[KILN_CONV_X].shape, source.at[2], source.at[3])) continue;
            for (source.at[1] = 0; source.at[1] < filters->shape.dims[1]; source.at[1]++)
                sum += kiln_conv_at(call, &source) *
                       kiln_load(filters, kiln_offset4(filters, at.at[1], source.at[1], r, s));
        }
    kiln_store(y, kiln_offset(y, &at), kiln_conv_finish(&second, &at, sum));
}

KILN_INLINE void kiln_reference_conv_transpose(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[KILN_CONV_X], *filters = &call->in[KILN_CONV_FILTERS];
    const kiln_view *y = &call->out[0];
    const kiln_window *w = &call->attr.conv.window;
    const kiln_index at = kiln_unravel(&y->shape, item);
    const int64_t width = filters->shape.dims[1], c = at.at[1] % width;
    const int64_t depth = filters->shape.dims[0] / call->attr.conv.groups;
    const int64_t first = at.at[1] / width * depth;
    double sum = 0;
    for (int r = 0; r < w->size[0]; r++)
        for (int s = 0; s < w->size[1]; s++) {
            const int64_t row = kiln_place(w, 0, at.at[2], r),
                          column = kiln_place(w, 1, at.at[3], s);
            if (!kiln_inside(&x->shape, row, column)) continue;
            for (int64_t k = first; k < first + depth; k++)
                sum += kiln_load(x, kiln_offset4(x, at.at[0], k, row, column)) *
                       kiln_load(filters, kiln_offset4(filters, k, c, r, s));
        }
    kiln_store(y, kiln_offset(y, &at), kiln_conv_finish(call, &at, sum));
}

KILN_INLINE void kiln_reference_conv_filter_grad(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0], *dy = &call->in[1], *out = &call->out[0];
    const kiln_window *w = &call->attr.conv.window;
    const kiln_index at = kiln_unravel(&out->shape, item);
    const int64_t k = at.at[0], group = k / (out->shape.dims[0] / call->attr.conv.groups);
    const int64_t c = group * out->shape.dims[1] + at.at[1];
    double sum = 0;
    for (int64_t n = 0; n < dy->shape.dims[0]; n++)
        for (int64_t i = 0; i < dy->shape.dims[2]; i++)
            for (int64_t j = 0; j < dy->shape.dims[3]; j++) {
                const int64_t row = kiln_tap(w, 0, i, at.at[2]),
                              column = kiln_tap(w, 1, j, at.at[3]);
                if (kiln_inside(&x->shape, row, column))
                    sum += kiln_load(x, kiln_offset4(x, n, c, row, column)) *
                           kiln_load(dy, kiln_offset4(dy, n, k, i, j));
            }
    kiln_store(out, kiln_offset(out, &at), sum);
}
