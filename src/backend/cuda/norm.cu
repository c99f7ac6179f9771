/* Batch normalisation and its gradient, each in one pass over the map. */
#include "backend/cuda/sweep.cuh"

typedef struct normalisation {
    kiln_call call;
    int pixels;
    uint32_t *overflow;
} normalisation;

/* The forward pass starts from the end, which the convolution has just left in the cache. */
template <class T, bool Backward>
static __global__ void __launch_bounds__(THREADS, 2) normalise(JOB(normalisation))
{
    __shared__ float4 table[THREADS];
    const kiln_call *call = &job.call;
    const int channels = (int)call->in[0].shape.dims[1], first = blockIdx.y * blockDim.x * 8;
    await_inputs();
    for (int i = thread_in_block(); i < 8 * blockDim.x; i += blockDim.x * blockDim.y) {
        const int c = min(first + i, channels - 1);
        const kiln_norm_channel n = kiln_norm_channel_of(call, c);
        const kiln_norm_feedback f =
            Backward ? kiln_norm_feedback_of(call, c, n) : kiln_norm_feedback{};
        table[i] = {n.scale, n.shift, f.through_x, f.constant};
    }
    __syncthreads();
    const int c = first + 8 * threadIdx.x;
    if (c >= channels) return;
    float4 own[8];
    UNROLLED_FOR (int i = 0; i < 8; i++)
        own[i] = table[8 * threadIdx.x + i];

    const kiln_view &other = call->in[KILN_NORM_RESIDUAL];
    const bool has_other = Backward || kiln_present(&other);
    const int run = IN_FLIGHT * blockDim.y;
    float peak = 0;
    for (int base = blockIdx.x * run + threadIdx.y; base < job.pixels; base += gridDim.x * run) {
        group<T> xs[IN_FLIGHT], others[IN_FLIGHT];
        int pixels[IN_FLIGHT];
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
            const int place = min(base + u * (int)blockDim.y, job.pixels - 1);
            pixels[u] = Backward ? place : job.pixels - 1 - place;
            xs[u] = fetch(pixel_of<T>(call->in[0], pixels[u], c));
            if (has_other) others[u] = fetch(pixel_of<T>(other, pixels[u], c));
        }
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
            float x[8], z[8], second[8] = {};
            unpack(xs[u], x);
            if (has_other) unpack(others[u], second);
            UNROLLED_FOR (int i = 0; i < 8; i++)
                z[i] = own[i].x * x[i] + own[i].y;
            if (Backward)
                back_through<8>(call->attr.norm.activation, z, second);
            else
                activate<8>(call->attr.norm.activation, z);
            UNROLLED_FOR (int i = 0; i < 8; i++)
                z[i] =
                    Backward ? own[i].x * second[i] + own[i].z * x[i] + own[i].w : z[i] + second[i];
            if (std::is_same_v<T, half>) clear_padding(z, channels - c);
            if (base + u * (int)blockDim.y < job.pixels)
                put(pixel_of<T>(call->out[0], pixels[u], c), z, &peak);
        }
    }
    report_overflow(peak, job.overflow);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    const kiln_dtype dtype = call->in[0].dtype;
    if (in_groups(call->in) && in_groups_of(&call->in[KILN_NORM_RESIDUAL], dtype) &&
        in_groups_of(call->out, dtype) && is_common(call->attr.norm.activation))
        kiln_offer(offers, {});
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_view *x = launch->call.in;
    const normalisation job = {launch->call, (int)kiln_pixels(x), launch->overflow};
    const bool backward = launch->call.op == KILN_OP_NORM_GRAD;
    return start(gpu, launch,
                 backward ? FOR_TYPE(x->dtype, normalise, true)
                          : FOR_TYPE(x->dtype, normalise, false),
                 sweep_shape(gpu, KILN_CEIL_DIV(x->shape.dims[1], 8), job.pixels, 2), job, err);
}

const kiln_kernel kiln_gpu_norm = {"vector", KILN_OP_BIT(BATCH_NORM) | KILN_OP_BIT(NORM_GRAD),
                                   offer, NULL, run};
