/* Batch normalisation, in the pieces that need one pass over a map each. */
#include "graph/definition.h"

kiln_moments kiln_moments_of(kiln_graph *g, kiln_value x)
{
    kiln_node node = {KILN_OP_MOMENTS, .in = {x}};
    kiln_graph_add(g, &node);
    return (kiln_moments){node.out[0], node.out[1]};
}

kiln_value kiln_batch_norm(kiln_graph *g, kiln_value x, kiln_value gamma, kiln_value beta,
                           kiln_moments moments, float epsilon)
{
    const kiln_node *source = kiln_producer(g, moments.mean);
    const bool own = source && source->op == KILN_OP_MOMENTS && source->in[0] == x;
    return kiln_graph_add(g, &(kiln_node){KILN_OP_BATCH_NORM,
                                          {.norm = {.epsilon = epsilon, .own_moments = own}},
                                          {x, gamma, beta, moments.mean, moments.variance}});
}

static void two_vectors(kiln_graph *g, kiln_call *call)
{
    if (!kiln_require_map(g, &call->in[0])) return;
    call->out[0] = call->out[1] = kiln_result(call->in[0].dtype == KILN_F64 ? KILN_F64 : KILN_F32,
                                              KILN_SHAPE(call->in[0].shape.dims[1]));
}

static void norm_shape(kiln_graph *g, kiln_call *call)
{
    if (!kiln_require_map(g, &call->in[0])) return;
    for (int i = KILN_NORM_GAMMA; i <= KILN_NORM_VARIANCE; i++)
        kiln_require_vector(g, &call->in[i], call->in[0].shape.dims[1]);
    kiln_require_like(g, &call->in[KILN_NORM_RESIDUAL], &call->in[0]);
}

static void fold_shape(kiln_graph *, kiln_call *call)
{
    call->out[0] = call->out[1] = call->in[KILN_NORM_GAMMA];
}

/* The activation's input is recomputed from x, so that it need not be stored. */
static void gradient(kiln_graph *g, kiln_backward *b)
{
    kiln_node node = b->node;
    node.op = KILN_OP_NORM_SUMS;
    node.in[KILN_NORM_DY] = b->dy;
    kiln_graph_add(g, &node);
    b->dx[KILN_NORM_GAMMA] = node.in[KILN_NORM_DGAMMA] = node.out[0];
    b->dx[KILN_NORM_BETA] = node.in[KILN_NORM_DBETA] = node.out[1];
    b->dx[KILN_NORM_RESIDUAL] = b->dy;
    node.op = KILN_OP_NORM_GRAD;
    if (b->wanted[KILN_NORM_X]) b->dx[KILN_NORM_X] = kiln_graph_add(g, &node);
}

const kiln_op kiln_op_moments = {.required = 1, .wide_results = 3, .shape = two_vectors};
const kiln_op kiln_op_batch_norm = {.required = 5, .shape = norm_shape, .gradient = gradient};
const kiln_op kiln_op_norm_fold = {.wide_results = 3, .shape = fold_shape};
const kiln_op kiln_op_norm_sums = {.required = 6, .wide_results = 3, .shape = two_vectors};
const kiln_op kiln_op_norm_grad = {.required = 8, .shape = norm_shape};
