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
    bool plain; /* nothing but a leaky activation */
    divisor width, height;
    int pixels;
    uint32_t *overflow;
    kiln_rescaling rescaling;
    int row_bits, image_bits, batch; /* see number_by_windows() */
    kiln_map rescaled;
    totals moments;
    kiln_view results[2]; /* the mean and the variance */
} epilogue;

#define WITH_EPILOGUE (KILN_CONVOLUTIONS | KILN_OP_BIT(CONV_RESCALE))

static inline bool gathers_moments(const kiln_call *call)
{
    return kiln_present(&call->out[2]);
}

static inline bool suits_epilogue(const kiln_call *call)
{
    const kiln_dtype dtype = call->in[0].dtype;
    const bool rescales = call->op == KILN_OP_CONV_RESCALE,
               adds = kiln_present(&call->in[KILN_CONV_RESIDUAL]) || call->attr.conv.after.kind;
    return is_16_bit(dtype) && in_groups(call->out) &&
           (call->out[0].dtype == dtype || (call->out[0].dtype == KILN_F32 && !rescales)) &&
           (!rescales || in_groups_of(&call->out[1], dtype)) &&
           in_groups_of(&call->in[KILN_CONV_RESIDUAL], dtype) &&
           is_common(call->attr.conv.activation) && !(adds && (rescales || gathers_moments(call)));
}

/* The usual branch is then the one taken. */
static inline kiln_activation without_linear(kiln_activation f)
{
    return f.kind == KILN_LINEAR ? kiln_activation{KILN_LEAKY, 1} : f;
}

static inline epilogue epilogue_of(const kiln_launch *launch, const kiln_convolution *c,
                                   const packed_filters *packed)
{
    const kiln_view *out = launch->call.out;
    return {c->y,
            c->has_residual ? c->residual : kiln_map{},
            packed->bias,
            without_linear(c->activation),
            c->after_slope,
            all_filters(c),
            out[0].dtype == KILN_F32,
            gathers_moments(&launch->call),
            without_linear(c->activation).kind == KILN_LEAKY && !c->has_residual &&
                c->after_slope == 1 && out[0].dtype != KILN_F32 &&
                !gathers_moments(&launch->call) && !c->rescaling,
            divisor_of(c->y.width),
            divisor_of(c->y.height),
            kiln_output_pixels(c),
            launch->overflow,
            c->rescaling,
            0,
            0,
            c->batch,
            c->rescaled,
            packed->moments,
            {out[1], out[2]}};
}

/* Pixels are numbered along rows; but for a pool, four in a row must be one window. They then run
 * through boxes of two columns, 2^row_bits rows and 2^image_bits images, which may jut out. */
static inline void number_by_windows(epilogue *e, int row_bits, int image_bits)
{
    e->row_bits = row_bits;
    e->image_bits = image_bits;
    e->width = divisor_of(e->y.width / 2);
    e->height = divisor_of(KILN_CEIL_DIV(e->y.height, 1 << row_bits));
    e->pixels = e->y.width * KILN_ROUND_UP(e->y.height, 1 << row_bits) *
                KILN_ROUND_UP(e->batch, 1 << image_bits);
}

/* A pixel of the output. */
typedef struct target {
    int n, y, x;
    bool real;
} target;

DEVICE target target_of(const epilogue &e, uint32_t pixel)
{
    target t;
    if (RARELY(e.row_bits)) {
        uint32_t box = pixel >> (1 + e.row_bits + e.image_bits);
        t.x = 2 * peel(&box, e.width) + pixel % 2;
        t.y = peel(&box, e.height) << e.row_bits | (pixel >> 1 & ((1 << e.row_bits) - 1));
        t.n = box << e.image_bits | (pixel >> (1 + e.row_bits) & ((1 << e.image_bits) - 1));
        t.real = t.y < e.y.height && t.n < e.batch;
        return t;
    }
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

/* Gives `work` a copy in which the compiler can see that a plain epilogue is one. That is then a
 * straight run of instructions; the general one jumps, and each jump misses the cache. */
template <class Work> DEVICE void with_epilogue(const epilogue &e, Work work)
{
    if (RARELY(!e.plain)) return work(e);
    epilogue plain = e;
    plain.activation.kind = KILN_LEAKY;
    plain.residual.data = NULL;
    plain.after_slope = 1;
    plain.wide = plain.gathers_moments = false;
    plain.rescaling = KILN_KEEPS_SIZE;
    work(plain);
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

/* For a whole warp. A pool's window is four rows of the tile, or if `Stacked` two rows and the
 * two that are eight further on, which are `below`. */
template <class T, bool Stacked>
DEVICE void store_rescaled(const epilogue &e, target t, int channel, const float *v,
                           const float *below, float *peak)
{
    float largest = 0;
    group<T> g = narrowed<T>(v, &largest);
    const bool stores = t.real && channel < e.channels;
    if (e.rescaling == KILN_POOLS) {
        const group<T> lower = Stacked ? narrowed<T>(below, &largest) : g;
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            const uint32_t column = larger_pair<T>(
                g.words[i], Stacked ? lower.words[i] : __shfl_xor_sync(~0u, g.words[i], 8));
            g.words[i] = larger_pair<T>(column, __shfl_xor_sync(~0u, column, 4));
        }
        if (stores && (t.x | t.y) % 2 == 0)
            store(address<T>(e.rescaled, t.n, t.y >> 1, t.x >> 1, channel), g);
    } else if (stores) {
        T *to = address<T>(e.rescaled, t.n, 2 * t.y, 2 * t.x, channel);
        UNROLLED_FOR (int i = 0; i < 4; i++)
            store(to + i / 2 * e.rescaled.row + i % 2 * e.rescaled.pixel, g);
    }
    if (stores) *peak = fmaxf(*peak, largest);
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

template <class T, int Channels, bool Stacked>
DEVICE void finish_any_tile(const epilogue &e, const target *rows, int first, float *d,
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
    if (RARELY(e.rescaling)) {
        UNROLLED_FOR (int row = 0; row < 2; row++)
            UNROLLED_FOR (int g = 0; g < GROUPS; g++) {
                if (Stacked && row && e.rescaling == KILN_POOLS) break;
                float v[8], below[8];
                gather_group(v, d, g, row);
                gather_group(below, d, g, 1);
                store_rescaled<T, Stacked>(e, rows[row], first + 32 * g + own_channel(), v, below,
                                           &kept->peak);
            }
        if (!e.y.data) return;
    }
    UNROLLED_FOR (int row = 0; row < 2; row++)
        UNROLLED_FOR (int g = 0; g < GROUPS; g += AT_ONCE) {
            float v[AT_ONCE][8];
            UNROLLED_FOR (int i = 0; i < AT_ONCE; i++)
                gather_group(v[i], d, g + i, row);
            store_groups<T, AT_ONCE>(e, rows[row], first + 32 * g + own_channel(), v, &kept->peak);
        }
}

/* Finishes a warp's 16 pixels by `Channels` from number `first`. */
template <class T, int Channels, bool Stacked = false>
DEVICE void finish_tile(const epilogue &e, const target *rows, int first, float *d,
                        gathered<Channels> *kept)
{
    with_epilogue(e, [&](const epilogue &known) INLINED {
        finish_any_tile<T, Channels, Stacked>(known, rows, first, d, kept);
    });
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
