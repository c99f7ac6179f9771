/* Sums over the pixels of each channel: moments, batch normalisation's two sums, and reductions.
 * Each has two sums, of u and of u (x - centre). */
#include "backend/cuda/sweep.cuh"
#include "backend/cuda/totals.cuh"

typedef struct summation {
    kiln_call call;
    int pixels; /* for each result; a reduction may keep the images apart, along the grid's z */
    totals sums;
    uint32_t *overflow;
} summation;

/* Any value of a channel is near enough to its mean to keep the squares from cancelling. */
DEVICE float centre_of(const kiln_call *call, int c)
{
    return call->op == KILN_OP_MOMENTS ? (float)kiln_load(call->in, c) : 0;
}

DEVICE void conclude(const summation &job, int result, int c, double2 sums)
{
    const kiln_call *call = &job.call;
    const double centre = centre_of(call, c), count = job.pixels;
    if (call->op == KILN_OP_MOMENTS) {
        kiln_store_moments(call->out, c, sums.x + count * centre,
                           sums.y + centre * (2 * sums.x + count * centre), job.pixels);
    } else if (call->op == KILN_OP_NORM_SUMS) {
        kiln_store(&call->out[0], c, sums.y * kiln_norm_channel_of(call, c).inverse_deviation);
        kiln_store(&call->out[1], c, sums.x);
    } else {
        const double value = call->attr.reduce.kind == KILN_MEAN ? sums.x / count : sums.x;
        kiln_store(call->out, kiln_offset4(call->out, result, c, 0, 0), value);
        if (call->out[0].dtype == KILN_F16) report_overflow(fabsf((float)value), job.overflow);
    }
}

/* `Width` is 8 channels a thread, or 1 for a map without room for that. It starts from the end,
 * which the kernel before it has just left in the cache. */
template <class T, int Width, bool Backward>
static __global__ void __launch_bounds__(THREADS, 2) add_up(JOB(summation))
{
    __shared__ __align__(8) float table[2 * Width * THREADS];
    const kiln_call *call = &job.call;
    const int channels = (int)call->in[0].shape.dims[1], first = blockIdx.y * blockDim.x * Width;
    const int thread = thread_in_block(), span = Width * blockDim.x, down = blockDim.y;
    const int threads = blockDim.x * down / 32 * 32; /* the whole warps */
    const int c = first + Width * threadIdx.x;
    await_inputs();
    if (thread < span) {
        const int mine = min(first + thread, channels - 1);
        const kiln_norm_channel n =
            Backward ? kiln_norm_channel_of(call, mine) : kiln_norm_channel{centre_of(call, mine)};
        table[thread] = n.mean, table[span + thread] = n.scale, table[2 * span + thread] = n.shift;
    }
    __syncthreads();
    float centre[Width], scale[Width], shift[Width], plain[Width] = {}, weighted[Width] = {};
    UNROLLED_FOR (int i = 0; i < Width; i++) {
        const float *entry = table + Width * threadIdx.x + i;
        centre[i] = entry[0], scale[i] = entry[span], shift[i] = entry[2 * span];
    }
    __syncthreads();

    const int run = IN_FLIGHT * down, last = (blockIdx.z + 1) * job.pixels - 1;
    for (int base = blockIdx.x * run + threadIdx.y; c < channels && base < job.pixels;
         base += gridDim.x * run) {
        group<T> xs[IN_FLIGHT], dys[IN_FLIGHT];
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
            const int pixel = last - min(base + u * down, job.pixels - 1);
            if (Width == 1) *(T *)xs[u].words = *pixel_of<T>(call->in[0], pixel, c);
            if (Width == 8) xs[u] = fetch(pixel_of<T>(call->in[0], pixel, c));
            if (Backward) dys[u] = fetch(pixel_of<T>(call->in[KILN_NORM_DY], pixel, c));
        }
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
            if (base + u * down >= job.pixels) break;
            float x[8], z[8], dz[8];
            unpack(xs[u], x);
            if (Backward) {
                unpack(dys[u], dz);
                UNROLLED_FOR (int i = 0; i < Width; i++)
                    z[i] = scale[i] * x[i] + shift[i];
                back_through<Width>(call->attr.norm.activation, z, dz);
            }
            UNROLLED_FOR (int i = 0; i < Width; i++) {
                const float offset = x[i] - centre[i], term = Backward ? dz[i] : offset;
                plain[i] += term;
                weighted[i] += term * offset;
            }
        }
    }

    UNROLLED_FOR (int i = 0; i < Width; i++)
        ((float2 *)table)[Width * thread + i] = {plain[i], weighted[i]};
    __syncthreads();
    if (thread >= threads) return;
    for (int i = thread; i < 2 * min(span, channels - first); i += threads) {
        float sum = 0;
        for (int row = 0; row < down; row++)
            sum += table[2 * span * row + i];
        atomicAdd(job.sums.sums + 2 * (blockIdx.z * channels + first) + i, (double)sum);
    }
    if (!arrives_last(job.sums, thread, threads)) return;
    for (int i = thread; i < gridDim.z * channels; i += threads)
        conclude(job, i / channels, i % channels, take_totals(job.sums, i));
}

static int64_t results_of(const kiln_call *call)
{
    return call->op == KILN_OP_REDUCE ? call->out[0].shape.dims[0] : 1;
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    const kiln_view *x = call->in;
    if (x->shape.rank != 4 || (x->dtype != KILN_F32 && !is_16_bit(x->dtype)) ||
        results_of(call) > 65535)
        return;
    if (call->op == KILN_OP_REDUCE &&
        (call->attr.reduce.kind == KILN_MAXIMUM || (call->attr.reduce.axes | 1) != 0xd))
        return;
    if (call->op == KILN_OP_NORM_SUMS &&
        !(in_groups(x) && in_groups_of(&call->in[KILN_NORM_DY], x->dtype) &&
          is_common(call->attr.norm.activation)))
        return;
    kiln_tactic tactic = {};
    tactic.packed_bytes = totals_bytes(results_of(call) * x->shape.dims[1]);
    kiln_offer(offers, tactic);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const kiln_view *x = call->in;
    const int results = (int)results_of(call), width = in_groups(x) ? 8 : 1;
    const summation job = {*call, (int)(kiln_pixels(x) / results), totals_at(launch->packed),
                           launch->overflow};
    launch_shape shape = sweep_shape(gpu, KILN_CEIL_DIV(x->shape.dims[1], width), job.pixels, 2);
    shape.grid = dim3(KILN_CEIL_DIV(shape.grid.x, results), shape.grid.y, results);
    void (*kernel)(summation) =
        width == 8 ? FOR_TYPE(x->dtype, add_up, 8, false) : FOR_TYPE(x->dtype, add_up, 1, false);
    if (call->op == KILN_OP_NORM_SUMS) kernel = FOR_TYPE(x->dtype, add_up, 8, true);
    return start(gpu, launch, kernel, shape, job, err);
}

const kiln_kernel kiln_gpu_sums = {
    "vector", KILN_OP_BIT(MOMENTS) | KILN_OP_BIT(NORM_SUMS) | KILN_OP_BIT(REDUCE), offer, NULL,
    run};
