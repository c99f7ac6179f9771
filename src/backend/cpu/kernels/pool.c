/* Pooling and its gradient. A task is one row of the result. */
#include "backend/cpu/kernels/vector.h"

enum { TOGETHER = 4 };

typedef uint8_t bvec __attribute__((vector_size(LANES)));

/* For AVX2, GCC would convert a lane at a time. */
HOT bvec to_bytes(ivec places)
{
#if defined(__AVX2__) && !defined(__AVX512F__)
    const __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)places),
                                            _mm256_extracti128_si256((__m256i)places, 1));
    return (bvec)_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
#else
    return __builtin_convertvector(places, bvec);
#endif
}

HOT ivec from_bytes(bvec places)
{
#if defined(__AVX2__) && !defined(__AVX512F__)
    return (ivec)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)places));
#else
    return __builtin_convertvector(places, ivec);
#endif
}

/* The taps of a window that lie inside the map, along one axis. */
typedef struct reach {
    int first, end;
    int64_t origin; /* the position of tap 0 */
} reach;

HOT reach reach_of(const kiln_window *w, int axis, int64_t place, int64_t length)
{
    const int64_t origin = kiln_tap(w, axis, place, 0);
    return (reach){(int)KILN_MAX(0, -origin), (int)KILN_MIN(w->size[axis], length - origin),
                   origin};
}

HOT float share_of(kiln_reduction kind, reach rows, reach columns)
{
    const int cells = KILN_MAX(rows.end - rows.first, 1) * KILN_MAX(columns.end - columns.first, 1);
    return kind == KILN_MEAN ? 1.f / (float)cells : 1;
}

/* One window, whose tap 0 would lie at `corner`, for `vectors` of channels. Each maximum
 * waits for the one before, so several vectors at once take no longer than one. */
HOT void pool_window(const kiln_call *call, const bool maximum, const bool remembers,
                     const int vectors, int64_t corner, reach rows, reach columns, float *out,
                     uint8_t *places, int64_t channels)
{
    const kiln_view *x = call->in;
    const int width = call->attr.pool.window.size[1];
    vec results[TOGETHER];
    ivec place[TOGETHER];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        results[v] = splat(maximum ? -INFINITY : 0), place[v] = (ivec){};
    for (int r = rows.first; r < rows.end; r++)
        for (int s = columns.first; s < columns.end; s++) {
            const float *from =
                (const float *)x->data + (corner + r * x->strides[2] + s * x->strides[3]);
            UNROLLED_FOR (int v = 0; v < vectors; v++, from += LANES) {
                const vec value = load(from);
                const ivec beats =
                    (value > results[v]) | (value != value); // NOLINT(misc-redundant-expression)
                results[v] = maximum ? choose(beats, value, results[v]) : results[v] + value;
                if (remembers) place[v] = (beats & (r * width + s)) | (~beats & place[v]);
            }
        }
    const float share = maximum ? 1 : share_of(call->attr.pool.kind, rows, columns);
    UNROLLED_FOR (int k = 0; k < vectors * LANES; k += LANES) {
        store_some(out + k, results[k / LANES] * share, channels - k);
        if (!remembers) continue;
        const bvec bytes = to_bytes(place[k / LANES]);
        if (k + LANES <= channels)
            memcpy(places + k, &bytes, LANES);
        else
            memcpy(places + k, &bytes, channels - k);
    }
}

