/* The widest vector of the instruction set that this folder is being built for. Include it first:
 * it makes the shared per-element maths single precision and free of calls, so that it vectorises.
 */
#pragma once

#include "backend/convolution.h"
#include "backend/cpu/cpu.h"

#if defined(__AVX512F__)
#include <immintrin.h>
enum { LANES = 16, REGISTERS = 32 };
#elif defined(__AVX2__)
#include <immintrin.h>
enum { LANES = 8, REGISTERS = 16 };
#elif defined(__aarch64__)
enum { LANES = 4, REGISTERS = 32 };
#else
enum { LANES = 4, REGISTERS = 16 };
#endif

#define JOIN_(a, b) a##_##b
#define JOIN(a, b) JOIN_(a, b)
/* Each build of this folder has its own copy of every external name. */
#define VARIANT(name) JOIN(name, KILN_VARIANT)

#define HOT static inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 24") for

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef struct __attribute__((packed, may_alias)) unaligned {
    vec value;
} unaligned;

/* Within 2 ulp. Clamping by comparison lets a NaN through. */
HOT float exp_inline(float x)
{
    x = x < -87 ? -87 : x;
    x = x > 88 ? 88 : x;
    const float shifted = x * 1.44269504f + 0x1.8p23f, n = shifted - 0x1.8p23f;
    const float r = x - n * 0.693359375f + n * 2.12194440e-4f;
    const float series =
        1 +
        r * (1 + r * (0.49999994f +
                      r * (0.16666521f + r * (0.04166839f + r * (0.00836871f + r * 0.00138146f)))));
    return series * kiln_float_of_bits((kiln_bits_of_float(shifted) + 127) << 23);
}

#define KILN_REAL float
#define KILN_EXP exp_inline
#define KILN_DIVIDE(a, b) ((a) / (b))
#include "math/activation.h"

HOT vec splat(float value)
{
    return value - (vec){};
}

/* May read past the end of an array, as every allocation allows. */
HOT vec load(const float *from)
{
    return ((const unaligned *)from)->value;
}

HOT void store(float *to, vec value)
{
    ((unaligned *)to)->value = value;
}

/* By halves, as a loop over the lanes would become a call to memcpy. */
HOT void store_few(float *to, vec value, int count)
{
    float lanes[LANES];
    store(lanes, value);
    const float *from = lanes;
    UNROLLED_FOR (int part = LANES / 2; part; part /= 2)
        if (count & part) {
            memcpy(to, from, part * sizeof(float));
            to += part, from += part;
        }
}

/* Stores only the first `count` lanes, if there are fewer than all. */
HOT void store_some(float *to, vec value, int64_t count)
{
    if (__builtin_expect(count >= LANES, 1)) {
        store(to, value);
        return;
    }
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), value);
#else
    store_few(to, value, (int)count);
#endif
}

typedef float quad __attribute__((vector_size(16)));

HOT void transpose_4x4(float *to, int64_t to_step, const float *from, int64_t from_step)
{
    quad in[4], pairs[4];
    UNROLLED_FOR (int i = 0; i < 4; i++)
        memcpy(&in[i], from + i * from_step, sizeof(quad));
    UNROLLED_FOR (int i = 0; i < 4; i += 2) {
        pairs[i] = __builtin_shufflevector(in[i], in[i + 1], 0, 4, 1, 5);
        pairs[i + 1] = __builtin_shufflevector(in[i], in[i + 1], 2, 6, 3, 7);
    }
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        const quad a = pairs[i / 2], b = pairs[i / 2 + 2];
        const quad out = i % 2 ? __builtin_shufflevector(a, b, 2, 3, 6, 7)
                               : __builtin_shufflevector(a, b, 0, 1, 4, 5);
        memcpy(to + i * to_step, &out, sizeof out);
    }
}

HOT vec choose(ivec mask, vec yes, vec no)
{
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* Applies a function of the shared maths to every lane. */
#define LANEWISE(name, function)                                                                   \
    HOT vec name(kiln_activation f, vec x)                                                         \
    {                                                                                              \
        float lanes[LANES];                                                                        \
        store(lanes, x);                                                                           \
        _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++) lanes[lane] =                 \
            function(f, lanes[lane]);                                                              \
        return load(lanes);                                                                        \
    }
LANEWISE(activate, kiln_activate)
LANEWISE(slope_of, kiln_activation_slope)

#define ACTIVATION_CASE(KIND, f, function, ...)                                                    \
    case KIND: function((kiln_activation){KIND, (f).alpha, (f).beta}, __VA_ARGS__); break;

/* Calls function(f, ...) with the kind as a constant, for the kinds that real networks use. */
#define WITH_ACTIVATION(f, function, ...)                                                          \
    switch ((f).kind) {                                                                            \
        ACTIVATION_CASE(KILN_LINEAR, f, function, __VA_ARGS__)                                     \
        ACTIVATION_CASE(KILN_LEAKY, f, function, __VA_ARGS__)                                      \
        ACTIVATION_CASE(KILN_CLIP, f, function, __VA_ARGS__)                                       \
        ACTIVATION_CASE(KILN_LOGISTIC, f, function, __VA_ARGS__)                                   \
        ACTIVATION_CASE(KILN_SWISH, f, function, __VA_ARGS__)                                      \
        ACTIVATION_CASE(KILN_MISH, f, function, __VA_ARGS__)                                       \
        ACTIVATION_CASE(KILN_HARD_SWISH, f, function, __VA_ARGS__)                                 \
    default: function(f, __VA_ARGS__);                                                             \
    }

/* Whether every operand that is there holds float32. */
static inline bool all_f32(const kiln_call *call)
{
    for (int i = 0; i < KILN_MAX_INPUTS; i++)
        if (call->in[i].dtype != KILN_F32) return false;
    return call->out[0].dtype == KILN_F32;
}

/* Pixel number `pixel` of a map, counted through the whole batch. */
HOT float *pixel_of(const kiln_view *map, int64_t pixel)
{
    return (float *)map->data + pixel * map->strides[3];
}

HOT float *kiln_map_pixel(const kiln_map *map, int n, int y, int x)
{
    return (float *)map->data + (n * map->image + y * map->row + x * map->pixel);
}

/* The floats that hold `channels`, in whole vectors. */
HOT int padded(int64_t channels)
{
    return (int)KILN_ROUND_UP(channels, LANES);
}
