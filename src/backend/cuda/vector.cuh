/* Eight channels at a time, as floats in registers. */
#pragma once

#include "backend/cuda/launch.cuh"

/* Whether the view is absent, or a map that can be read and written eight channels at a time. */
static inline bool in_groups(const kiln_view *view)
{
    if (!kiln_present(view)) return true;
    const size_t size = kiln_dtype_size(view->dtype);
    return view->shape.rank == 4 && view->strides[3] % 8 == 0 &&
           (uintptr_t)view->data % (8 * size) == 0 &&
           (view->dtype == KILN_F32 || view->dtype == KILN_U8 || is_16_bit(view->dtype));
}

static inline bool in_groups_of(const kiln_view *view, kiln_dtype dtype)
{
    return !kiln_present(view) || (view->dtype == dtype && in_groups(view));
}

/* As loaded, so that several loads can be under way before the first is used. */
template <class T> struct alignas(16) group {
    uint32_t words[2 * sizeof(T)];
};

template <class T> DEVICE group<T> fetch(const T *from)
{
    return *(const group<T> *)from;
}

template <class T> DEVICE void unpack(const group<T> &g, float *v)
{
    UNROLLED_FOR (int i = 0; i < 8; i++)
        v[i] = (float)((const T *)g.words)[i];
}

/* Padding may hold anything, and must not pass for an overflow. */
DEVICE void clear_padding(float *v, int channels_left)
{
    if (!RARELY(channels_left < 8)) return;
    UNROLLED_FOR (int i = 1; i < 8; i++)
        v[i] = i < channels_left ? v[i] : 0;
}

template <class T> DEVICE uint32_t pack_pair(float low, float high)
{
    if constexpr (std::is_same_v<T, half>) {
        const half2 pair = __floats2half2_rn(low, high);
        return *(const uint32_t *)&pair;
    } else {
        const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
        return *(const uint32_t *)&pair;
    }
}

/* nvcc splits some plain 16-byte stores into four. */
DEVICE void store_words(void *to, uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(a), "r"(b), "r"(c),
                 "r"(d));
}

/* `peak` gathers the largest magnitude that was stored as f16. */
template <class T> DEVICE void put(T *to, const float *v, float *peak)
{
    if constexpr (sizeof(T) == 4) {
        UNROLLED_FOR (int i = 0; i < 8; i += 4)
            store_words(to + i, __float_as_uint(v[i]), __float_as_uint(v[i + 1]),
                        __float_as_uint(v[i + 2]), __float_as_uint(v[i + 3]));
    } else {
        store_words(to, pack_pair<T>(v[0], v[1]), pack_pair<T>(v[2], v[3]),
                    pack_pair<T>(v[4], v[5]), pack_pair<T>(v[6], v[7]));
    }
    if constexpr (std::is_same_v<T, half>) {
        UNROLLED_FOR (int i = 0; i < 8; i++)
            *peak = fmaxf(*peak, fabsf(v[i]));
    }
}

/* From here on a value rounds to infinity. */
DEVICE void report_overflow(float peak, uint32_t *flag)
{
    if (peak >= KILN_LARGEST_F16 + 16) *flag = 1;
}

/* The activations that real networks use, which fast kernels unroll. */
static inline bool is_common(kiln_activation f)
{
    return f.kind == KILN_LINEAR || f.kind == KILN_LEAKY || f.kind == KILN_CLIP ||
           f.kind == KILN_LOGISTIC || f.kind == KILN_SWISH || f.kind == KILN_MISH ||
           f.kind == KILN_HARD_SWISH;
}

#define COMMON_CASE(KIND, f, count, statement)                                                     \
    if (__builtin_expect((f).kind == KIND, KIND == KILN_LEAKY)) {                                  \
        const kiln_activation known = {KIND, (f).alpha, (f).beta};                                 \
        UNROLLED_FOR (int i = 0; i < (count); i++)                                                 \
            statement;                                                                             \
    } else
#define FOR_COMMON(f, count, statement)                                                            \
    COMMON_CASE(KILN_LEAKY, f, count, statement)                                                   \
    COMMON_CASE(KILN_MISH, f, count, statement)                                                    \
    COMMON_CASE(KILN_SWISH, f, count, statement)                                                   \
    COMMON_CASE(KILN_HARD_SWISH, f, count, statement)                                              \
    COMMON_CASE(KILN_LOGISTIC, f, count, statement) COMMON_CASE(KILN_CLIP, f, count, statement)    \
    {                                                                                              \
    }

template <int N> DEVICE void activate(kiln_activation f, float *v)
{
    FOR_COMMON(f, N, v[i] = kiln_activate(known, v[i]))
}

/* Multiplies `dy` by the activation's slope at `z`. */
template <int N> DEVICE void back_through(kiln_activation f, const float *z, float *dy)
{
    FOR_COMMON(f, N, dy[i] *= kiln_activation_slope(known, z[i]))
}

/* Hands out a map's groups to threads, channels first. */
typedef struct grouping {
    divisor groups, width, height;
    uint32_t count;
    int channels;
} grouping;

typedef struct spot {
    int n, c, y, x;
} spot;

static inline grouping grouping_of(int64_t batch, int64_t channels, int64_t height, int64_t width)
{
    const int64_t groups = KILN_CEIL_DIV(channels, 8);
    return {divisor_of(groups), divisor_of(width), divisor_of(height),
            (uint32_t)(batch * groups * height * width), (int)channels};
}

static inline grouping grouping_of(const kiln_view *map)
{
    return grouping_of(map->shape.dims[0], map->shape.dims[1], map->shape.dims[2],
                       map->shape.dims[3]);
}

DEVICE spot spot_of(const grouping &g, uint32_t number)
{
    spot s;
    s.c = 8 * peel(&number, g.groups);
    s.x = peel(&number, g.width);
    s.y = peel(&number, g.height);
    s.n = (int)number;
    return s;
}

template <class T> DEVICE T *address(const kiln_map &map, int n, int y, int x, int c)
{
    return (T *)map.data + (n * map.image + y * map.row + x * map.pixel + c);
}

DEVICE bool inside(const kiln_map &map, int y, int x)
{
    return (unsigned)y < (unsigned)map.height && (unsigned)x < (unsigned)map.width;
}
