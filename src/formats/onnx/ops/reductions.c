/* Ops that combine elements along axes. */
#include "formats/onnx/lowering.h"

/* After those of kiln_reduction. */
enum { MINIMUM = KILN_MEAN + 1, LENGTH, PRODUCT };

static tensor reduced(lowering *l, kiln_value y, unsigned axes)
{
    const kiln_shape x = kiln_onnx_operand(l, 0).shape;
    const bool keeps_axes = kiln_onnx_int(l, "keepdims", 1);
    kiln_shape shape = {};
    for (int axis = 0; axis < x.rank; axis++)
        if (keeps_axes || !(axes >> axis & 1))
            shape.dims[shape.rank++] = axes >> axis & 1 ? 1 : x.dims[axis];
    return kiln_onnx_shaped(l, y, shape);
}

/* Only ever over a few lengths of axes. */
static kiln_value multiply_along(lowering *l, kiln_value x, unsigned axes)
{
    enum { MOST_FACTORS = 64 };
    kiln_graph *g = l->g;
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) {
        if (!(axes >> axis & 1)) continue;
        if (kiln_dim(g, x, axis) > MOST_FACTORS)
            return kiln_graph_fail(g, KILN_UNSUPPORTED, "it is past the limit of %d factors",
                                   MOST_FACTORS);
        kiln_value product = kiln_slice(g, x, axis, 0, 1);
        for (int64_t i = 1; i < kiln_dim(g, x, axis); i++)
            product = kiln_binary(g, KILN_MULTIPLY, product, kiln_slice(g, x, axis, i, 1));
        x = product;
    }
    return x;
}

static kiln_value combine(lowering *l, unsigned axes)
{
    kiln_graph *g = l->g;
    const kiln_value x = kiln_onnx_value(l, 0);
    switch (l->step->op->variant) {
    case MINIMUM:
        return kiln_affine(g, kiln_reduce(g, KILN_MAXIMUM, kiln_affine(g, x, -1, 0), axes), -1, 0);
    case LENGTH: {
        const kiln_value squares = kiln_keep_wide(g, kiln_binary(g, KILN_MULTIPLY, x, x));
        return kiln_evaluate_function(g, KILN_SQUARE_ROOT, kiln_reduce(g, KILN_SUM, squares, axes));
    }
    case PRODUCT: return multiply_along(l, x, axes);
    default: return kiln_reduce(g, l->step->op->variant, x, axes);
    }
}

static tensor reduce(lowering *l)
{
    const int rank = kiln_onnx_operand(l, 0).shape.rank;
    const tensor list = kiln_onnx_setting(l, "axes", 1);
    unsigned axes = kiln_onnx_axes_of(l, &list, rank, 0).bits;
    if (!kiln_onnx_int(l, "noop_with_empty_axes", 0) && !axes) axes = (1u << rank) - 1;
    return reduced(l, combine(l, axes), axes);
}

static tensor global_pool(lowering *l)
{
    const unsigned axes = ((1u << kiln_onnx_operand(l, 0).shape.rank) - 1) & ~3u;
    return kiln_onnx_result(l, combine(l, axes));
}

static tensor argmax(lowering *l)
{
    enum { MOST_LENGTH = 1 << 24 }; /* The places are held in float32. */
    kiln_graph *g = l->g;
    const kiln_shape x = kiln_onnx_operand(l, 0).shape;
    const int axis = kiln_onnx_axis(l, kiln_onnx_int(l, "axis", 0), x.rank);
    if (kiln_onnx_int(l, "select_last_index", 0))
        return REFUSE(l, "Kiln does not support select_last_index=1");
    if (x.dims[axis] > MOST_LENGTH)
        return REFUSE(l, "the axis is past the limit of %d", MOST_LENGTH);
    const kiln_value places = kiln_argmax(g, kiln_onnx_value(l, 0), axis);
    tensor y = reduced(l, kiln_copy(g, places, KILN_F32, kiln_shape_of(g, places)), 1u << axis);
    y.type = KILN_ONNX_TYPE(INT64);
    return y;
}

