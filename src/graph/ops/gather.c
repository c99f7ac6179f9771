/* Picking by index. */
#include "graph/definition.h"

kiln_value kiln_take(kiln_graph *g, kiln_value x, kiln_value indices, int axis)
{
    const kiln_shape from = kiln_shape_of(g, x), picks = kiln_shape_of(g, indices);
    const kiln_value list = kiln_reshape(g, indices, KILN_SHAPE(kiln_shape_count(&picks)));
    const kiln_value y =
        kiln_graph_add(g, &(kiln_node){KILN_OP_GATHER, {.gather = {axis}}, {x, list}});
    kiln_shape shape = {from.rank + picks.rank - 1};
    if (!y || !kiln_require(g, shape.rank <= KILN_MAX_RANK,
                            "gathering would give more than %d axes", KILN_MAX_RANK))
        return KILN_NONE;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i < axis                ? from.dims[i]
                        : i < axis + picks.rank ? picks.dims[i - axis]
                                                : from.dims[i - picks.rank + 1];
    return kiln_reshape(g, y, shape);
}

static void gather_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_view *indices = &call->in[1];
    const int axis = call->attr.gather.axis;
    if (!kiln_require_axis(g, &call->in[0], axis)) return;
    kiln_require(g, kiln_is_whole(indices->dtype), "indices must be whole numbers, not %s",
                 kiln_dtype_name(indices->dtype));
    call->out[0].shape.dims[axis] =
        call->op == KILN_OP_GATHER ? indices->shape.dims[0] : call->attr.gather.length;
}

static void gather_gradient(kiln_graph *g, kiln_backward *b)
{
    kiln_node node = {KILN_OP_GATHER_GRAD, b->node.attr, {b->dy, b->node.in[1]}};
    node.attr.gather.length = kiln_dim(g, b->node.in[0], node.attr.gather.axis);
    b->dx[0] = kiln_graph_add(g, &node);
}

static int64_t gather_grad_items(const kiln_call *call)
{
    return kiln_count(&call->out[0]) / call->attr.gather.length;
}

const kiln_op kiln_op_gather = {.required = 2, .shape = gather_shape, .gradient = gather_gradient};
const kiln_op kiln_op_gather_grad = {
    .required = 2, .wide_results = 1, .shape = gather_shape, .items = gather_grad_items};
