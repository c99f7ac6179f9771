/* Matrix products. */
#include "formats/onnx/lowering.h"

/* A product with stored weights is a 1x1 convolution, which takes in what follows it. */
static kiln_value connect_fully(lowering *l, bool weights_transposed, kiln_value bias)
{
    kiln_graph *g = l->g;
    const tensor a = kiln_onnx_operand(l, 0), b = kiln_onnx_operand(l, 1);
    const kiln_view matrix = kiln_onnx_view(&b);
    kiln_view filters =
        weights_transposed ? matrix : kiln_view_transposed(&matrix, (const int[]){1, 0});
    filters.shape = KILN_SHAPE(filters.shape.dims[0], filters.shape.dims[1], 1, 1);
    const kiln_value x =
        kiln_onnx_reshape(g, a.value, KILN_SHAPE(a.shape.dims[0], a.shape.dims[1], 1, 1));
    const kiln_value y =
        kiln_conv(g, x, kiln_onnx_place(l, 1, filters), bias, kiln_square_window(1, 1, 0), 1);
    return kiln_reshape(g, y, KILN_SHAPE(a.shape.dims[0], filters.shape.dims[0]));
}

static bool is_fully_connected(const tensor *a, const tensor *b)
{
    return a->value && !b->value && a->shape.rank == 2 && b->shape.rank == 2;
}

static kiln_value product(lowering *l, bool a_transposed, bool b_transposed)
{
    const tensor a = kiln_onnx_operand(l, 0), b = kiln_onnx_operand(l, 1);
    if (is_fully_connected(&a, &b) && !a_transposed)
        return connect_fully(l, b_transposed, KILN_NONE);
    const kiln_value left = kiln_onnx_value(l, 0), right = kiln_onnx_value(l, 1);
    return kiln_matmul(l->g, left, right, a_transposed, b_transposed);
}

static tensor matmul(lowering *l)
{
    const int ranks[] = {kiln_onnx_operand(l, 0).shape.rank, kiln_onnx_operand(l, 1).shape.rank};
    if (!ranks[0] || !ranks[1]) return REJECT(l, "it cannot take a scalar");
    const kiln_value y = product(l, false, false);
    return kiln_onnx_shaped(l, y,
                            ranks[0] + ranks[1] == 2 ? (kiln_shape){} : kiln_shape_of(l->g, y));
}

static tensor gemm(lowering *l)
{
    kiln_graph *g = l->g;
    const tensor a = kiln_onnx_operand(l, 0), b = kiln_onnx_operand(l, 1);
    tensor c = kiln_onnx_operand(l, 2);
    const float alpha = kiln_onnx_float(l, "alpha", 1), beta = kiln_onnx_float(l, "beta", 1);
    const bool a_transposed = kiln_onnx_int(l, "transA", 0),
               b_transposed = kiln_onnx_int(l, "transB", 0);
    if (!a.shape.rank || b.shape.rank != 2) return REJECT(l, "it needs two matrices");
    const int64_t outputs = b.shape.dims[!b_transposed];
    const bool is_bias = c.type && !c.value && (c.shape.rank == 1 || c.shape.rank == 2) &&
                         kiln_shape_count(&c.shape) == outputs &&
                         c.shape.dims[c.shape.rank - 1] == outputs;
    if (is_fully_connected(&a, &b) && !a_transposed && is_bias && alpha == 1 && beta == 1) {
        c.shape = KILN_SHAPE(outputs);
        return kiln_onnx_result(
            l, connect_fully(l, b_transposed, kiln_onnx_place(l, 2, kiln_onnx_view(&c))));
    }
    const kiln_value y = kiln_affine(g, product(l, a_transposed, b_transposed), alpha, 0);
    if (!c.type || beta == 0) return kiln_onnx_result(l, y);
    const kiln_value added = kiln_affine(g, kiln_onnx_value(l, 2), beta, 0);
    return kiln_onnx_shaped(l, kiln_binary(g, KILN_ADD, y, added), kiln_shape_of(g, y));
}

const kiln_onnx_op kiln_onnx_products[] = {
    {"Gemm", gemm, KILN_ONNX_RUNS, 2},
    {"MatMul", matmul, KILN_ONNX_RUNS, 2},
    {nullptr},
};
