/* The update of all parameters, a run of blocks at a time. */
#include "backend/cpu/kernels/vector.h"

#include "graph/ops/update.h"

enum { TASK_BLOCKS = 256 };

static void run_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const int64_t *dims = call->in[0].shape.dims;
    for (int64_t block = index * TASK_BLOCKS; block < KILN_MIN((index + 1) * TASK_BLOCKS, dims[0]);
         block++)
        kiln_update_run(call, block, block * dims[1], (int)dims[1]);
}

static void offer(void *, const kiln_call *, kiln_offers *offers)
{
    kiln_offer(offers, (kiln_tactic){});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    kiln_cpu_parallel(cpu, run_task, &launch->call,
                      KILN_CEIL_DIV(launch->call.in[0].shape.dims[0], TASK_BLOCKS));
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_update) = {"vector", KILN_OP_BIT(UPDATE), offer, nullptr, run};
