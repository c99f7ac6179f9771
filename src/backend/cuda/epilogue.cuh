/* What follows every tensor-core convolution, on accumulators as mma and wgmma leave them: a thread
 * has two rows (pixels), eight apart, and with interleaved filters eight neighbouring channels of
 * every 32. */
#pragma once

#include "backend/cuda/filters.cuh"
#include "backend/cuda/vector.cuh"

typedef struct epilogue {
    kiln_map y, residual; /* the residual's data is NULL if there is none */
    const float *bias;
    kiln_activation activation;
    float after_slope;
    int channels;
    bool wide; /* y is float32 */
    bool gathers_moments;
    divisor width, height;
    int pixels;
    uint32_t *overflow;
    totals moments;
    kiln_view results[2]; /* the mean and the variance */
} epilogue;

static inline bool suits_epilogue(const kiln_call *call)
{
    const kiln_dtype dtype = call->in[0].dtype;
    return is_16_bit(dtype) && in_groups(call->out) &&
           (call->out[0].dtype == dtype || call->out[0].dtype == KILN_F32) &&
           in_groups_of(&call->in[KILN_CONV_RESIDUAL], dtype) &&
           is_common(call->attr.conv.activation) &&
           !(kiln_present(&call->out[1]) &&
             (kiln_present(&call->in[KILN_CONV_RESIDUAL]) || call->attr.conv.after.kind));
}

static inline epilogue epilogue_of(const kiln_launch *launch, const kiln_convolution *c,
                                   const packed_filters *packed)
{
    const kiln_view *out = launch->call.out;
    return {c->y,
            c->has_residual ? c->residual : kiln_map{},
            packed->bias,
            c->activation.kind == KILN_LINEAR ? kiln_activation{KILN_LEAKY, 1} : c->activation,
            c->after_slope,
            all_filters(c),
            out[0].dtype == KILN_F32,
            kiln_present(&out[1]),
            divisor_of(c->y.width),
            divisor_of(c->y.height),
            kiln_output_pixels(c),
            launch->overflow,
            packed->moments,
            {out[1], out[2]}};
}

/* A pixel of the output. */
typedef struct target {
    int n, y, x;
    bool real;
} target;

DEVICE target target_of(const epilogue &e, uint32_t pixel)
{
    target t;
    t.real = pixel < e.pixels;
    t.x = peel(&pixel, e.width);
    t.y = peel(&pixel, e.height);
    t.n = (int)pixel;
    return t;
}

/* The first read of each line of a kernel's parameters misses the cache. This takes those misses
 * while the kernel is still waiting for its input, not after its products. */
DEVICE void warm_up(const epilogue &e)
{
    uint32_t mixed = 0;
    UNROLLED_FOR (int i = 0; i < offsetof(epilogue, moments) / 4; i += 8)
        mixed |= ((const uint32_t *)&e)[i];
    if (mixed == 0 && e.overflow == NULL) __trap();
}

DEVICE int own_channel()
{
    return (threadIdx.x & 3) * 8;
}

template <int Channels> DEVICE void start_from_bias(float *d, const float *bias, bool adds)
{
    UNROLLED_FOR (int i = 0; i < Channels / 8; i++) {
        const float2 b =
            adds ? *(const float2 *)(bias + i / 4 * 32 + own_channel() + i % 4 * 2) : float2{0, 0};
        d[4 * i] = d[4 * i + 2] = b.x;
        d[4 * i + 1] = d[4 * i + 3] = b.y;
    }
}

DEVICE void gather_group(float *v, const float *d, int group, int row)
{
    UNROLLED_FOR (int i = 0; i < 8; i++)
        v[i] = d[group * 16 + i / 2 * 4 + row * 2 + i % 2];
}

