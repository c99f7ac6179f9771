/* Ops that combine elements along axes. */
#include "graph/definition.h"

kiln_value kiln_reduce(kiln_graph *g, kiln_reduction kind, kiln_value x, unsigned axes)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_REDUCE, {.reduce = {kind, axes}}, {x}});
}

kiln_value kiln_softmax(kiln_graph *g, kiln_value x, int axis)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_SOFTMAX, {.axis = axis}, {x}});
}

kiln_value kiln_log_softmax(kiln_graph *g, kiln_value x, int axis)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_LOG_SOFTMAX, {.axis = axis}, {x}});
}

kiln_value kiln_argmax(kiln_graph *g, kiln_value x, int axis)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_ARGMAX, {.axis = axis}, {x}});
}

static void reduce_shape(kiln_graph *g, kiln_call *call)
{
    kiln_shape *y = &call->out[0].shape;
    kiln_require(g, call->attr.reduce.axes >> y->rank == 0, "%s has no such axis to reduce",
                 KILN_SHAPE_TEXT(call->in[0]));
    for (int axis = 0; axis < y->rank; axis++)
        if (call->attr.reduce.axes >> axis & 1) y->dims[axis] = 1;
}

static void reduce_gradient(kiln_graph *g, kiln_backward *b)
{
    const kiln_value x = b->node.in[0], y = b->node.out[0];
    const kiln_value_info info = kiln_info_of(g, x);
    const kiln_shape reduced = kiln_shape_of(g, y);
    kiln_value share = b->dy;
    if (b->node.attr.reduce.kind == KILN_MAXIMUM) { /* ties share the gradient */
        const kiln_value hits = kiln_binary(g, KILN_EQUAL, x, y);
        share = kiln_binary(g, KILN_DIVIDE_BY, share,
                            kiln_reduce(g, KILN_SUM, hits, b->node.attr.reduce.axes));
        b->dx[0] = kiln_binary(g, KILN_MULTIPLY, hits, share);
        return;
    }
    if (b->node.attr.reduce.kind == KILN_MEAN) {
        const double count =
            (double)kiln_shape_count(&info.shape) / (double)kiln_shape_count(&reduced);
        share = kiln_binary(g, KILN_DIVIDE_BY, share, kiln_fill(g, info.dtype, reduced, count));
    }
    b->dx[0] = kiln_copy(g, share, info.dtype, info.shape);
}

static void softmax_shape(kiln_graph *g, kiln_call *call)
{
    kiln_require_axis(g, &call->in[0], call->attr.axis);
}

static int64_t softmax_items(const kiln_call *call)
{
    return kiln_count(&call->in[0]) / call->in[0].shape.dims[call->attr.axis];
}

static void softmax_gradient(kiln_graph *g, kiln_backward *b)
{
    const kiln_value y = b->node.out[0];
    const kiln_value mean =
        kiln_reduce(g, KILN_SUM, kiln_binary(g, KILN_MULTIPLY, b->dy, y), 1u << b->node.attr.axis);
    b->dx[0] = kiln_binary(g, KILN_MULTIPLY, y, kiln_binary(g, KILN_SUBTRACT, b->dy, mean));
}

static void log_softmax_gradient(kiln_graph *g, kiln_backward *b)
{
    const kiln_value shares = kiln_apply(g, b->node.out[0], (kiln_activation){KILN_EXPONENTIAL});
    const kiln_value total = kiln_reduce(g, KILN_SUM, b->dy, 1u << b->node.attr.axis);
    b->dx[0] = kiln_binary(g, KILN_SUBTRACT, b->dy, kiln_binary(g, KILN_MULTIPLY, shares, total));
}

static void argmax_shape(kiln_graph *g, kiln_call *call)
{
    if (!kiln_require_axis(g, &call->in[0], call->attr.axis)) return;
    call->out[0].dtype = KILN_I64;
    call->out[0].shape.dims[call->attr.axis] = 1;
}

const kiln_op kiln_op_argmax = {.required = 1, .wide_results = 1, .shape = argmax_shape};
const kiln_op kiln_op_log_softmax = {.required = 1,
                                     .wide_results = 1,
                                     .shape = softmax_shape,
                                     .items = softmax_items,
                                     .gradient = log_softmax_gradient};
const kiln_op kiln_op_reduce = {.required = 1, .shape = reduce_shape, .gradient = reduce_gradient};
const kiln_op kiln_op_softmax = {.required = 1,
                                 .wide_results = 1,
                                 .shape = softmax_shape,
                                 .items = softmax_items,
                                 .gradient = softmax_gradient};
