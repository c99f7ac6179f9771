/* Single-precision functions without calls or branches, so that loops over them vectorise. */
#pragma once

#include "backend/cpu/kernels/vector.h"

/* Unlike exp_inline(), this overflows to infinity and underflows to zero. */
HOT float exp_unclamped(float x)
{
    const float result = exp_inline(x > 80 ? x - 8 : x) * (x > 80 ? 2980.958f : 1);
    return x < -87 ? 0 : result;
}

/* For finite x > 0: x = 2^e m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)). */
HOT float log_of_positive(float x)
{
    const uint32_t bits = kiln_bits_of_float(x);
    const int32_t e = (int32_t)(bits - kiln_bits_of_float((float)M_SQRT1_2)) >> 23;
    const float m = kiln_float_of_bits(bits - ((uint32_t)e << 23));
    const float s = (m - 1) / (m + 1), q = s * s;
    return (float)e * (float)M_LN2 +
           s * (2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7 + q * (2.f / 9)))));
}

HOT float log_inline(float x)
{
    const float finite = log_of_positive(x);
    return x > 0 ? (x < INFINITY ? finite : x) : x == 0 ? -INFINITY : NAN;
}

/* The standard Gaussian's share below x, within 2e-7, by Abramowitz and Stegun's 7.1.26. */
HOT float gaussian_below_inline(float x)
{
    const float t = 1 / (1 + 0.3275911f * (float)M_SQRT1_2 * fabsf(x));
    const float series =
        t * (0.254829592f +
             t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
    const float tail = series * exp_unclamped(-x * x / 2) / 2;
    return x < 0 ? tail : 1 - tail;
}

/* sin(2 pi turns) for turns from -0.25 to 1, by Taylor's series on a quarter turn each way. */
HOT float sine_of_turns(float turns)
{
    const float folded = turns < 0.25f ? turns : turns < 0.75f ? 0.5f - turns : turns - 1;
    const float x = folded * (float)(2 * M_PI), q = -x * x;
    return x + x * q *
                   (1.f / 6 +
                    q * (1.f / 120 + q * (1.f / 5040 + q * (1.f / 362880 + q * (1.f / 39916800)))));
}
