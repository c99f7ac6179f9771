/* Functions of one element. Those that opset 17 lacks are spelt out in the ways that runtimes, Kiln
 * among them, recognise. */
#include "formats/onnx/export/writer.h"

#include <math.h>

static const char *number(writer *w, double value)
{
    return kiln_onnx_store_scalar(w, w->type, value);
}

static const char *affine(writer *w, const char *x, double scale, double shift)
{
    if (scale != 1) x = EMIT(w, "Mul", x, number(w, scale));
    return shift != 0 ? EMIT(w, "Add", x, number(w, shift)) : x;
}

/* A bound that the type cannot reach is no bound. */
static const char *clip(writer *w, const char *x, double low, double high)
{
    const double largest = w->type == KILN_ONNX_TYPE(FLOAT16) ? KILN_LARGEST_F16 : INFINITY;
    const char *lower = low <= -largest ? "" : number(w, low);
    return EMIT(w, "Clip", x, lower, high >= largest ? "" : number(w, high));
}

static const char *leaky(writer *w, const char *x, float slope)
{
    const char *y = EMIT(w, slope != 0 ? "LeakyRelu" : "Relu", x);
    if (slope != 0) kiln_onnx_set_float(w, "alpha", slope);
    return y;
}

/* slope x, plus a share of x clipped, plus a shift */
static const char *kinked(writer *w, const char *x, double slope, const char *clipped, double share,
                          double shift)
{
    const char *middle = affine(w, clipped, share, shift);
    return EMIT(w, "Add", affine(w, x, slope, 0), middle);
}

static const char *stair(writer *w, const char *x)
{
    const char *pairs = EMIT(w, "Floor", affine(w, x, 0.5, 0));
    const char *rise = EMIT(w, "Sub", x, affine(w, pairs, 2, 1));
    return EMIT(w, "Add", pairs, leaky(w, rise, 0));
}

/* For the functions that are x times a gate. */
static const char *gate_of(writer *w, const char *x, kiln_activation_kind kind)
{
    if (kind == KILN_SWISH) return EMIT(w, "Sigmoid", x);
    if (kind == KILN_MISH) return EMIT(w, "Tanh", EMIT(w, "Softplus", x));
    if (kind == KILN_HARD_MISH) return clip(w, affine(w, x, 0.5, 1), 0, 1);
    const char *factor = affine(w, EMIT(w, "Mul", x, x), 0.0713548162726003, 1.5957691216057308);
    return EMIT(w, "Sigmoid", EMIT(w, "Mul", x, factor));
}

const char *kiln_onnx_write_activation(writer *w, const char *x, kiln_activation f)
{
    switch (f.kind) {
    case KILN_LINEAR: return x;
    case KILN_LEAKY: return leaky(w, x, f.alpha);
    case KILN_AFFINE: return affine(w, x, f.alpha, f.beta);
    case KILN_CLIP: return clip(w, x, f.alpha, f.beta);
    case KILN_LOGISTIC: return EMIT(w, "Sigmoid", x);
    case KILN_TANH: return EMIT(w, "Tanh", x);
    case KILN_EXPONENTIAL: return EMIT(w, "Exp", x);
    case KILN_HARD_SWISH: return EMIT(w, "HardSwish", x);
    case KILN_LOGGY: return EMIT(w, "Tanh", affine(w, x, 0.5, 0));
    case KILN_RAMP: return affine(w, leaky(w, x, 1.f / 11), 1.1, 0);
    case KILN_LHTAN: return kinked(w, x, 0.001, clip(w, x, 0, 1), 0.999, 0);
    case KILN_PLSE: return kinked(w, x, 0.01, clip(w, x, -4, 4), 0.115, 0.5);
    case KILN_STAIR: return stair(w, x);
    case KILN_SWISH:
    case KILN_MISH:
    case KILN_HARD_MISH:
    case KILN_GELU_TANH: return EMIT(w, "Mul", x, gate_of(w, x, f.kind));
    case KILN_ELU: {
        const char *y = EMIT(w, f.beta != 1 ? "Selu" : "Elu", x);
        kiln_onnx_set_float(w, "alpha", f.alpha);
        if (f.beta != 1) kiln_onnx_set_float(w, "gamma", f.beta);
        return y;
    }
    case KILN_ACTIVATION_KINDS: break;
    }
    kiln_graph_fail(w->g, KILN_INVALID, "%d is not an activation", f.kind);
    return "";
}

const char *kiln_onnx_write_function(writer *w, const char *x, kiln_function_kind kind)
{
    static const char *const ops[] = {[KILN_LOGARITHM] = "Log",
                                      [KILN_SQUARE_ROOT] = "Sqrt",
                                      [KILN_ABSOLUTE] = "Abs",
                                      [KILN_ERF] = "Erf"};
    if (kind != KILN_GELU) return EMIT(w, ops[kind], x);
    const char *gate = affine(w, EMIT(w, "Erf", affine(w, x, M_SQRT1_2, 0)), 0.5, 0.5);
    return EMIT(w, "Mul", x, gate);
}
