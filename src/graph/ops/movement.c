/* Ops that only move elements. The planner turns many of them into views. */
#include "graph/definition.h"

kiln_value kiln_copy(kiln_graph *g, kiln_value x, kiln_dtype dtype, kiln_shape shape)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_COPY, {.result = {shape, dtype}}, {x}});
}

kiln_value kiln_reshape(kiln_graph *g, kiln_value x, kiln_shape shape)
{
    const kiln_shape old = kiln_shape_of(g, x);
    if (kiln_shape_equal(&old, &shape)) return x;
    return kiln_graph_add(g, &(kiln_node){KILN_OP_RESHAPE, {.result = {shape}}, {x}});
}

kiln_value kiln_with_rank(kiln_graph *g, kiln_value x, int rank)
{
    const kiln_shape old = kiln_shape_of(g, x);
    if (!x || old.rank >= rank) return x;
    kiln_shape shape = {rank};
    for (int axis = 0, added = rank - old.rank; axis < rank; axis++)
        shape.dims[axis] = axis < added ? 1 : old.dims[axis - added];
    return kiln_reshape(g, x, shape);
}

kiln_value kiln_transpose(kiln_graph *g, kiln_value x, const int *order)
{
    kiln_node node = {KILN_OP_TRANSPOSE, .in = {x}};
    bool moves = false;
    for (int axis = 0; axis < kiln_shape_of(g, x).rank; axis++) {
        node.attr.order[axis] = order[axis];
        moves |= order[axis] != axis;
    }
    return moves ? kiln_graph_add(g, &node) : x;
}

kiln_value kiln_concat(kiln_graph *g, const kiln_value *parts, int count, int axis)
{
    if (!kiln_require(g, count > 0, "there is nothing to join")) return KILN_NONE;
    kiln_value joined = parts[0];
    for (int done = 1; done < count;) {
        kiln_node node = {KILN_OP_CONCAT, {.axis = axis}, {joined}};
        for (int i = 1; i < KILN_MAX_INPUTS && done < count; i++)
            node.in[i] = parts[done++];
        joined = kiln_graph_add(g, &node);
    }
    return joined;
}

static bool keeps_all(const kiln_graph *g, kiln_value x, kiln_slice_attr slice)
{
    return slice.axis >= 0 && slice.axis < kiln_shape_of(g, x).rank && slice.start == 0 &&
           slice.step == 1 && slice.length == kiln_dim(g, x, slice.axis);
}

kiln_value kiln_slice_every(kiln_graph *g, kiln_value x, kiln_slice_attr slice)
{
    if (keeps_all(g, x, slice)) return x;
    return kiln_graph_add(g, &(kiln_node){KILN_OP_SLICE, {.slice = slice}, {x}});
}

kiln_value kiln_slice(kiln_graph *g, kiln_value x, int axis, int64_t start, int64_t length)
{
    return kiln_slice_every(g, x, (kiln_slice_attr){axis, start, 1, length});
}

kiln_value kiln_spread(kiln_graph *g, kiln_value x, kiln_slice_attr slice)
{
    if (keeps_all(g, x, slice)) return x;
    return kiln_graph_add(g, &(kiln_node){KILN_OP_SPREAD, {.slice = slice}, {x}});
}

static void copy_shape(kiln_graph *g, kiln_call *call)
{
    call->out[0] = kiln_result(call->attr.result.dtype, call->attr.result.shape);
    kiln_require_broadcast(g, &call->in[0], &call->out[0]);
}

static void copy_gradient(kiln_graph *g, kiln_backward *b)
{
    const kiln_value_info x = kiln_info_of(g, b->node.in[0]);
    if (kiln_is_whole(x.dtype) || kiln_is_whole(b->node.attr.result.dtype)) return;
    const kiln_value sum = kiln_unbroadcast(g, b->dy, x.shape);
    b->dx[0] = kiln_info_of(g, sum).dtype == x.dtype ? sum : kiln_copy(g, sum, x.dtype, x.shape);
}