/* log(1 + x), which lies between x / (1 + x) and x, also where 1 + x rounds to 1. */
static kiln_value log_of_one_plus(kiln_graph *g, kiln_value x)
{
    const kiln_value sum = kiln_affine(g, x, 1, 1);
    const kiln_value least = kiln_binary(g, KILN_DIVIDE_BY, x, sum);
    const kiln_value rough = kiln_evaluate_function(g, KILN_LOGARITHM, sum);
    return kiln_binary(g, KILN_SMALLER, kiln_binary(g, KILN_LARGER, rough, least), x);
}

/* ONNX wants the largest result exact even when it is nearly 0, and Kiln's own op rounds that away.
 * So the largest term's 1 is kept out of the sum, by a ramp that is 1 there and 0 far below. */
static kiln_value log_softmax(kiln_graph *g, kiln_value x, int axis)
{
    const kiln_value largest = kiln_reduce(g, KILN_MAXIMUM, x, 1u << axis);
    const kiln_value shifted = kiln_keep_wide(g, kiln_binary(g, KILN_SUBTRACT, x, largest));
    const kiln_value terms = kiln_apply(g, shifted, (kiln_activation){KILN_EXPONENTIAL});
    const kiln_value ramp =
        kiln_apply(g, kiln_affine(g, shifted, 1, 1), (kiln_activation){KILN_CLIP, 0, 1});
    const kiln_value small =
        kiln_reduce(g, KILN_SUM, kiln_binary(g, KILN_SUBTRACT, terms, ramp), 1u << axis);
    const kiln_value large = kiln_affine(g, kiln_reduce(g, KILN_SUM, ramp, 1u << axis), 1, -1);
    return kiln_binary(g, KILN_SUBTRACT, shifted,
                       log_of_one_plus(g, kiln_binary(g, KILN_ADD, small, large)));
}

/* Before opset 13, the axis and all that follow it count as one. */
static tensor softmax(lowering *l)
{
    kiln_graph *g = l->g;
    const kiln_shape shape = kiln_onnx_operand(l, 0).shape;
    const bool flattens = l->onnx->opset < 13;
    const int axis = kiln_onnx_axis(l, kiln_onnx_int(l, "axis", flattens ? 1 : -1), shape.rank);
    kiln_shape flat = shape;
    while (flattens && flat.rank > axis + 1)
        flat.dims[axis] *= flat.dims[--flat.rank];
    const kiln_value x = kiln_onnx_reshape(g, kiln_onnx_value(l, 0),
                                           flat.dims[axis] == shape.dims[axis] ? shape : flat);
    return kiln_onnx_shaped(l, (l->step->op->variant ? log_softmax : kiln_softmax)(g, x, axis),
                            shape);
}

const kiln_onnx_op kiln_onnx_reductions[] = {
    {"ArgMax", argmax, KILN_ONNX_RUNS, 1},
    {"GlobalAveragePool", global_pool, KILN_ONNX_RUNS, 1, KILN_MEAN},
    {"GlobalMaxPool", global_pool, KILN_ONNX_RUNS, 1, KILN_MAXIMUM},
    {"LogSoftmax", softmax, KILN_ONNX_FOLDS, 1, true},
    {"ReduceL2", reduce, KILN_ONNX_FOLDS, 1, LENGTH},
    {"ReduceMax", reduce, KILN_ONNX_FOLDS, 1, KILN_MAXIMUM},
    {"ReduceMean", reduce, KILN_ONNX_FOLDS, 1, KILN_MEAN},
    {"ReduceMin", reduce, KILN_ONNX_FOLDS, 1, MINIMUM},
    {"ReduceProd", reduce, KILN_ONNX_ONLY_CONSTANTS, 1, PRODUCT},
    {"ReduceSum", reduce, KILN_ONNX_FOLDS, 1, KILN_SUM},
    {"Softmax", softmax, KILN_ONNX_FOLDS, 1, false},
    {nullptr},
};
