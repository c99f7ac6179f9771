/* Normalisations. */
#include "formats/onnx/lowering.h"

static kiln_value parameter(lowering *l, int operand)
{
    return kiln_onnx_as_parameter(l->g, kiln_onnx_value(l, operand));
}

static bool has_channels(lowering *l, const kiln_shape *x)
{
    return kiln_require(l->g, x->rank >= 2 && kiln_shape_count(x),
                        "it needs a batch of channels, not %s", kiln_shape_print(x).text);
}

static tensor batch_norm(lowering *l)
{
    kiln_graph *g = l->g;
    const kiln_shape shape = kiln_onnx_operand(l, 0).shape;
    const float epsilon = kiln_onnx_float(l, "epsilon", 1e-5f);
    kiln_onnx_attribute(l, "momentum");
    if (kiln_onnx_int(l, "training_mode", 0) || l->step->node->n_output > 1)
        return REFUSE(l, "it was exported in training mode");
    if (!has_channels(l, &shape)) return (tensor){};
    const int64_t n = shape.dims[0], c = shape.dims[1];
    const kiln_value x = kiln_onnx_reshape(
        g, kiln_onnx_value(l, 0),
        shape.rank == 4 ? shape : KILN_SHAPE(n, c, 1, kiln_shape_count(&shape) / n / c));
    const kiln_value gamma = parameter(l, 1), beta = parameter(l, 2), mean = parameter(l, 3);
    const kiln_moments stored = {mean, parameter(l, 4)};
    return kiln_onnx_shaped(l, kiln_batch_norm(g, x, gamma, beta, stored, epsilon), shape);
}

/* The optional results: the mean, and 1 / deviation. */
static void give_moments(lowering *l, kiln_value x, unsigned axes, float epsilon)
{
    kiln_graph *g = l->g;
    const kiln_value mean = kiln_keep_wide(g, kiln_reduce(g, KILN_MEAN, x, axes));
    kiln_onnx_set_result(l, 1, kiln_onnx_result(l, mean));
    if (l->step->node->n_output < 3) return;
    const kiln_value centred = kiln_keep_wide(g, kiln_binary(g, KILN_SUBTRACT, x, mean));
    const kiln_value variance =
        kiln_reduce(g, KILN_MEAN, kiln_binary(g, KILN_MULTIPLY, centred, centred), axes);
    const kiln_value inverse =
        kiln_power(g, kiln_affine(g, variance, 1, epsilon), kiln_scalar(g, x, -0.5));
    kiln_onnx_set_result(l, 2, kiln_onnx_result(l, inverse));
}

static tensor layer_norm(lowering *l)
{
    const int rank = kiln_onnx_operand(l, 0).shape.rank;
    const int axis = kiln_onnx_axis(l, kiln_onnx_int(l, "axis", -1), rank);
    const float epsilon = kiln_onnx_float(l, "epsilon", 1e-5f);
    kiln_onnx_attribute(l, "stash_type");
    const kiln_value x = kiln_onnx_value(l, 0), gamma = parameter(l, 1), beta = parameter(l, 2);
    if (l->step->node->n_output > 1) give_moments(l, x, (1u << rank) - (1u << axis), epsilon);
    return kiln_onnx_result(l, kiln_layer_norm(l->g, x, gamma, beta, axis, epsilon));
}

/* Instance normalisation has a group for each channel. Opset 18 scales and shifts each group, and
 * the others each channel. */
static tensor group_norm(lowering *l)
{
    kiln_graph *g = l->g;
    const kiln_shape shape = kiln_onnx_operand(l, 0).shape;
    if (!has_channels(l, &shape)) return (tensor){};
    const int64_t n = shape.dims[0], c = shape.dims[1], each = kiln_shape_count(&shape) / n;
    const int64_t groups = kiln_onnx_int(l, "num_groups", c);
    const float epsilon = kiln_onnx_float(l, "epsilon", 1e-5f);
    kiln_onnx_attribute(l, "stash_type");
    const kiln_shape scales = kiln_onnx_operand(l, 1).shape;
    const int64_t count = kiln_shape_count(&scales);
    if (groups < 1 || c % groups || (count != c && count != groups))
        return REJECT(l, "its groups and scales do not fit %lld channels", (long long)c);
    kiln_value y =
        kiln_onnx_reshape(g, kiln_onnx_value(l, 0), KILN_SHAPE(n, groups, each / groups));
    y = kiln_layer_norm(g, y, KILN_NONE, KILN_NONE, 2, epsilon);
    y = kiln_reshape(g, y, KILN_SHAPE(n, count, each / count));
    for (int i = 1; i <= 2; i++)
        y = kiln_binary(g, i == 1 ? KILN_MULTIPLY : KILN_ADD, y,
                        kiln_reshape(g, kiln_onnx_value(l, i), KILN_SHAPE(1, count, 1)));
    return kiln_onnx_shaped(l, y, shape);
}

static tensor lrn(lowering *l)
{
    const kiln_lrn_attr attr = {(int)kiln_onnx_int(l, "size", 0),
                                kiln_onnx_float(l, "alpha", 1e-4f),
                                kiln_onnx_float(l, "beta", 0.75f), kiln_onnx_float(l, "bias", 1)};
    if (attr.size > INT16_MAX) return REFUSE(l, "its size is past the limit of %d", INT16_MAX);
    return kiln_onnx_result(l, kiln_lrn(l->g, kiln_onnx_value(l, 0), attr));
}

const kiln_onnx_op kiln_onnx_norms[] = {
    {"BatchNormalization", batch_norm, KILN_ONNX_RUNS, 5},
    {"GroupNormalization", group_norm, KILN_ONNX_RUNS, 3},
    {"InstanceNormalization", group_norm, KILN_ONNX_RUNS, 3},
    {"LayerNormalization", layer_norm, KILN_ONNX_RUNS, 2},
    {"LRN", lrn, KILN_ONNX_RUNS, 1},
    {nullptr},
};