static void reshape_shape(kiln_graph *g, kiln_call *call)
{
    call->out[0].shape = call->attr.result.shape;
    kiln_require(g, kiln_present(call->out) && kiln_count(&call->in[0]) == kiln_count(call->out),
                 "%s cannot be reshaped to %s", KILN_SHAPE_TEXT(call->in[0]),
                 KILN_SHAPE_TEXT(call->out[0]));
}

static void reshape_gradient(kiln_graph *g, kiln_backward *b)
{
    b->dx[0] = kiln_reshape(g, b->dy, kiln_shape_of(g, b->node.in[0]));
}

static void transpose_shape(kiln_graph *g, kiln_call *call)
{
    if (kiln_require(g, kiln_is_axis_order(call->attr.order, call->in[0].shape.rank),
                     "a transposition must name each axis once"))
        call->out[0] = kiln_view_transposed(&call->in[0], call->attr.order);
}

static void transpose_gradient(kiln_graph *g, kiln_backward *b)
{
    int inverse[KILN_MAX_RANK] = {};
    for (int axis = 0; axis < kiln_shape_of(g, b->dy).rank; axis++)
        inverse[b->node.attr.order[axis]] = axis;
    b->dx[0] = kiln_transpose(g, b->dy, inverse);
}

static void concat_shape(kiln_graph *g, kiln_call *call)
{
    const int axis = call->attr.axis;
    if (!kiln_require_axis(g, &call->in[0], axis)) return;
    for (int i = 1; i < KILN_MAX_INPUTS && kiln_present(&call->in[i]); i++) {
        kiln_shape part = call->in[i].shape;
        call->out[0].shape.dims[axis] += part.dims[axis];
        part.dims[axis] = call->in[0].shape.dims[axis];
        kiln_require(g, kiln_shape_equal(&part, &call->in[0].shape), "%s and %s cannot be joined",
                     KILN_SHAPE_TEXT(call->in[0]), KILN_SHAPE_TEXT(call->in[i]));
    }
}

static void concat_gradient(kiln_graph *g, kiln_backward *b)
{
    const int axis = b->node.attr.axis;
    int64_t start = 0;
    for (int i = 0; i < KILN_MAX_INPUTS && b->node.in[i]; i++) {
        const int64_t length = kiln_dim(g, b->node.in[i], axis);
        if (b->wanted[i]) b->dx[i] = kiln_slice(g, b->dy, axis, start, length);
        start += length;
    }
}

static void slice_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_slice_attr *s = &call->attr.slice;
    if (!kiln_require_axis(g, &call->in[0], s->axis)) return;
    const bool spreads = call->op == KILN_OP_SPREAD;
    const int64_t given = call->in[0].shape.dims[s->axis];
    const int64_t whole = spreads ? s->length : given, part = spreads ? given : s->length;
    const int64_t last = s->start + (part - 1) * s->step;
    kiln_require(g, s->step && KILN_MIN(s->start, last) >= 0 && KILN_MAX(s->start, last) < whole,
                 "a slice from %lld to %lld is outside an axis of %lld", (long long)s->start,
                 (long long)last, (long long)whole);
    call->out[0].shape.dims[s->axis] = s->length;
}

/* Each of the two is the other's gradient. */
static void slice_gradient(kiln_graph *g, kiln_backward *b)
{
    kiln_slice_attr slice = b->node.attr.slice;
    slice.length = kiln_dim(g, b->node.in[0], slice.axis);
    b->dx[0] = (b->node.op == KILN_OP_SLICE ? kiln_spread : kiln_slice_every)(g, b->dy, slice);
}

const kiln_op kiln_op_copy = {.required = 1, .shape = copy_shape, .gradient = copy_gradient};
const kiln_op kiln_op_reshape = {
    .required = 1, .shape = reshape_shape, .gradient = reshape_gradient};
const kiln_op kiln_op_transpose = {
    .required = 1, .shape = transpose_shape, .gradient = transpose_gradient};
const kiln_op kiln_op_concat = {.required = 1, .shape = concat_shape, .gradient = concat_gradient};
const kiln_op kiln_op_slice = {.required = 1, .shape = slice_shape, .gradient = slice_gradient};
const kiln_op kiln_op_spread = {.required = 1, .shape = slice_shape, .gradient = slice_gradient};
