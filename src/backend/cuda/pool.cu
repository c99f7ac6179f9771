/* Pooling and its gradient, a thread for eight channels of a pixel of the result. */
#include "backend/cuda/vector.cuh"

typedef struct pooling {
    kiln_map x, y, places; /* x is the larger map, also in the gradient */
    grouping grid;
    kiln_window window;
    divisor stride[2];
    kiln_reduction kind;
    uint32_t *overflow;
} pooling;

DEVICE float share_of(const pooling &job, int top, int left)
{
    if (job.kind != KILN_MEAN) return 1;
    const int rows = min(top + job.window.size[0], job.x.height) - max(top, 0);
    const int columns = min(left + job.window.size[1], job.x.width) - max(left, 0);
    return 1.f / (float)(max(rows, 1) * max(columns, 1));
}

template <class T> static __global__ void __launch_bounds__(THREADS) pool(JOB(pooling))
{
    const spot s = spot_of(job.grid, thread_number());
    const kiln_window &w = job.window;
    const int top = s.y * w.stride[0] - w.pad_before[0], left = s.x * w.stride[1] - w.pad_before[1];
    const int right = min(left + w.size[1], job.x.width);
    const bool maximum = job.kind == KILN_MAXIMUM;
    float result[8], peak = 0;
    uint32_t places[8] = {};
    UNROLLED_FOR (int i = 0; i < 8; i++)
        result[i] = maximum ? -INFINITY : 0;
    await_inputs();
    if (thread_number() >= job.grid.count) return;
    for (int y = max(top, 0); y < min(top + w.size[0], job.x.height); y++)
#pragma unroll 2
        for (int x = max(left, 0); x < right; x++) {
            float v[8];
            unpack(fetch(address<T>(job.x, s.n, y, x, s.c)), v);
            UNROLLED_FOR (int i = 0; i < 8; i++) {
                const bool beats = v[i] > result[i] || v[i] != v[i];
                result[i] = !maximum ? result[i] + v[i] : beats ? v[i] : result[i];
                if (beats) places[i] = (y - top) * w.size[1] + x - left;
            }
        }
    const float share = share_of(job, top, left);
    UNROLLED_FOR (int i = 0; i < 8; i++)
        result[i] *= share;
    clear_padding(result, job.grid.channels - s.c);
    put(address<T>(job.y, s.n, s.y, s.x, s.c), result, &peak);
    report_overflow(peak, job.overflow);
    if (job.places.data)
        *(uint2 *)address<uint8_t>(job.places, s.n, s.y, s.x, s.c) = {
            places[0] | places[1] << 8 | places[2] << 16 | places[3] << 24,
            places[4] | places[5] << 8 | places[6] << 16 | places[7] << 24};
}

/* Maxima of 16-bit values, two at a time and `Side` x `Side` taps at once. A tap outside the map
 * repeats the nearest one inside, which changes neither the maximum nor its first place. */
template <class T, int Side, bool Remembers>
static __global__ void __launch_bounds__(THREADS) pool_pairs(JOB(pooling))
{
    typedef std::conditional_t<std::is_same_v<T, half>, half2, __nv_bfloat162> pair;
    const spot s = spot_of(job.grid, thread_number());
    const kiln_window &w = job.window;
    const int top = s.y * w.stride[0] - w.pad_before[0], left = s.x * w.stride[1] - w.pad_before[1];
    const int bottom = min(top + w.size[0], job.x.height) - 1,
              right = min(left + w.size[1], job.x.width) - 1;
    const T *image = address<T>(job.x, s.n, 0, 0, s.c);
    T *out = address<T>(job.y, s.n, s.y, s.x, s.c);
    pair best[4];
    uint32_t places[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        best[i] = {T(-INFINITY), T(-INFINITY)};
        places[i] = 0x10001 * (max(-top, 0) * w.size[1] + max(-left, 0));
    }
    await_inputs();
    if (thread_number() >= job.grid.count) return;
    for (int y = max(top, 0); y <= bottom; y += Remembers && w.size[1] > Side ? 1 : Side)
        for (int x = max(left, 0); x <= right; x += Side) {
            const int last =
                Remembers && w.size[1] > Side ? y : bottom; /* ties go to the first in row order */
            group<T> taps[Side * Side];
            UNROLLED_FOR (int t = 0; t < Side * Side; t++)
                taps[t] = fetch(image + min(y + t / Side, last) * job.x.row +
                                min(x + t % Side, right) * (int)job.x.pixel);
            UNROLLED_FOR (int t = 0; t < Side * Side; t++) {
                const uint32_t place = 0x10001 * ((min(y + t / Side, last) - top) * w.size[1] +
                                                  min(x + t % Side, right) - left);
                UNROLLED_FOR (int i = 0; i < 4; i++) {
                    const pair v = ((const pair *)taps[t].words)[i];
                    const uint32_t beats = Remembers ? __hgtu2_mask(v, best[i]) : 0;
                    places[i] = (places[i] & ~beats) | (place & beats);
                    best[i] = __hmax2_nan(best[i], v);
                }
            }
        }
    const uint32_t *words = (const uint32_t *)best;
    store_words(out, words[0], words[1], words[2], words[3]);
    if (Remembers)
        *(uint2 *)address<uint8_t>(job.places, s.n, s.y, s.x, s.c) = {
            __byte_perm(places[0], places[1], 0x6420), __byte_perm(places[2], places[3], 0x6420)};
}

