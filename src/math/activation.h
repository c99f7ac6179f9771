/* Functions of one element, and their derivatives.
 * An includer may first choose the type (KILN_REAL) and its exponential, division and so on. */
#pragma once

#include "math/settings.h"

#include <math.h>

#ifndef KILN_REAL
#define KILN_REAL double
#define KILN_EXP exp
#define KILN_DIVIDE(a, b) ((a) / (b))
#endif

typedef KILN_REAL kiln_real;
#define KILN_R(constant) ((kiln_real)(constant))
#define KILN_SQRT(x) (sizeof(kiln_real) == 4 ? sqrtf((float)(x)) : (kiln_real)sqrt((double)(x)))
#define KILN_FLOOR(x) (sizeof(kiln_real) == 4 ? floorf((float)(x)) : (kiln_real)floor((double)(x)))
#define KILN_HOT KILN_INLINE __attribute__((always_inline))

KILN_HOT kiln_real kiln_logistic(kiln_real x)
{
    return KILN_DIVIDE(KILN_R(1), 1 + KILN_EXP(-x));
}

KILN_HOT kiln_real kiln_tanh(kiln_real x)
{
    return 2 * kiln_logistic(2 * x) - 1;
}

/* tanh(log(1 + e)) for e = exp(x), with one division and no logarithm. */
KILN_HOT kiln_real kiln_mish_gate(kiln_real e)
{
    const kiln_real n = e * (e + 2);
    return KILN_DIVIDE(n, n + 2);
}

KILN_HOT kiln_real kiln_mish_exp(kiln_real x)
{
    return KILN_EXP(x > 20 ? 20 : x);
}

KILN_HOT kiln_real kiln_gelu_gate(kiln_real x)
{
    return kiln_logistic(x * (KILN_R(1.5957691216057308) + KILN_R(0.0713548162726003) * x * x));
}

/* A NaN stays a NaN in every function, so that a fault cannot pass for a result. */
KILN_HOT kiln_real kiln_activate(kiln_activation f, kiln_real x)
{
    const kiln_real a = f.alpha, b = f.beta;
    switch (f.kind) {
    case KILN_LINEAR: return x;
    case KILN_LEAKY: return x > 0 ? x : a * x;
    case KILN_AFFINE: return a * x + b;
    case KILN_CLIP: return x < a ? a : x > b ? b : x;
    case KILN_LOGISTIC: return kiln_logistic(x);
    case KILN_SWISH: return x * kiln_logistic(x);
    case KILN_MISH: return x * kiln_mish_gate(kiln_mish_exp(x));
    case KILN_HARD_MISH: return x < -2 ? 0 : x > 0 ? x : x * x / 2 + x;
    case KILN_HARD_SWISH: return x < -3 ? 0 : x > 3 ? x : x * (x * KILN_R(1. / 6) + KILN_R(0.5));
    case KILN_TANH: return kiln_tanh(x);
    case KILN_LOGGY: return 2 * kiln_logistic(x) - 1;
    case KILN_RAMP: return (x > 0 ? x : 0) + KILN_R(0.1) * x;
    case KILN_ELU: return b * (x >= 0 ? x : a * (KILN_EXP(x) - 1));
    case KILN_GELU_TANH: return x * kiln_gelu_gate(x);
    case KILN_LHTAN: return x < 0 ? KILN_R(0.001) * x : x > 1 ? KILN_R(0.001) * (x - 1) + 1 : x;
    case KILN_PLSE:
        return x < -4  ? KILN_R(0.01) * (x + 4)
               : x > 4 ? KILN_R(0.01) * (x - 4) + 1
                       : x / 8 + KILN_R(0.5);
    case KILN_STAIR: {
        const kiln_real pairs = KILN_FLOOR(x / 2), rest = x - 2 * pairs;
        return pairs + (rest < 1 ? 0 : rest - 1);
    }
    default: return KILN_EXP(x);
    }
}

KILN_HOT kiln_real kiln_activation_slope(kiln_activation f, kiln_real x)
{
    const kiln_real a = f.alpha, b = f.beta;
    switch (f.kind) {
    case KILN_LINEAR: return 1;
    case KILN_LEAKY: return x > 0 ? 1 : a;
    case KILN_AFFINE: return a;
    case KILN_CLIP: return x > a && x < b ? 1 : 0;
    case KILN_LOGISTIC:
    case KILN_LOGGY: {
        const kiln_real s = kiln_logistic(x);
        return (f.kind == KILN_LOGGY ? 2 : 1) * s * (1 - s);
    }
    case KILN_SWISH: {
        const kiln_real s = kiln_logistic(x);
        return s * (1 + x * (1 - s));
    }
    case KILN_MISH: {
        const kiln_real e = kiln_mish_exp(x), gate = kiln_mish_gate(e);
        return gate + x * (1 - gate * gate) * KILN_DIVIDE(e, 1 + e);
    }
    case KILN_HARD_MISH: return x > 0 ? 1 : x > -2 ? x + 1 : 0;
    case KILN_HARD_SWISH: return x < -3 ? 0 : x > 3 ? 1 : x * KILN_R(1. / 3) + KILN_R(0.5);
    case KILN_TANH: return 1 - kiln_tanh(x) * kiln_tanh(x);
    case KILN_RAMP: return x > 0 ? KILN_R(1.1) : KILN_R(0.1);
    case KILN_ELU: return b * (x >= 0 ? 1 : a * KILN_EXP(x));
    case KILN_GELU_TANH: {
        const kiln_real s = kiln_gelu_gate(x);
        return s +
               x * s * (1 - s) * (KILN_R(1.5957691216057308) + KILN_R(0.2140644488178009) * x * x);
    }
    case KILN_LHTAN: return x > 0 && x < 1 ? 1 : KILN_R(0.001);
    case KILN_PLSE: return x < -4 || x > 4 ? KILN_R(0.01) : KILN_R(0.125);
    case KILN_STAIR: return x - 2 * KILN_FLOOR(x / 2) < 1 ? 0 : 1;
    default: return KILN_EXP(x);
    }
}
