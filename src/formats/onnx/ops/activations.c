/* Functions of one element. */
#include "formats/onnx/lowering.h"

#include <math.h>

static tensor activated(lowering *l, kiln_activation_kind kind, float alpha, float beta)
{
    const kiln_value x = kiln_onnx_value(l, 0);
    return kiln_onnx_result(l, kiln_onnx_activate(l->g, x, (kiln_activation){kind, alpha, beta}));
}

static tensor plain(lowering *l)
{
    return activated(l, l->step->op->variant, 0, 0);
}

static tensor function(lowering *l)
{
    return kiln_onnx_result(
        l, kiln_evaluate_function(l->g, l->step->op->variant, kiln_onnx_value(l, 0)));
}

static tensor negate(lowering *l)
{
    return activated(l, KILN_AFFINE, -1, 0);
}

static tensor leaky_relu(lowering *l)
{
    return activated(l, KILN_LEAKY, kiln_onnx_float(l, "alpha", 0.01f), 0);
}

static tensor elu(lowering *l)
{
    return activated(l, KILN_ELU, kiln_onnx_float(l, "alpha", 1), 1);
}

static tensor selu(lowering *l)
{
    return activated(l, KILN_ELU, kiln_onnx_float(l, "alpha", 1.67326324f),
                     kiln_onnx_float(l, "gamma", 1.05070102f));
}

static tensor swish(lowering *l)
{
    const float alpha = kiln_onnx_float(l, "alpha", 1);
    if (alpha == 1) return plain(l);
    const kiln_value x = kiln_onnx_value(l, 0), slope = kiln_affine(l->g, x, alpha, 0);
    const kiln_value gate = kiln_apply(l->g, slope, (kiln_activation){KILN_LOGISTIC});
    return kiln_onnx_result(l, kiln_binary(l->g, KILN_MULTIPLY, x, gate));
}

static tensor gelu(lowering *l)
{
    const bool approximate = kiln_onnx_word(l, "approximate", KILN_ONNX_WORDS("none", "tanh"));
    return approximate ? activated(l, KILN_GELU_TANH, 0, 0) : function(l);
}

/* The clip comes first where it can, as every convolution's kernel takes that in. */
static tensor hard_sigmoid(lowering *l)
{
    kiln_graph *g = l->g;
    const float alpha = kiln_onnx_float(l, "alpha", 0.2f), beta = kiln_onnx_float(l, "beta", 0.5f);
    const kiln_value x = kiln_onnx_value(l, 0);
    const kiln_activation ends = {KILN_CLIP, -beta / alpha, (1 - beta) / alpha};
    if (alpha > 0 && alpha * ends.alpha + beta == 0 && alpha * ends.beta + beta == 1)
        return kiln_onnx_result(l, kiln_affine(g, kiln_apply(g, x, ends), alpha, beta));
    return kiln_onnx_result(
        l, kiln_apply(g, kiln_affine(g, x, alpha, beta), (kiln_activation){KILN_CLIP, 0, 1}));
}

