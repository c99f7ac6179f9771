/* Resizing, a thread for eight channels of a pixel of the result. */
#include "backend/cuda/vector.cuh"

extern "C" {
#include "graph/ops/resize.h"
}

typedef struct resizing {
    kiln_call call;
    kiln_map x, y;
    grouping grid;
    uint32_t *overflow;
} resizing;

template <class T> static __global__ void __launch_bounds__(THREADS) resize(JOB(resizing))
{
    const spot s = spot_of(job.grid, thread_number());
    const kiln_blend rows = kiln_blend_of(&job.call, 0, s.y, job.call.in),
                     columns = kiln_blend_of(&job.call, 1, s.x, job.call.in);
    await_inputs();
    if (thread_number() >= job.grid.count) return;
    const T *corner = address<T>(job.x, s.n, (int)rows.first, (int)columns.first, s.c);
    float sum[8] = {}, peak = 0;
    UNROLLED_FOR (int tap = 0; tap < 4; tap++) {
        const int r = tap / 2, t = tap % 2;
        float v[8];
        unpack(r < rows.count && t < columns.count ? fetch(corner + r * job.x.row + t * job.x.pixel)
                                                   : group<T>{},
               v);
        UNROLLED_FOR (int i = 0; i < 8; i++)
            sum[i] += rows.weights[r] * columns.weights[t] * v[i];
    }
    clear_padding(sum, job.grid.channels - s.c);
    put(address<T>(job.y, s.n, s.y, s.x, s.c), sum, &peak);
    report_overflow(peak, job.overflow);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (call->in[0].dtype != KILN_U8 && in_groups(call->in) &&
        in_groups_of(call->out, call->in[0].dtype))
        kiln_offer(offers, {});
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const resizing job = {*call, kiln_map_of(call->in), kiln_map_of(call->out),
                          grouping_of(call->out), launch->overflow};
    return start(gpu, launch, FOR_TYPE(call->in[0].dtype, resize), one_thread_each(job.grid.count),
                 job, err);
}

const kiln_kernel kiln_gpu_resize = {"vector", KILN_OP_BIT(RESIZE), offer, NULL, run};
