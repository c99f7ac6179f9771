/* References for convolutions. */
#pragma once

#include "graph/op.h"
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
