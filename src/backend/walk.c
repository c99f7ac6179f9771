#include "backend/walk.h"

#include <stdlib.h>

static bool continues(const kiln_walk *w, const int64_t *steps)
{
    for (int v = 0; w->rank && v < KILN_MOST_WALKED; v++)
        if (steps[v] != w->steps[w->rank - 1][v] * w->dims[w->rank - 1]) return false;
    return w->rank;
}

kiln_walk kiln_walk_of(const kiln_shape *shape, const kiln_view *views, int count)
{
    int order[KILN_MAX_RANK], axes = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1) continue;
        int place = axes++;
        for (; place && llabs(views->strides[order[place - 1]]) > llabs(views->strides[axis]);
             place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    kiln_walk w = {.count = kiln_shape_count(shape), .dims = {1, 1, 1, 1, 1, 1}};
    for (int i = 0; i < axes; i++) {
        int64_t steps[KILN_MOST_WALKED] = {};
        for (int v = 0; v < count; v++)
            if (kiln_present(&views[v]) && views[v].shape.dims[order[i]] > 1)
                steps[v] = views[v].strides[order[i]];
        if (!continues(&w, steps)) memcpy(w.steps[w.rank++], steps, sizeof steps);
        w.dims[w.rank - 1] *= shape->dims[order[i]];
    }
    return w;
}

bool kiln_walk_pair_fastest(kiln_walk *w)
{
    for (int axis = 1; axis < w->rank; axis++) {
        if (w->steps[axis][1] != 1) continue;
        const kiln_walk old = *w;
        w->dims[1] = old.dims[axis];
        w->dims[axis] = old.dims[1];
        memcpy(w->steps[1], old.steps[axis], sizeof old.steps[1]);
        memcpy(w->steps[axis], old.steps[1], sizeof old.steps[1]);
        return true;
    }
    return false;
}

static unsigned combined_axes(const kiln_call *call)
{
    switch (call->op) {
    case KILN_OP_REDUCE: return call->attr.reduce.axes;
    case KILN_OP_LAYER_NORM: return ~0u << call->attr.layer_norm.axis;
    case KILN_OP_LRN:
    case KILN_OP_LRN_GRAD: return 1u << 1;
    default: return 1u << call->attr.axis;
    }
}

kiln_line_walks kiln_line_walks_of(const kiln_call *call)
{
    kiln_shape line = call->in[0].shape, lines = line;
    for (int axis = 0; axis < line.rank; axis++)
        (combined_axes(call) >> axis & 1 ? &lines : &line)->dims[axis] = 1;
    const kiln_view views[] = {call->in[0], call->out[0], call->in[1], call->in[2]};
    return (kiln_line_walks){kiln_walk_of(&line, views, KILN_LENGTH(views)),
                             kiln_walk_of(&lines, views, KILN_LENGTH(views))};
}

static void add_move(kiln_moves *moves, kiln_view to, kiln_view from)
{
    moves->at[moves->count].to = to;
    moves->at[moves->count++].from = from;
}

/* Before there is memory, an address is an offset from NULL, so it is counted as a number. */
static kiln_view part_of(kiln_view view, kiln_slice_attr slice, int64_t length)
{
    const int64_t skipped = slice.start * view.strides[slice.axis];
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    view.data = (void *)((uintptr_t)view.data + skipped * kiln_dtype_size(view.dtype));
    view.strides[slice.axis] *= slice.step;
    view.shape.dims[slice.axis] = length;
    return view;
}

/* Two maps that are both channels last have no strides in common, so they meet in C order. */
static void add_reshape(kiln_moves *moves, kiln_view x, kiln_view y, void *scratch)
{
    if (kiln_view_is_dense(&x)) {
        add_move(moves, y, kiln_view_dense(x.data, x.dtype, &y.shape));
    } else if (kiln_view_is_dense(&y)) {
        add_move(moves, kiln_view_dense(y.data, y.dtype, &x.shape), x);
    } else {
        moves->scratch_bytes = kiln_count(&x) * kiln_dtype_size(x.dtype);
        add_move(moves, kiln_view_dense(scratch, x.dtype, &x.shape), x);
        add_move(moves, y, kiln_view_dense(scratch, x.dtype, &y.shape));
    }
}

kiln_moves kiln_moves_of(const kiln_call *call, void *scratch)
{
    kiln_moves moves = {};
    const kiln_view x = call->in[0], y = call->out[0];
    const kiln_slice_attr slice = call->attr.slice;
    switch (call->op) {
    case KILN_OP_RESHAPE: add_reshape(&moves, x, y, scratch); break;
    case KILN_OP_TRANSPOSE: add_move(&moves, y, kiln_view_transposed(&x, call->attr.order)); break;
    case KILN_OP_SLICE: add_move(&moves, y, part_of(x, slice, slice.length)); break;
    case KILN_OP_SPREAD:
        add_move(&moves, y, (kiln_view){});
        add_move(&moves, part_of(y, slice, x.shape.dims[slice.axis]), x);
        break;
    case KILN_OP_CONCAT: {
        kiln_slice_attr place = {call->attr.axis, 0, 1};
        for (int i = 0; i < KILN_MAX_INPUTS && kiln_present(&call->in[i]); i++) {
            const int64_t length = call->in[i].shape.dims[place.axis];
            add_move(&moves, part_of(y, place, length), call->in[i]);
            place.start += length;
        }
        break;
    }
    default: add_move(&moves, y, x);
    }
    return moves;
}
