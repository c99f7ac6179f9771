/* Pooling and upsampling. */
#include "graph/definition.h"

kiln_value kiln_pool(kiln_graph *g, kiln_reduction kind, kiln_value x, kiln_window window)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_POOL, {.pool = {window, kind}}, {x}});
}

kiln_value kiln_upsample(kiln_graph *g, kiln_value x, int factor_y, int factor_x)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_UPSAMPLE, {.factor = {factor_y, factor_x}}, {x}});
}

static void pool_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_window *w = &call->attr.pool.window;
    if (!kiln_require_map(g, &call->in[0]) ||
        !kiln_slide_window(g, w, &call->in[0].shape, &call->out[0].shape))
        return;
    if (call->attr.pool.kind == KILN_MAXIMUM)
        call->out[1] = kiln_result((int64_t)w->size[0] * w->size[1] <= 256 ? KILN_U8 : KILN_I32,
                                   call->out[0].shape);
}

static void pool_gradient(kiln_graph *g, kiln_backward *b)
{
    kiln_node node = {KILN_OP_POOL_GRAD, b->node.attr, {b->dy, b->node.out[1]}};
    for (int i = 0; i < 2; i++)
        node.attr.pool.input_size[i] = (int)kiln_dim(g, b->node.in[0], 2 + i);
    b->dx[0] = kiln_graph_add(g, &node);
}

static void pool_grad_shape(kiln_graph *g, kiln_call *call)
{
    kiln_require(g, call->attr.pool.kind != KILN_MAXIMUM || kiln_present(&call->in[1]),
                 "a max-pool's gradient needs the places of the maxima");
    for (int i = 0; i < 2; i++)
        call->out[0].shape.dims[2 + i] = call->attr.pool.input_size[i];
}

static void upsample_shape(kiln_graph *g, kiln_call *call)
{
    kiln_require_map(g, &call->in[0]);
    for (int i = 0; i < 2; i++)
        call->out[0].shape.dims[2 + i] *= call->attr.factor[i];
}

static void upsample_gradient(kiln_graph *g, kiln_backward *b)
{
    const int *f = b->node.attr.factor;
    b->dx[0] = kiln_pool(g, KILN_SUM, b->dy, (kiln_window){{f[0], f[1]}, {f[0], f[1]}, {1, 1}});
}

const kiln_op kiln_op_pool = {
    .required = 1, .optional_results = 2, .shape = pool_shape, .gradient = pool_gradient};
const kiln_op kiln_op_pool_grad = {.required = 1, .shape = pool_grad_shape};
const kiln_op kiln_op_upsample = {
    .required = 1, .shape = upsample_shape, .gradient = upsample_gradient};
