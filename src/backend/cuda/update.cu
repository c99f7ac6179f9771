/* The update of all parameters in one launch, a thread for four of them. */
#include "backend/cuda/launch.cuh"

extern "C" {
#include "graph/ops/update.h"
}

struct alignas(16) four {
    float v[4];
};

static __global__ void __launch_bounds__(THREADS) update(JOB(kiln_call))
{
    const uint32_t first = 4 * thread_number();
    await_inputs();
    if (first >= job.items) return;
    const kiln_controls controls = *(const kiln_controls *)job.in[KILN_UPDATE_CONTROLS].data;
    const kiln_rule *rules = (const kiln_rule *)job.in[KILN_UPDATE_RULES].data;
    const auto own = [&](int operand) { return (four *)((float *)job.in[operand].data + first); };
    const four gradients = *own(KILN_UPDATE_GRADIENTS);
    four weights = *own(KILN_UPDATE_WEIGHTS), velocity = *own(KILN_UPDATE_VELOCITY);
    const kiln_change change =
        kiln_change_of(rules + first / (uint32_t)job.in[0].shape.dims[1], &controls);
    if (kiln_present(&job.in[KILN_UPDATE_SQUARES])) {
        four squares = *own(KILN_UPDATE_SQUARES);
        UNROLLED_FOR (int i = 0; i < 4; i++)
            kiln_apply_adam(change, &controls, gradients.v[i], &weights.v[i], &velocity.v[i],
                            &squares.v[i]);
        *own(KILN_UPDATE_SQUARES) = squares;
    } else {
        UNROLLED_FOR (int i = 0; i < 4; i++)
            kiln_apply_change(change, gradients.v[i], &weights.v[i], &velocity.v[i]);
    }
    *own(KILN_UPDATE_WEIGHTS) = weights;
    *own(KILN_UPDATE_VELOCITY) = velocity;
    if (!kiln_present(&job.in[KILN_UPDATE_AVERAGE]) || controls.averaging == 0) return;
    four average = *own(KILN_UPDATE_AVERAGE);
    UNROLLED_FOR (int i = 0; i < 4; i++)
        average.v[i] = kiln_moved_average(average.v[i], weights.v[i], controls.averaging);
    *own(KILN_UPDATE_AVERAGE) = average;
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
