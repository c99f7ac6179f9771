/* Ops that treat each element alone. */
#include "graph/definition.h"

kiln_value kiln_apply(kiln_graph *g, kiln_value x, kiln_activation f)
{
    if (f.kind == KILN_LINEAR || (f.kind == KILN_AFFINE && f.alpha == 1 && f.beta == 0)) return x;
    return kiln_graph_add(g, &(kiln_node){KILN_OP_ACTIVATION, {.activation = f}, {x}});
}

kiln_value kiln_affine(kiln_graph *g, kiln_value x, float scale, float shift)
{
    return kiln_apply(g, x, (kiln_activation){KILN_AFFINE, scale, shift});
}

kiln_value kiln_binary(kiln_graph *g, kiln_binary_kind kind, kiln_value a, kiln_value b)
{
    return kiln_add_pair(g, (kiln_node){KILN_OP_BINARY, {.binary = kind}, {a, b}});
}

kiln_value kiln_fill(kiln_graph *g, kiln_dtype dtype, kiln_shape shape, double value)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_FILL, {.result = {shape, dtype, value}}});
}

kiln_value kiln_scalar(kiln_graph *g, kiln_value like, double value)
{
    const kiln_value_info info = kiln_info_of(g, like);
    return kiln_fill(g, info.dtype, (kiln_shape){info.shape.rank, {1, 1, 1, 1, 1, 1}}, value);
}

kiln_value kiln_dropout(kiln_graph *g, kiln_value x, kiln_value controls, float probability,
                        uint32_t stream)
{
    kiln_require(g, probability >= 0 && probability < 1,
                 "dropout needs a probability from 0 up to 1, not %g", probability);
    return kiln_graph_add(
        g, &(kiln_node){KILN_OP_DROPOUT, {.dropout = {probability, stream}}, {x, controls}});
}

kiln_value kiln_unbroadcast(kiln_graph *g, kiln_value dy, kiln_shape shape)
{
    unsigned axes = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] != kiln_dim(g, dy, axis)) axes |= 1u << axis;
    return axes ? kiln_reduce(g, KILN_SUM, dy, axes) : dy;
}

static void activation_gradient(kiln_graph *g, kiln_backward *b)
{
    b->dx[0] = kiln_graph_add(
        g, &(kiln_node){KILN_OP_ACTIVATION_GRAD, b->node.attr, {b->node.in[0], b->dy}});
}

static void binary_shape(kiln_graph *g, kiln_call *call)
{
    if (call->attr.binary == KILN_PRELU)
        kiln_require_broadcast(g, &call->in[1], &call->in[0]);
    else
        kiln_broadcast_axes(g, call, call->in[0].shape.rank);
}

/* Ties share the gradient. */
static kiln_value extreme_partial(kiln_graph *g, const kiln_backward *b, int operand)
{
    const kiln_value won = kiln_binary(g, KILN_EQUAL, b->node.out[0], b->node.in[operand]);
    const kiln_value tied = kiln_binary(g, KILN_EQUAL, b->node.in[0], b->node.in[1]);
    const kiln_value share = kiln_binary(g, KILN_SUBTRACT, won, kiln_affine(g, tied, 0.5f, 0));
    return kiln_binary(g, KILN_MULTIPLY, b->dy, share);
}

static kiln_value prelu_partial(kiln_graph *g, const kiln_backward *b, int operand)
{
    const kiln_value *in = b->node.in;
    const kiln_value above = kiln_graph_add(
        g, &(kiln_node){KILN_OP_ACTIVATION_GRAD, {.activation = {KILN_LEAKY, 0}}, {in[0], b->dy}});
    const kiln_value below = kiln_binary(g, KILN_SUBTRACT, b->dy, above);
    const kiln_value product = kiln_binary(g, KILN_MULTIPLY, below, in[1 - operand]);
    return operand ? product : kiln_binary(g, KILN_ADD, above, product);
}

static kiln_value binary_partial(kiln_graph *g, const kiln_backward *b, int operand)
{
    const kiln_value *in = b->node.in;
    switch (b->node.attr.binary) {
    case KILN_ADD: return b->dy;
    case KILN_SUBTRACT: return operand ? kiln_affine(g, b->dy, -1, 0) : b->dy;
    case KILN_MULTIPLY: return kiln_binary(g, KILN_MULTIPLY, b->dy, in[1 - operand]);
    case KILN_DIVIDE_BY: {
        const kiln_value over = kiln_binary(g, KILN_DIVIDE_BY, b->dy, in[1]);
        return operand ? kiln_affine(g, kiln_binary(g, KILN_MULTIPLY, over, b->node.out[0]), -1, 0)
                       : over;
    }
    case KILN_LARGER:
    case KILN_SMALLER: return extreme_partial(g, b, operand);
    case KILN_PRELU: return prelu_partial(g, b, operand);
    default: return KILN_NONE;
    }
}

static void binary_gradient(kiln_graph *g, kiln_backward *b)
{
    for (int i = 0; i < 2; i++) {
        const kiln_value partial = b->wanted[i] ? binary_partial(g, b, i) : KILN_NONE;
        if (partial) b->dx[i] = kiln_unbroadcast(g, partial, kiln_shape_of(g, b->node.in[i]));
    }
}

static void fill_shape(kiln_graph *, kiln_call *call)
{
    call->out[0] = kiln_result(call->attr.result.dtype, call->attr.result.shape);
}

/* The same counters draw the same mask again. */
static void dropout_gradient(kiln_graph *g, kiln_backward *b)
{
    b->dx[0] =
        kiln_graph_add(g, &(kiln_node){KILN_OP_DROPOUT, b->node.attr, {b->dy, b->node.in[1]}});
}

const kiln_op kiln_op_activation = {.required = 1, .gradient = activation_gradient};
const kiln_op kiln_op_activation_grad = {.required = 2};
const kiln_op kiln_op_binary = {.required = 2, .shape = binary_shape, .gradient = binary_gradient};
const kiln_op kiln_op_fill = {.shape = fill_shape};
const kiln_op kiln_op_dropout = {.required = 2, .gradient = dropout_gradient};
