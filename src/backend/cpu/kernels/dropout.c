/* Dropout on maps. A task is one row of the result. */
#include "backend/cpu/kernels/vector.h"

#include "graph/ops/elementwise.h"

static __attribute__((flatten)) void run_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const kiln_view *x = call->in, *y = call->out;
    const int64_t *dims = y->shape.dims, n = index / dims[2], row = index % dims[2];
    const kiln_random stream = kiln_dropout_stream(call, call->in[1].data, n);
    const float probability = call->attr.dropout.probability, kept = 1 - probability;
    for (int64_t column = 0; column < dims[3]; column++) {
        const float *from = (const float *)x->data + kiln_offset4(x, n, 0, row, column);
        float *to = (float *)y->data + kiln_offset4(y, n, 0, row, column);
        const int64_t place = (row * dims[3] + column) * dims[1];
        for (int64_t k = 0; k < dims[1]; k += LANES) {
            int32_t drops[LANES];
            for (int lane = 0; lane < LANES; lane++) {
                kiln_random random = stream;
                random.counter.v[0] = (uint32_t)(place + k + lane);
                drops[lane] = -(kiln_random_uniform(&random, 0, 1) < probability);
            }
            ivec mask;
            memcpy(&mask, drops, sizeof mask);
            store_some(to + k, choose(mask, (vec){}, load(from + k) / kept), dims[1] - k);
        }
    }
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (call->in[0].dtype == KILN_F32 && call->out[0].dtype == KILN_F32 &&
        call->out[0].shape.rank == 4)
        kiln_offer(offers, (kiln_tactic){});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const int64_t *dims = launch->call.out[0].shape.dims;
    kiln_cpu_parallel(cpu, run_task, &launch->call, dims[0] * dims[2]);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_dropout_rows) = {"vector", KILN_OP_BIT(DROPOUT), offer, nullptr,
                                                run};
