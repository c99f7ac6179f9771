/* References for the functions that need the maths library. nvcc picks its float functions for a
 * float kiln_real. */
#pragma once

#include "graph/ops/elementwise.h"

/* The share of a standard Gaussian that lies below x. */
KILN_INLINE kiln_real kiln_gaussian_below(kiln_real x)
{
    return erfc(-x * KILN_R(M_SQRT1_2)) / 2;
}

KILN_INLINE kiln_real kiln_function_value(kiln_function_kind kind, kiln_real x)
{
    switch (kind) {
    case KILN_LOGARITHM: return log(x);
    case KILN_SQUARE_ROOT: return sqrt(x);
    case KILN_ABSOLUTE: return fabs(x);
    case KILN_ERF: return erf(x);
    default: return x * kiln_gaussian_below(x);
    }
}

KILN_INLINE kiln_real kiln_function_slope(kiln_function_kind kind, kiln_real x)
{
    switch (kind) {
    case KILN_LOGARITHM: return 1 / x;
    case KILN_SQUARE_ROOT: return 1 / (2 * sqrt(x));
    case KILN_ABSOLUTE: return x > 0 ? 1 : x < 0 ? -1 : x;
    case KILN_ERF: return KILN_R(M_2_SQRTPI) * exp(-x * x);
    default:
        return kiln_gaussian_below(x) + x * exp(-x * x / 2) * KILN_R(M_2_SQRTPI * M_SQRT1_2 / 2);
    }
}

KILN_INLINE void kiln_reference_function(const kiln_call *call, int64_t item)
{
    const kiln_function_kind kind = call->attr.function;
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    const double x = kiln_operand(call, 0, &at);
    kiln_set_result(call, &at,
                    kiln_present(&call->in[1])
                        ? kiln_function_slope(kind, x) * kiln_operand(call, 1, &at)
                        : kiln_function_value(kind, x));
}

/* At a base of zero the derivatives take their limits, where the formulas give 0 times infinity. */
KILN_INLINE kiln_real kiln_power_of(kiln_power_part part, kiln_real base, kiln_real exponent)
{
    if (part == KILN_POWER_BY_BASE) return exponent == 0 ? 0 : exponent * pow(base, exponent - 1);
    if (part == KILN_POWER_BY_EXPONENT)
        return base == 0 && exponent >= 0 ? 0 : pow(base, exponent) * log(base);
    return pow(base, exponent);
}

KILN_INLINE void kiln_reference_power(const kiln_call *call, int64_t item)
{
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_set_result(
        call, &at,
        kiln_power_of(call->attr.power, kiln_operand(call, 0, &at), kiln_operand(call, 1, &at)));
}
