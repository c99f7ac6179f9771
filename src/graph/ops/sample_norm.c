/* Normalisations that look at one sample only: layer norm and local response norm. */
#include "graph/ops/sample_norm.h"

#include "graph/definition.h"

kiln_value kiln_layer_norm(kiln_graph *g, kiln_value x, kiln_value gamma, kiln_value beta, int axis,
                           double epsilon)
{
    const int rank = kiln_shape_of(g, x).rank;
    gamma = kiln_with_rank(g, gamma, rank);
    beta = kiln_with_rank(g, beta, rank);
    return kiln_graph_add(
        g, &(kiln_node){KILN_OP_LAYER_NORM, {.layer_norm = {axis, epsilon}}, {x, gamma, beta}});
}

kiln_value kiln_lrn(kiln_graph *g, kiln_value x, kiln_lrn_attr attr)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_LRN, {.lrn = attr}, {x}});
}

static void layer_norm_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_view *x = &call->in[0];
    if (!kiln_require_axis(g, x, call->attr.layer_norm.axis)) return;
    kiln_require_broadcast(g, &call->in[1], x);
    kiln_require_broadcast(g, &call->in[2], x);
    call->out[1] =
        kiln_result(x->dtype == KILN_F64 ? KILN_F64 : KILN_F32, kiln_layer_norm_sets(call));
}

static int64_t layer_norm_items(const kiln_call *call)
{
    const kiln_shape sets = kiln_layer_norm_sets(call);
    return kiln_shape_count(&sets);
}

static kiln_value times(kiln_graph *g, kiln_value a, kiln_value b)
{
    return kiln_binary(g, KILN_MULTIPLY, a, b);
}

/* The normalised input is computed again, so that it need not be stored. */
static void layer_norm_gradient(kiln_graph *g, kiln_backward *b)
{
    const kiln_value x = b->node.in[0], gamma = b->node.in[1], beta = b->node.in[2];
    kiln_node plain = {KILN_OP_LAYER_NORM, b->node.attr, {x}};
    const kiln_value z = kiln_graph_add(g, &plain), inverse_deviation = plain.out[1];
    if (b->wanted[1]) b->dx[1] = kiln_unbroadcast(g, times(g, b->dy, z), kiln_shape_of(g, gamma));
    if (b->wanted[2]) b->dx[2] = kiln_unbroadcast(g, b->dy, kiln_shape_of(g, beta));
    if (!b->wanted[0]) return;
    const unsigned axes = (1u << kiln_shape_of(g, x).rank) - (1u << b->node.attr.layer_norm.axis);
    const kiln_value dz = gamma ? times(g, b->dy, gamma) : b->dy;
    const kiln_value centred =
        kiln_binary(g, KILN_SUBTRACT, dz, kiln_reduce(g, KILN_MEAN, dz, axes));
    const kiln_value along_z = times(g, z, kiln_reduce(g, KILN_MEAN, times(g, dz, z), axes));
    b->dx[0] = times(g, kiln_binary(g, KILN_SUBTRACT, centred, along_z), inverse_deviation);
}

static void lrn_shape(kiln_graph *g, kiln_call *call)
{
    kiln_require_axis(g, &call->in[0], 1);
    kiln_require(g, call->attr.lrn.size > 0, "LRN needs a positive size, not %d",
                 call->attr.lrn.size);
}

static void lrn_gradient(kiln_graph *g, kiln_backward *b)
{
    b->dx[0] =
        kiln_graph_add(g, &(kiln_node){KILN_OP_LRN_GRAD, b->node.attr, {b->node.in[0], b->dy}});
}

const kiln_op kiln_op_layer_norm = {.required = 1,
                                    .optional_results = 2,
                                    .wide_results = 2,
                                    .shape = layer_norm_shape,
                                    .items = layer_norm_items,
                                    .gradient = layer_norm_gradient};
const kiln_op kiln_op_lrn = {.required = 1, .shape = lrn_shape, .gradient = lrn_gradient};
const kiln_op kiln_op_lrn_grad = {.required = 2, .shape = lrn_shape};
