/* Batch normalisation and its gradient, each in one pass over the map. */
#include "backend/cuda/sweep.cuh"

typedef struct normalisation {
    kiln_call call;
    course way;
    uint32_t *overflow;
} normalisation;

template <class T, bool Backward, bool Pools>
static __global__ void __launch_bounds__(THREADS, 2) normalise(JOB(normalisation))
{
    __shared__ float4 table[THREADS];
    const kiln_call *call = &job.call;
    const kiln_view &other = call->in[KILN_NORM_RESIDUAL];
    const kiln_activation f = call->attr.norm.activation;
    const int channels = (int)call->in[0].shape.dims[1], first = blockIdx.y * blockDim.x * 8,
              c = first + 8 * threadIdx.x;
    await_inputs();
    if (c < channels) foresee<T, Pools>(job.way, blockIdx.x, call->in[0], other, c);
    for (int i = thread_in_block(); i < 8 * blockDim.x; i += blockDim.x * blockDim.y) {
        const int mine = min(first + i, channels - 1);
        const kiln_norm_channel n = kiln_norm_channel_of(call, mine);
        const kiln_norm_feedback back =
            Backward ? kiln_norm_feedback_of(call, mine, n) : kiln_norm_feedback{};
        table[i] = {n.scale, n.shift, back.through_x, back.constant};
    }
    __syncthreads();
    if (c >= channels) return;
    float scale[8], shift[8], through_x[8], constant[8], peak = 0;
    UNROLLED_FOR (int i = 0; i < 8; i++) {
        const float4 own = table[8 * threadIdx.x + i];
        scale[i] = own.x, shift[i] = own.y, through_x[i] = own.z, constant[i] = own.w;
    }

    const bool has_other = Backward || (!Pools && kiln_present(&other));
    for (int round = blockIdx.x; stop_of<Pools>(job.way, round, 0).real; round += gridDim.x) {
        group<T> xs[IN_FLIGHT], others[IN_FLIGHT];
        stop stops[IN_FLIGHT];
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
            stops[u] = stop_of<Pools>(job.way, round, u);
            xs[u] = fetch(pixel_of<T>(call->in[0], stops[u].x, c));
            if (has_other)
                others[u] = Pools && u ? others[0] : fetch(pixel_of<T>(other, stops[u].y, c));
        }
        foresee<T, Pools>(job.way, round + gridDim.x, call->in[0], other, c);
        float z[8];
        int winners[8];
        if (Pools) find_maxima(f, scale, shift, xs, z, winners);
        UNROLLED_FOR (int u = 0; u < (Pools && !Backward ? 1 : IN_FLIGHT); u++) {
            if (Backward || !Pools) {
                float x[8], second[8] = {};
                unpack(xs[u], x);
                if (has_other) unpack(others[u], second);
                UNROLLED_FOR (int i = 0; i < 8; i++) {
                    z[i] = scale[i] * x[i] + shift[i];
                    if (Pools && winners[i] != u) second[i] = 0;
                }
                if (Backward)
                    back_through<8>(f, z, second);
                else
                    activate<8>(f, z);
                UNROLLED_FOR (int i = 0; i < 8; i++)
                    z[i] = Backward ? scale[i] * second[i] + through_x[i] * x[i] + constant[i]
                                    : z[i] + second[i];
            }
            if (std::is_same_v<T, half>) clear_padding(z, channels - c);
            if (stops[u].real)
                put(pixel_of<T>(call->out[0], Backward ? stops[u].x : stops[u].y, c), z, &peak);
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

template <class T, bool Backward> static void (*kernel_for(bool pools))(normalisation)
{
    return pools ? normalise<T, Backward, true> : normalise<T, Backward, false>;
}

/* The forward pass starts from the end, which the convolution has just left in the cache. */
static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_view *x = launch->call.in;
    const bool backward = launch->call.op == KILN_OP_NORM_GRAD,
               pools = launch->call.attr.norm.pools;
    const normalisation job = {launch->call, course_of(x, kiln_pixels(x), pools, !backward),
                               launch->overflow};
    return start(gpu, launch,
                 (backward ? FOR_TYPE(x->dtype, kernel_for, true)
                           : FOR_TYPE(x->dtype, kernel_for, false))(pools),
                 sweep_shape(gpu, KILN_CEIL_DIV(x->shape.dims[1], 8), kiln_pixels(x), 2), job, err);
}

const kiln_kernel kiln_gpu_norm = {"vector", KILN_OP_BIT(BATCH_NORM) | KILN_OP_BIT(NORM_GRAD),
                                   offer, NULL, run};