static tensor hyperbolic_tangent(lowering *l)
{
    tensor y = plain(l);
    y.mish_gate_of = kiln_onnx_operand(l, 0).softplus_of;
    return y;
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static tensor softplus(lowering *l)
{
    kiln_graph *g = l->g;
    const kiln_value x = kiln_onnx_value(l, 0);
    const kiln_value below = kiln_affine(g, kiln_evaluate_function(g, KILN_ABSOLUTE, x), -1, 0);
    const kiln_value small =
        kiln_keep_wide(g, kiln_apply(g, below, (kiln_activation){KILN_EXPONENTIAL}));
    const kiln_value bend = kiln_evaluate_function(g, KILN_LOGARITHM, kiln_affine(g, small, 1, 1));
    const kiln_value above = kiln_apply(g, x, (kiln_activation){KILN_CLIP, 0, INFINITY});
    tensor y = kiln_onnx_result(l, kiln_binary(g, KILN_ADD, above, bend));
    y.softplus_of = kiln_onnx_operand(l, 0).value;
    return y;
}

static tensor softsign(lowering *l)
{
    kiln_graph *g = l->g;
    const kiln_value x = kiln_onnx_value(l, 0);
    const kiln_value divisor = kiln_affine(g, kiln_evaluate_function(g, KILN_ABSOLUTE, x), 1, 1);
    return kiln_onnx_result(l, kiln_binary(g, KILN_DIVIDE_BY, x, divisor));
}

static tensor reciprocal(lowering *l)
{
    const kiln_value x = kiln_onnx_value(l, 0);
    return kiln_onnx_result(l, kiln_binary(l->g, KILN_DIVIDE_BY, kiln_scalar(l->g, x, 1), x));
}

/* The upper bound wins if they cross. */
static tensor clip(lowering *l)
{
    kiln_graph *g = l->g;
    float low = kiln_onnx_float(l, "min", -INFINITY), high = kiln_onnx_float(l, "max", INFINITY);
    const bool has_low = kiln_onnx_operand(l, 1).type, has_high = kiln_onnx_operand(l, 2).type;
    if ((!has_low || kiln_onnx_is_number(l, 1, &low)) &&
        (!has_high || kiln_onnx_is_number(l, 2, &high)))
        return activated(l, KILN_CLIP, fminf(low, high), high);
    kiln_value x = kiln_onnx_value(l, 0);
    if (has_low) x = kiln_binary(g, KILN_LARGER, x, kiln_onnx_value(l, 1));
    if (has_high) x = kiln_binary(g, KILN_SMALLER, x, kiln_onnx_value(l, 2));
    return kiln_onnx_shaped(l, x, kiln_onnx_operand(l, 0).shape);
}

const kiln_onnx_op kiln_onnx_activations[] = {
    {"Abs", function, KILN_ONNX_FOLDS, 1, KILN_ABSOLUTE},
    {"Clip", clip, KILN_ONNX_FOLDS, 1},
    {"Elu", elu, KILN_ONNX_FOLDS, 1},
    {"Erf", function, KILN_ONNX_FOLDS, 1, KILN_ERF},
    {"Exp", plain, KILN_ONNX_FOLDS, 1, KILN_EXPONENTIAL},
    {"Gelu", gelu, KILN_ONNX_FOLDS, 1, KILN_GELU},
    {"HardSigmoid", hard_sigmoid, KILN_ONNX_FOLDS, 1},
    {"HardSwish", plain, KILN_ONNX_FOLDS, 1, KILN_HARD_SWISH},
    {"LeakyRelu", leaky_relu, KILN_ONNX_FOLDS, 1},
    {"Log", function, KILN_ONNX_FOLDS, 1, KILN_LOGARITHM},
    {"Mish", plain, KILN_ONNX_FOLDS, 1, KILN_MISH},
    {"Neg", negate, KILN_ONNX_FOLDS, 1},
    {"Reciprocal", reciprocal, KILN_ONNX_FOLDS, 1},
    {"Relu", plain, KILN_ONNX_FOLDS, 1, KILN_LEAKY},
    {"Selu", selu, KILN_ONNX_FOLDS, 1},
    {"Sigmoid", plain, KILN_ONNX_FOLDS, 1, KILN_LOGISTIC},
    {"Softplus", softplus, KILN_ONNX_FOLDS, 1},
    {"Softsign", softsign, KILN_ONNX_FOLDS, 1},
    {"Sqrt", function, KILN_ONNX_FOLDS, 1, KILN_SQUARE_ROOT},
    {"Swish", swish, KILN_ONNX_FOLDS, 1, KILN_SWISH},
    {"Tanh", hyperbolic_tangent, KILN_ONNX_FOLDS, 1, KILN_TANH},
    {nullptr},
};