/* The gradient of 16-bit maxima whose windows tile the map: a thread writes a whole window. */
static __global__ void __launch_bounds__(THREADS) scatter_pairs(JOB(pooling))
{
    const spot s = spot_of(job.grid, thread_number());
    const kiln_window &w = job.window;
    await_inputs();
    if (thread_number() >= job.grid.count) return;
    const group<half> dy = fetch(address<half>(job.y, s.n, s.y, s.x, s.c));
    const uint2 places = *(const uint2 *)address<uint8_t>(job.places, s.n, s.y, s.x, s.c);
    for (int r = 0; r < w.size[0]; r++)
        for (int t = 0; t < w.size[1]; t++) {
            const int y = s.y * w.size[0] + r, x = s.x * w.size[1] + t;
            const uint32_t own = 0x01010101 * (r * w.size[1] + t), low = __vcmpeq4(places.x, own),
                           high = __vcmpeq4(places.y, own);
            if (inside(job.x, y, x))
                store_words(address<half>(job.x, s.n, y, x, s.c),
                            dy.words[0] & __byte_perm(low, 0, 0x1100),
                            dy.words[1] & __byte_perm(low, 0, 0x3322),
                            dy.words[2] & __byte_perm(high, 0, 0x1100),
                            dy.words[3] & __byte_perm(high, 0, 0x3322));
        }
}

template <class T> static __global__ void __launch_bounds__(THREADS) pool_gradient(JOB(pooling))
{
    const spot s = spot_of(job.grid, thread_number());
    const kiln_window &w = job.window;
    /* The last window that covers this pixel, and the tap with which it does. */
    uint32_t last_row = s.y + w.pad_before[0], last_column = s.x + w.pad_before[1];
    const int first_r = peel(&last_row, job.stride[0]), first_s = peel(&last_column, job.stride[1]);
    float sum[8] = {}, peak = 0;
    await_inputs();
    if (thread_number() >= job.grid.count) return;
    for (int i = last_row, r = first_r; i >= 0 && r < w.size[0]; i--, r += w.stride[0])
        for (int j = last_column, t = first_s; j >= 0 && t < w.size[1]; j--, t += w.stride[1]) {
            if (!inside(job.y, i, j)) continue;
            const group<T> loaded = fetch(address<T>(job.y, s.n, i, j, s.c));
            const uint64_t places =
                job.places.data ? *(const uint64_t *)address<uint8_t>(job.places, s.n, i, j, s.c)
                                : 0;
            const float share = share_of(job, s.y - r, s.x - t);
            const uint32_t own = job.places.data ? r * w.size[1] + t : 0;
            float dy[8];
            unpack(loaded, dy);
            UNROLLED_FOR (int k = 0; k < 8; k++)
                sum[k] += (uint8_t)(places >> 8 * k) == own ? share * dy[k] : 0;
        }
    clear_padding(sum, job.grid.channels - s.c);
    put(address<T>(job.x, s.n, s.y, s.x, s.c), sum, &peak);
    report_overflow(peak, job.overflow);
}

static const kiln_view *places_of(const kiln_call *call)
{
    return call->op == KILN_OP_POOL ? &call->out[1] : &call->in[1];
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    const kiln_window *w = &call->attr.pool.window;
    if (call->in[0].dtype != KILN_U8 && in_groups(call->in) &&
        in_groups_of(call->out, call->in[0].dtype) && in_groups_of(places_of(call), KILN_U8) &&
        w->dilation[0] == 1 && w->dilation[1] == 1 && w->pad_before[0] >= 0 &&
        w->pad_before[1] >= 0)
        kiln_offer(offers, {});
}

template <class T, bool Remembers> static void (*pairs_kernel(int width))(pooling)
{
    return width <= 2   ? pool_pairs<T, 2, Remembers>
           : width == 3 ? pool_pairs<T, 3, Remembers>
                        : pool_pairs<T, 5, Remembers>;
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const kiln_window *w = &call->attr.pool.window;
    const bool forward = call->op == KILN_OP_POOL;
    const kiln_dtype dtype = call->in[0].dtype;
    pooling job = {kiln_map_of(forward ? call->in : call->out),
                   kiln_map_of(forward ? call->out : call->in),
                   kiln_present(places_of(call)) ? kiln_map_of(places_of(call)) : kiln_map{},
                   grouping_of(call->out),
                   *w,
                   {divisor_of(w->stride[0]), divisor_of(w->stride[1])},
                   call->attr.pool.kind,
                   launch->overflow};
    bool pairs = job.kind == KILN_MAXIMUM && is_16_bit(dtype), tiles = pairs;
    for (int axis = 0; axis < 2; axis++) {
        const int larger = axis ? job.x.width : job.x.height,
                  smaller = axis ? job.y.width : job.y.height;
        pairs &= w->pad_before[axis] < w->size[axis] &&
                 kiln_tap(w, axis, smaller - 1, 0) < larger; /* no window is empty */
        tiles &= w->size[axis] == w->stride[axis] && !w->pad_before[axis] &&
                 smaller * w->size[axis] >= larger;
    }
    void (*kernel)(pooling) = forward ? FOR_TYPE(dtype, pool) : FOR_TYPE(dtype, pool_gradient);
    if (forward && pairs)
        kernel = (job.places.data ? FOR_16_BIT(dtype, pairs_kernel, true)
                                  : FOR_16_BIT(dtype, pairs_kernel, false))(w->size[1]);
    if (!forward && tiles) kernel = scatter_pairs, job.grid = grouping_of(call->in);
    return start(gpu, launch, kernel, one_thread_each(job.grid.count), job, err);
}

const kiln_kernel kiln_gpu_pool = {"vector", KILN_OP_BIT(POOL) | KILN_OP_BIT(POOL_GRAD), offer,
                                   NULL, run};
