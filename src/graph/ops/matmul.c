/* Matrix products. */
#include "graph/ops/matmul.h"

#include "graph/definition.h"

static kiln_value multiply(kiln_graph *g, kiln_value a, kiln_value b, bool swap_a, bool swap_b)
{
    return kiln_add_pair(g, (kiln_node){KILN_OP_MATMUL, {.transposed = {swap_a, swap_b}}, {a, b}});
}

kiln_value kiln_matmul(kiln_graph *g, kiln_value a, kiln_value b, bool a_transposed,
                       bool b_transposed)
{
    /* A vector is a row on the left and a column on the right, and that axis is dropped again. */
    const bool is_row = kiln_shape_of(g, a).rank == 1, is_column = kiln_shape_of(g, b).rank == 1;
    const kiln_value y = multiply(g, kiln_with_rank(g, a, 2), kiln_with_rank(g, b, 2),
                                  a_transposed && !is_row, b_transposed || is_column);
    if (!y || !(is_row || is_column)) return y;
    kiln_shape shape = kiln_shape_of(g, y);
    shape.rank--;
    shape.dims[shape.rank - 1] *= shape.dims[shape.rank];
    return kiln_reshape(g, y, shape);
}

static void matmul_shape(kiln_graph *g, kiln_call *call)
{
    const int rank = call->in[0].shape.rank;
    if (!kiln_require_axis(g, &call->in[0], 1) || !kiln_broadcast_axes(g, call, rank - 2)) return;
    kiln_require(g, kiln_matmul_depth(call) == call->in[1].shape.dims[kiln_summed_axis(call, 1)],
                 "matrices of %s and %s cannot be multiplied", KILN_SHAPE_TEXT(call->in[0]),
                 KILN_SHAPE_TEXT(call->in[1]));
    for (int i = 0; i < 2; i++)
        call->out[0].shape.dims[rank - 2 + i] = call->in[i].shape.dims[kiln_kept_axis(call, i)];
}

static void matmul_gradient(kiln_graph *g, kiln_backward *b)
{
    const kiln_value left = b->node.in[0], right = b->node.in[1];
    const bool *swapped = b->node.attr.transposed;
    if (b->wanted[0])
        b->dx[0] = swapped[0] ? multiply(g, right, b->dy, swapped[1], true)
                              : multiply(g, b->dy, right, false, !swapped[1]);
    if (b->wanted[1])
        b->dx[1] = swapped[1] ? multiply(g, b->dy, left, true, swapped[0])
                              : multiply(g, left, b->dy, !swapped[0], false);
    for (int i = 0; i < 2; i++)
        if (b->dx[i]) b->dx[i] = kiln_unbroadcast(g, b->dx[i], kiln_shape_of(g, b->node.in[i]));
}

static double matmul_flops(const kiln_call *call)
{
    return 2 * (double)kiln_count(&call->out[0]) * (double)kiln_matmul_depth(call);
}

const kiln_op kiln_op_matmul = {
    .required = 2, .shape = matmul_shape, .gradient = matmul_gradient, .flops = matmul_flops};