HOT void pool_row(const kiln_call *call, const bool maximum, const bool remembers, int64_t n,
                  int64_t i)
{
    const kiln_view x = call->in[0], y = call->out[0], places = call->out[1];
    const kiln_window w = call->attr.pool.window;
    const int64_t channels = y.shape.dims[1], many = (int64_t)TOGETHER * LANES;
    const reach rows = reach_of(&w, 0, i, x.shape.dims[2]);
    for (int64_t j = 0; j < y.shape.dims[3]; j++) {
        const reach columns = reach_of(&w, 1, j, x.shape.dims[3]);
        const int64_t corner = kiln_offset4(&x, n, 0, rows.origin, columns.origin);
        float *out = (float *)y.data + kiln_offset4(&y, n, 0, i, j);
        for (int64_t k = 0; k < channels; k += k + many <= channels ? many : LANES) {
            uint8_t *to =
                remembers ? (uint8_t *)places.data + kiln_offset4(&places, n, k, i, j) : nullptr;
            if (k + many <= channels)
                pool_window(call, maximum, remembers, TOGETHER, corner + k, rows, columns, out + k,
                            to, many);
            else
                pool_window(call, maximum, remembers, 1, corner + k, rows, columns, out + k, to,
                            channels - k);
        }
    }
}

static void pool_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const int64_t n = index / call->out[0].shape.dims[2], i = index % call->out[0].shape.dims[2];
    if (kiln_present(&call->out[1]))
        pool_row(call, true, true, n, i);
    else if (call->attr.pool.kind == KILN_MAXIMUM)
        pool_row(call, true, false, n, i);
    else
        pool_row(call, false, false, n, i);
}

/* One row of dx, from every window that covers it. */
static void gradient_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const kiln_view dy = call->in[0], places = call->in[1], dx = call->out[0];
    const kiln_window w = call->attr.pool.window;
    const kiln_reduction kind = call->attr.pool.kind;
    const int64_t n = index / dx.shape.dims[2], row = index % dx.shape.dims[2],
                  channels = dx.shape.dims[1];
    float *out = (float *)dx.data + kiln_offset4(&dx, n, 0, row, 0);
    const int64_t joined = dx.strides[3] == channels ? dx.shape.dims[3] : 1;
    for (int64_t x = 0; x < dx.shape.dims[3]; x += joined)
        memset(out + x * dx.strides[3], 0, joined * channels * sizeof(float));
    for (int r = 0; r < w.size[0]; r++) {
        const int64_t i = kiln_place(&w, 0, row, r);
        for (int64_t j = 0; i >= 0 && i < dy.shape.dims[2] && j < dy.shape.dims[3]; j++) {
            const reach columns = reach_of(&w, 1, j, dx.shape.dims[3]);
            const float share = share_of(kind, reach_of(&w, 0, i, dx.shape.dims[2]), columns);
            for (int64_t k = 0; k < channels; k += LANES) {
                const vec value =
                    share * load((const float *)dy.data + kiln_offset4(&dy, n, k, i, j));
                bvec bytes = {};
                if (kind == KILN_MAXIMUM)
                    memcpy(&bytes, (const uint8_t *)places.data + kiln_offset4(&places, n, k, i, j),
                           LANES);
                const ivec place = from_bytes(bytes);
                for (int s = columns.first; s < columns.end; s++) {
                    float *to = out + (columns.origin + s) * dx.strides[3] + k;
                    const vec part = kind == KILN_MAXIMUM
                                         ? choose(place == r * w.size[1] + s, value, (vec){})
                                         : value;
                    store_some(to, load(to) + part, channels - k);
                }
            }
        }
    }
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    const kiln_window *w = &call->attr.pool.window;
    const kiln_view *places = call->op == KILN_OP_POOL ? &call->out[1] : &call->in[1];
    if (call->in[0].dtype == KILN_F32 && call->out[0].dtype == KILN_F32 && w->dilation[0] == 1 &&
        w->dilation[1] == 1 && (!kiln_present(places) || places->dtype == KILN_U8))
        kiln_offer(offers, (kiln_tactic){});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const kiln_call *call = &launch->call;
    kiln_cpu_parallel(cpu, call->op == KILN_OP_POOL ? pool_task : gradient_task, call,
                      call->out[0].shape.dims[0] * call->out[0].shape.dims[2]);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_pool) = {"vector", KILN_OP_BIT(POOL) | KILN_OP_BIT(POOL_GRAD), offer,
                                        nullptr, run};
