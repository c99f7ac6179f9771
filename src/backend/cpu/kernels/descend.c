/* The general optimisers' step for float32 parameters, a run of blocks at a time. */
#include "backend/cpu/kernels/vector.h"

#include "graph/ops/update.h"

enum { TASK_BLOCKS = 256 };

HOT void descend_block(const kiln_call *call, bool has_squares, int64_t block)
{
    const kiln_descent descent = *(const kiln_descent *)call->in[KILN_UPDATE_CONTROLS].data;
    const kiln_rule rule = ((const kiln_rule *)call->in[KILN_UPDATE_RULES].data)[block];
    const int64_t count = call->in[0].shape.dims[1], first = block * count;
    if (rule.kind != KILN_LEARN) {
        for (int64_t i = first; i < first + count; i++)
            kiln_reference_descend(call, i);
        return;
    }
    const float *gradients = call->in[KILN_UPDATE_GRADIENTS].data;
    float *weights = call->in[KILN_UPDATE_WEIGHTS].data,
          *velocity = call->in[KILN_UPDATE_VELOCITY].data,
          *squares = call->in[KILN_UPDATE_AVERAGE].data;
#pragma omp simd
    for (int64_t i = first; i < first + count; i++) {
        const kiln_descending x =
            kiln_descend(&descent, rule.decay, gradients[i],
                         (kiln_descending){weights[i], velocity[i], has_squares ? squares[i] : 0});
        weights[i] = x.weight;
        velocity[i] = x.velocity;
        if (has_squares) squares[i] = x.squares;
    }
}

static void run_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const int64_t end = KILN_MIN((index + 1) * TASK_BLOCKS, call->in[0].shape.dims[0]);
    for (int64_t block = index * TASK_BLOCKS; block < end; block++)
        if (kiln_present(&call->in[KILN_UPDATE_AVERAGE]))
            descend_block(call, true, block);
        else
            descend_block(call, false, block);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (call->in[KILN_UPDATE_WEIGHTS].dtype == KILN_F32) kiln_offer(offers, (kiln_tactic){});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    kiln_cpu_parallel(cpu, run_task, &launch->call,
                      KILN_CEIL_DIV(launch->call.in[0].shape.dims[0], TASK_BLOCKS));
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_descend_blocks) = {"vector", KILN_OP_BIT(DESCEND), offer, nullptr,
                                                  run};
