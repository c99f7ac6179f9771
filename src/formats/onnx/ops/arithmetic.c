/* Ops that combine tensors element by element. */
#include "formats/onnx/lowering.h"

#include <math.h>

/* The op as scale * x + shift, if one operand is a number and x is the other; else KILN_NONE. */
static kiln_value with_number(lowering *l, kiln_binary_kind kind, int place)
{
    const tensor x = kiln_onnx_operand(l, 1 - place);
    float number;
    if (!x.value || !kiln_onnx_is_number(l, place, &number) ||
        kiln_onnx_operand(l, place).shape.rank > x.shape.rank)
        return KILN_NONE;
    kiln_activation f = {KILN_AFFINE, 1, 0};
    if (kind == KILN_ADD)
        f.beta = number;
    else if (kind == KILN_SUBTRACT)
        f = place ? (kiln_activation){KILN_AFFINE, 1, -number}
                  : (kiln_activation){KILN_AFFINE, -1, number};
    else if (kind == KILN_MULTIPLY)
        f.alpha = number;
    else if (kind == KILN_DIVIDE_BY && place && isnormal(1 / number))
        f.alpha = 1 / number;
    else
        return KILN_NONE;
    return kiln_onnx_activate(l->g, x.value, f);
}

static tensor binary(lowering *l)
{
    const kiln_binary_kind kind = l->step->op->variant;
    const tensor operands[] = {kiln_onnx_operand(l, 0), kiln_onnx_operand(l, 1)};
    kiln_value y = KILN_NONE;
    for (int i = 0; i < 2 && !y; i++) {
        y = with_number(l, kind, i);
        if (!y && kind == KILN_MULTIPLY) y = kiln_onnx_gated(l->g, &operands[i], &operands[1 - i]);
    }
    if (y) return kiln_onnx_result(l, y);
    const kiln_value a = kiln_onnx_value(l, 0), b = kiln_onnx_value(l, 1);
    return kiln_onnx_result(l, kiln_binary(l->g, kind, a, b));
}

static kiln_value combine_all(lowering *l)
{
    kiln_value y = kiln_onnx_value(l, 0);
    for (int i = 1; i < l->operands; i++)
        y = kiln_binary(l->g, l->step->op->variant, y, kiln_onnx_value(l, i));
    return y;
}

static tensor variadic(lowering *l)
{
    return kiln_onnx_result(l, combine_all(l));
}

static tensor mean(lowering *l)
{
    return kiln_onnx_result(l, kiln_affine(l->g, combine_all(l), 1 / (float)l->operands, 0));
}

static tensor power(lowering *l)
{
    kiln_graph *g = l->g;
    const kiln_value x = kiln_onnx_value(l, 0);
    float exponent;
    if (!kiln_onnx_is_number(l, 1, &exponent) || (exponent != 2 && exponent != 3))
        return kiln_onnx_result(l, kiln_power(g, x, kiln_onnx_value(l, 1)));
    const kiln_value square = kiln_binary(g, KILN_MULTIPLY, x, x);
    const kiln_value y = exponent == 2 ? square : kiln_binary(g, KILN_MULTIPLY, square, x);
    return kiln_onnx_result(l, kiln_with_rank(g, y, kiln_onnx_operand(l, 1).shape.rank));
}

const kiln_onnx_op kiln_onnx_arithmetic[] = {
    {"Add", binary, KILN_ONNX_FOLDS, 2, KILN_ADD},
    {"Div", binary, KILN_ONNX_FOLDS, 2, KILN_DIVIDE_BY},
    {"Max", variadic, KILN_ONNX_FOLDS, 1, KILN_LARGER},
    {"Mean", mean, KILN_ONNX_FOLDS, 1, KILN_ADD},
    {"Min", variadic, KILN_ONNX_FOLDS, 1, KILN_SMALLER},
    {"Mul", binary, KILN_ONNX_FOLDS, 2, KILN_MULTIPLY},
    {"Pow", power, KILN_ONNX_FOLDS, 2},
    {"PRelu", binary, KILN_ONNX_FOLDS, 2, KILN_PRELU},
    {"Sub", binary, KILN_ONNX_FOLDS, 2, KILN_SUBTRACT},
    {"Sum", variadic, KILN_ONNX_FOLDS, 1, KILN_ADD},
    {nullptr},
};