/* Adds the residual to `Groups` activated groups, 32 channels apart, and stores them. */
template <class T, int Groups>
DEVICE void store_groups(const epilogue &e, target t, int channel, float (*v)[8], float *peak)
{
    if (!t.real) return;
    const int left = e.channels - channel;
    if (RARELY(e.residual.data)) {
        const T *from = address<T>(e.residual, t.n, t.y, t.x, channel);
        group<T> loaded[Groups] = {};
        UNROLLED_FOR (int g = 0; g < Groups; g++)
            if (32 * g < left) loaded[g] = fetch(from + 32 * g);
        UNROLLED_FOR (int g = 0; g < Groups; g++) {
            float r[8];
            unpack(loaded[g], r);
            if (std::is_same_v<T, half>) clear_padding(r, left - 32 * g);
            UNROLLED_FOR (int i = 0; i < 8; i++)
                v[g][i] += r[i];
        }
    }
    if (RARELY(e.after_slope != 1)) {
        UNROLLED_FOR (int i = 0; i < 8 * Groups; i++)
            v[i / 8][i % 8] = kiln_activate({KILN_LEAKY, e.after_slope}, v[i / 8][i % 8]);
    }
    if (RARELY(e.wide)) {
        float *to = address<float>(e.y, t.n, t.y, t.x, channel);
        UNROLLED_FOR (int g = 0; g < Groups; g++)
            if (32 * g < left) put(to + 32 * g, v[g], peak);
    } else {
        T *to = address<T>(e.y, t.n, t.y, t.x, channel);
        UNROLLED_FOR (int g = 0; g < Groups; g++)
            if (32 * g < left) put(to + 32 * g, v[g], peak);
    }
}

/* What a thread gathers over all its tiles. */
template <int Channels> struct gathered {
    float peak;
    float sums[Channels / 32],
        squares[Channels / 32]; /* of channel 32 g + own_channel() + lane / 4 */
};

/* Sums eight values over the eight threads that hold the same channels, leaving one sum in each. */
DEVICE float sum_across_rows(float *v)
{
    UNROLLED_FOR (int half = 4; half; half /= 2) {
        const bool upper = threadIdx.x & 4 * half;
        UNROLLED_FOR (int i = 0; i < half; i++)
            v[i] = (upper ? v[i + half] : v[i]) +
                   __shfl_xor_sync(~0u, upper ? v[i] : v[i + half], 4 * half);
    }
    return v[0];
}

/* Finishes a warp's 16 pixels by `Channels` from number `first`. */
template <class T, int Channels>
DEVICE void finish_tile(const epilogue &e, const target *rows, int first, float *d,
                        gathered<Channels> *kept)
{
    activate<Channels / 2>(e.activation, d);
    constexpr int GROUPS = Channels / 32, AT_ONCE = GROUPS < 4 ? GROUPS : 4;
    if (RARELY(e.gathers_moments)) {
        UNROLLED_FOR (int g = 0; g < GROUPS; g++) {
            float upper[8], lower[8];
            gather_group(upper, d, g, 0);
            gather_group(lower, d, g, 1);
            UNROLLED_FOR (int i = 0; i < 8; i++) {
                const float a = rows[0].real ? upper[i] : 0, b = rows[1].real ? lower[i] : 0;
                upper[i] = a + b;
                lower[i] = a * a + b * b;
            }
            kept->sums[g] += sum_across_rows(upper);
            kept->squares[g] += sum_across_rows(lower);
        }
    }
    UNROLLED_FOR (int row = 0; row < 2; row++)
        UNROLLED_FOR (int g = 0; g < GROUPS; g += AT_ONCE) {
            float v[AT_ONCE][8];
            UNROLLED_FOR (int i = 0; i < AT_ONCE; i++)
                gather_group(v[i], d, g + i, row);
            store_groups<T, AT_ONCE>(e, rows[row], first + 32 * g + own_channel(), v, &kept->peak);
        }
}

/* For the block's first `threads` threads, after their last tile. `shared` is memory for a pair of
 * floats for each of their warps and channels, which nothing else still writes. */
template <int Channels>
DEVICE void finish_block(const epilogue &e, int first, const gathered<Channels> &kept,
                         float *shared, int threads)
{
    report_overflow(kept.peak, e.overflow);
    if (!RARELY(e.gathers_moments)) return;
    const int thread = threadIdx.x;
    any_among(threads, false);
    UNROLLED_FOR (int g = 0; g < Channels / 32; g++)
        ((float2 *)shared)[thread / 32 * Channels + 32 * g + own_channel() + thread % 32 / 4] = {
            kept.sums[g], kept.squares[g]};
    any_among(threads, false);
    for (int i = thread; i < 2 * min(Channels, e.channels - first); i += threads) {
        float sum = 0;
        for (int warp = 0; warp < threads / 32; warp++)
            sum += shared[2 * Channels * warp + i];
        atomicAdd(e.moments.sums + 2 * first + i, (double)sum);
    }
    if (!arrives_last(e.moments, thread, threads)) return;
    for (int c = thread; c < e.channels; c += threads) {
        const double2 sums = take_totals(e.moments, c);
        kiln_store_moments(e.results, c, sums.x, sums.y, e.pixels);
    }
}
