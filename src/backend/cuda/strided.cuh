/* Tensors of any rank, strides and narrow type, one or four elements at a time, as floats. */
#pragma once

/* A tensor library's exp() should be as exact as the C library's. */
#define KILN_EXP expf
#define KILN_DIVIDE(a, b) ((a) / (b))
#include "backend/cuda/vector.cuh"

extern "C" {
#include "backend/walk.h"
}

/* More than the kernels for maps ask, as those know their layout. */
static const kiln_tactic STRIDED_TACTIC = {NULL, {}, 0, 0, 1};

static inline bool holds_floats(const kiln_view *view)
{
    return !kiln_present(view) || view->dtype == KILN_F32 || is_16_bit(view->dtype);
}

static inline bool all_hold_floats(const kiln_call *call)
{
    for (const kiln_view &view : call->in)
        if (!holds_floats(&view)) return false;
    return holds_floats(call->out);
}

typedef struct walk {
    int rank;
    uint32_t count;
    divisor dims[KILN_MAX_RANK];
    int64_t steps[KILN_MAX_RANK][KILN_MOST_WALKED];
} walk;

/* The axes from `first` on. */
static inline walk walk_of(const kiln_walk &w, int first = 0)
{
    walk out = {KILN_MAX(w.rank - first, 0), 1};
    for (int axis = 0; axis < out.rank; axis++) {
        out.dims[axis] = divisor_of(w.dims[first + axis]);
        out.count *= (uint32_t)w.dims[first + axis];
        memcpy(out.steps[axis], w.steps[first + axis], sizeof out.steps[axis]);
    }
    return out;
}

struct offsets {
    int64_t of[KILN_MOST_WALKED];
};

DEVICE offsets offsets_at(const walk &w, uint32_t place, offsets sum = {})
{
    int axis = 0;
    for (; axis + 1 < w.rank; axis++) {
        const int index = peel(&place, w.dims[axis]);
        UNROLLED_FOR (int v = 0; v < KILN_MOST_WALKED; v++)
            sum.of[v] += index * w.steps[axis][v];
    }
    UNROLLED_FOR (int v = 0; v < KILN_MOST_WALKED; v++)
        sum.of[v] += place * w.steps[axis][v];
    return sum;
}

typedef struct tensor {
    void *data; /* NULL if absent */
    kiln_dtype dtype;
    bool repeats; /* along the first axis of its walk */
} tensor;

static inline tensor tensor_of(const kiln_view &view, const kiln_walk &w, int number)
{
    return {kiln_present(&view) ? view.data : NULL, view.dtype, w.steps[0][number] == 0};
}

/* Whether view `number` can be taken in aligned fours along the first axis of `along`. */
static inline bool in_fours(const kiln_view &view, int number, const kiln_walk &along,
                            const kiln_walk &across = {})
{
    if (along.dims[0] % 4) return false;
    if (along.steps[0][number] == 0) return true;
    int64_t bits = (int64_t)((uintptr_t)view.data / kiln_dtype_size(view.dtype));
    for (int axis = 0; axis < KILN_MAX_RANK; axis++)
        bits |= (axis ? along.steps[axis][number] : 0) | across.steps[axis][number];
    return along.steps[0][number] == 1 && bits % 4 == 0;
}

/* As loaded, so that several loads can be under way before the first is used. */
DEVICE uint4 fetch_elements(const tensor &t, int64_t offset, int width)
{
    uint4 raw = {};
    if (width == 1 || t.repeats) {
        if (t.dtype == KILN_F32)
            raw.x = ((const uint32_t *)t.data)[offset];
        else
            raw.x = ((const uint16_t *)t.data)[offset];
    } else if (t.dtype == KILN_F32) {
        raw = *(const uint4 *)((const uint32_t *)t.data + offset);
    } else {
        const uint2 pairs = *(const uint2 *)((const uint16_t *)t.data + offset);
        raw.x = pairs.x, raw.y = pairs.y;
    }
    return raw;
}

template <int Width> DEVICE void as_floats(const tensor &t, uint4 raw, float *v)
{
    const uint32_t words[] = {raw.x, raw.y, raw.z, raw.w};
    if (t.dtype == KILN_F32) {
        UNROLLED_FOR (int i = 0; i < Width; i++)
            v[i] = __uint_as_float(words[i]);
    } else {
        UNROLLED_FOR (int i = 0; i < Width; i++) {
            const uint32_t bits = words[i / 2] >> i % 2 * 16;
            v[i] = t.dtype == KILN_F16 ? __half2float(__ushort_as_half((uint16_t)bits))
                                       : __uint_as_float(bits << 16);
        }
    }
    UNROLLED_FOR (int i = 1; i < Width; i++)
        v[i] = t.repeats ? v[0] : v[i];
}

template <int Width> DEVICE void load_floats(const tensor &t, int64_t offset, float *v)
{
    as_floats<Width>(t, fetch_elements(t, offset, Width), v);
}

DEVICE float load_float(const tensor &t, int64_t offset)
{
    float value;
    load_floats<1>(t, offset, &value);
    return value;
}

template <int Width, class T> DEVICE void store_narrow(T *to, const float *v)
{
    if constexpr (Width == 1)
        *to = T(v[0]);
    else
        *(uint2 *)to = {pack_pair<T>(v[0], v[1]), pack_pair<T>(v[2], v[3])};
}

template <int Width>
DEVICE void store_floats(const tensor &t, int64_t offset, const float *v, uint32_t *overflow)
{
    if (t.dtype == KILN_BF16) {
        store_narrow<Width>((bfloat *)t.data + offset, v);
    } else if (t.dtype == KILN_F16) {
        store_narrow<Width>((half *)t.data + offset, v);
        UNROLLED_FOR (int i = 0; i < Width; i++)
            report_overflow(fabsf(v[i]), overflow);
    } else if constexpr (Width == 1) {
        ((float *)t.data)[offset] = v[0];
    } else {
        store_words((float *)t.data + offset, __float_as_uint(v[0]), __float_as_uint(v[1]),
                    __float_as_uint(v[2]), __float_as_uint(v[3]));
    }
}

/* movement.cu. `from` broadcasts and is converted; if it is absent, `to` gets zeros. */
kiln_status kiln_gpu_copy(void *gpu, const kiln_launch *launch, const kiln_view &to,
                          const kiln_view &from, kiln_error *err);

/* arithmetic.cu. Runs an op that treats each element alone, or a COPY. */
kiln_status kiln_gpu_apply(void *gpu, const kiln_launch *launch, const kiln_call &call,
                           kiln_error *err);
