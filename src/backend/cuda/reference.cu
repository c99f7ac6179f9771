/* Runs any op by its reference, a thread for each item. */
#define KILN_GPU_DOUBLE
#include "backend/cuda/launch.cuh"

extern "C" {
#include "graph/references.h"
}

#define DEFINE(ID, name)                                                                           \
    static __global__ void __launch_bounds__(THREADS) reference_##name(JOB(kiln_call))             \
    {                                                                                              \
        await_inputs();                                                                            \
        if (thread_number() < job.items) kiln_reference_##name(&job, thread_number());             \
    }
KILN_OPS(DEFINE)

typedef struct inspection {
    kiln_view view;
    uint32_t *overflow;
} inspection;

static __global__ void find_overflow(JOB(inspection))
{
    await_inputs();
    if (thread_number() >= kiln_count(&job.view)) return;
    const kiln_index at = kiln_unravel(&job.view.shape, thread_number());
    if (isinf(kiln_load(&job.view, kiln_offset(&job.view, &at)))) *job.overflow = 1;
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
#define NAME(ID, name) reference_##name,
    static void (*const kernels[])(kiln_call) = {KILN_OPS(NAME)};
    const kiln_call *call = &launch->call;
    KILN_TRY(start(gpu, launch, kernels[call->op], one_thread_each(call->items), *call, err));
    if (call->out[0].dtype != KILN_F16) return KILN_OK;
    return start(gpu, launch, find_overflow, one_thread_each(kiln_count(call->out)),
                 inspection{call->out[0], launch->overflow}, err);
}

static void offer(void *, const kiln_call *, kiln_offers *offers)
{
    kiln_tactic tactic = {};
    tactic.cost = KILN_LAST_RESORT;
    kiln_offer(offers, tactic);
}

const kiln_kernel kiln_gpu_reference = {"reference", UINT64_MAX, offer, NULL, run};
