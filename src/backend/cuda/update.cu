/* The update of all parameters in one launch, a thread for four of them. */
#include "backend/cuda/launch.cuh"

extern "C" {
#include "graph/ops/update.h"
}

static __global__ void __launch_bounds__(THREADS) update(JOB(kiln_call))
{
    const uint32_t first = 4 * thread_number();
    await_inputs();
    if (first >= job.items) return;
    for (int operand = 0; operand <= KILN_UPDATE_AVERAGE; operand++)
        if (operand != KILN_UPDATE_CONTROLS)
            __builtin_assume((uintptr_t)job.in[operand].data % 16 == 0);
    kiln_update_run(&job, first / (uint32_t)job.in[0].shape.dims[1], first, 4);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (call->in[0].shape.dims[1] % 4 == 0) kiln_offer(offers, {});
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    return start(gpu, launch, update, one_thread_each(launch->call.items / 4), launch->call, err);
}

const kiln_kernel kiln_gpu_update = {"vector", KILN_OP_BIT(UPDATE), offer, NULL, run};
