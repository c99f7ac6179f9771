/* What becomes of a convolution's sums while they are still in registers. */
#pragma once

#include "backend/cpu/kernels/vector.h"

enum { MOST_SUMS = 24 };

typedef struct kiln_epilogue {
    const float *bias; /* the whole layer's, padded */
    kiln_activation activation;
    float after_slope;
    bool leaks;     /* the activation is no more than a slope below zero: its alpha */
    bool continues; /* with a residual, or a slope after it */
    bool has_residual;
} kiln_epilogue;

static inline kiln_epilogue kiln_epilogue_of(const kiln_convolution *c, const float *bias)
{
    const kiln_activation f =
        c->activation.kind == KILN_LINEAR ? (kiln_activation){KILN_LEAKY, 1} : c->activation;
    return (kiln_epilogue){bias,
                           f,
                           c->after_slope,
                           f.kind == KILN_LEAKY,
                           c->has_residual || c->after_slope != 1,
                           c->has_residual};
}

/* Packed filters start with the bias, which takes this many floats. */
static inline size_t kiln_bias_floats(const kiln_convolution *c)
{
    return KILN_ROUND_UP((size_t)c->groups * c->count + LANES, 16);
}

static inline void kiln_pack_bias(const kiln_convolution *c, float *packed)
{
    if (c->bias) memcpy(packed, c->bias, (size_t)c->groups * c->count * sizeof(float));
}

/* Where a pixel's result goes, and what is added to it. */
typedef struct kiln_target {
    float *y;
    const float *residual; /* any address if there is none */
} kiln_target;

HOT kiln_target kiln_aim(const kiln_convolution *c, int n, int y, int x)
{
    const kiln_map *residual = c->has_residual ? &c->residual : &c->y;
    return (kiln_target){kiln_map_pixel(&c->y, n, y, x), kiln_map_pixel(residual, n, y, x)};
}

/* What to add to a target's pointers for the next pixel of its row. */
typedef struct kiln_target_step {
    int64_t y, residual;
} kiln_target_step;

HOT kiln_target_step kiln_step_across(const kiln_convolution *c)
{
    return (kiln_target_step){c->y.pixel, c->has_residual ? c->residual.pixel : 0};
}

HOT kiln_target kiln_step_on(kiln_target target, kiln_target_step step, int pixels)
{
    return (kiln_target){target.y + pixels * step.y, target.residual + pixels * step.residual};
}

#define kiln_activate_vectors VARIANT(kiln_activate_vectors)
void kiln_activate_vectors(const kiln_activation *f, vec *values, int count);

HOT vec leak(vec x, vec slope)
{
#ifdef __AVX512F__
    return _mm512_mask_mul_ps(x, _mm512_cmp_ps_mask(x, (vec){}, _CMP_LT_OQ), x, slope);
#elif defined(__AVX2__)
    return _mm256_blendv_ps(x, x * slope, x);
#else
    return choose(x < 0, x * slope, x);
#endif
}

/* Adds the bias from channel `first` on to `pixels` x `vectors` sums, and activates them. */
HOT void kiln_activate_sums(const kiln_epilogue *e, vec *sums, const int pixels, const int vectors,
                            int first)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        const vec bias = load(e->bias + first + (ptrdiff_t)v * LANES);
        UNROLLED_FOR (int m = 0; m < pixels; m++)
            sums[m * vectors + v] += bias;
    }
    if (e->leaks) {
        if (e->activation.alpha == 1) return;
        const vec slope = splat(e->activation.alpha);
        UNROLLED_FOR (int i = 0; i < pixels * vectors; i++)
            sums[i] = leak(sums[i], slope);
        return;
    }
    /* A copy, so that the sums themselves need no address. */
    vec values[MOST_SUMS];
    UNROLLED_FOR (int i = 0; i < pixels * vectors; i++)
        values[i] = sums[i];
    kiln_activate_vectors(&e->activation, values, pixels * vectors);
    UNROLLED_FOR (int i = 0; i < pixels * vectors; i++)
        sums[i] = values[i];
}

/* Adds the residual to one pixel's activated `values`, and stores `channels` from `first` on. */
HOT void kiln_store_pixel(const kiln_epilogue *e, const vec *values, const int vectors,
                          kiln_target target, int first, int channels)
{
    vec results[MOST_SUMS];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        results[v] = values[v];
    if (__builtin_expect(e->continues, false)) {
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            if (e->has_residual) results[v] += load(target.residual + first + (ptrdiff_t)v * LANES);
            results[v] = leak(results[v], splat(e->after_slope));
        }
    }
    float *y = target.y + first;
    UNROLLED_FOR (int v = 0; v < vectors - 1; v++, y += LANES)
        store(y, results[v]);
    store_some(y, results[vectors - 1], channels - (vectors - 1) * LANES);
}
