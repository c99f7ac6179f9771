/* References for pooling and upsampling. */
#pragma once

#include "graph/ops/reduce.h"

/* How many cells of the window at (i, j) lie inside the map; at least 1, for dividing by. */
KILN_INLINE int kiln_cells_inside(const kiln_window *w, const kiln_shape *map, int64_t i, int64_t j)
{
    int cells = 0;
    for (int r = 0; r < w->size[0]; r++)
        for (int s = 0; s < w->size[1]; s++)
            cells += kiln_inside(map, kiln_tap(w, 0, i, r), kiln_tap(w, 1, j, s));
    return KILN_MAX(cells, 1);
}

KILN_INLINE void kiln_reference_pool(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0], *y = &call->out[0], *places = &call->out[1];
    const kiln_window *w = &call->attr.pool.window;
    const kiln_reduction kind = call->attr.pool.kind;
    const kiln_index at = kiln_unravel(&y->shape, item);
    double result = kind == KILN_MAXIMUM ? -INFINITY : 0;
    int place = 0;
    for (int r = 0; r < w->size[0]; r++)
        for (int s = 0; s < w->size[1]; s++) {
            const int64_t row = kiln_tap(w, 0, at.at[2], r), column = kiln_tap(w, 1, at.at[3], s);
            if (!kiln_inside(&x->shape, row, column)) continue;
            const double value = kiln_load(x, kiln_offset4(x, at.at[0], at.at[1], row, column));
            if (kind != KILN_MAXIMUM) {
                result += value;
            } else if (KILN_BEATS(value, result)) {
                result = value;
                place = r * w->size[1] + s;
            }
        }
    if (kind == KILN_MEAN) result /= kiln_cells_inside(w, &x->shape, at.at[2], at.at[3]);
    kiln_store(y, kiln_offset(y, &at), result);
    if (kiln_present(places)) kiln_store(places, kiln_offset(places, &at), place);
}

KILN_INLINE void kiln_reference_pool_grad(const kiln_call *call, int64_t item)
{
    const kiln_view *dy = &call->in[0], *places = &call->in[1], *dx = call->out;
    const kiln_window *w = &call->attr.pool.window;
    const kiln_reduction kind = call->attr.pool.kind;
    const kiln_index at = kiln_unravel(&dx->shape, item);
    const int64_t n = at.at[0], c = at.at[1];
    double sum = 0;
    for (int r = 0; r < w->size[0]; r++)
        for (int s = 0; s < w->size[1]; s++) {
            const int64_t i = kiln_place(w, 0, at.at[2], r), j = kiln_place(w, 1, at.at[3], s);
            if (!kiln_inside(&dy->shape, i, j)) continue;
            if (kind == KILN_MAXIMUM &&
                kiln_load(places, kiln_offset4(places, n, c, i, j)) != r * w->size[1] + s)
                continue;
            sum += kiln_load(dy, kiln_offset4(dy, n, c, i, j)) /
                   (kind == KILN_MEAN ? kiln_cells_inside(w, &dx->shape, i, j) : 1);
        }
    kiln_store(dx, kiln_offset(dx, &at), sum);
}

KILN_INLINE void kiln_reference_upsample(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0], *y = call->out;
    const kiln_index at = kiln_unravel(&y->shape, item);
    const int64_t row = at.at[2] / call->attr.factor[0], column = at.at[3] / call->attr.factor[1];
    kiln_store(y, kiln_offset(y, &at),
               kiln_load(x, kiln_offset4(x, at.at[0], at.at[1], row, column)));
}
