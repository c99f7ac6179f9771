/* Ops on maps that treat each element alone, with broadcasting along all but the channels, and
 * upsampling. A task is one row of the result. */
#include "backend/cpu/kernels/sweep.h"

#include "graph/ops/elementwise.h"

static const float *row_of(const kiln_view *map, int64_t n, int64_t y)
{
    return (const float *)map->data + kiln_offset(map, &(kiln_index){{n, 0, y, 0}});
}

HOT vec combine(kiln_binary_kind kind, vec a, vec b)
{
    return kind == KILN_ADD ? a + b : kind == KILN_MULTIPLY ? a * b : a - b;
}

HOT void sweep(kiln_activation f, const kiln_call *call, int64_t n, int64_t y)
{
    const kiln_op_id op = call->op;
    const kiln_binary_kind kind = call->attr.binary;
    const int *factor = op == KILN_OP_UPSAMPLE ? call->attr.factor : (const int[]){1, 1};
    const kiln_view *first = &call->in[0],
                    *second = kiln_present(&call->in[1]) ? &call->in[1] : first;
    const float *a = row_of(first, n, y / factor[0]), *b = row_of(second, n, y / factor[0]);
    const int64_t a_step = first->shape.dims[3] > 1 ? first->strides[3] : 0,
                  b_step = second->shape.dims[3] > 1 ? second->strides[3] : 0;
    const int64_t channels = call->out[0].shape.dims[1], width = call->out[0].shape.dims[3],
                  step = call->out[0].strides[3];
    float *out = (float *)row_of(call->out, n, y);
    for (int64_t x = 0, repeats = factor[1]; x < width; x += repeats, a += a_step, b += b_step)
        for (int64_t copy = 0; copy < repeats; copy++, out += step)
            for (int64_t k = 0; k < channels; k += LANES) {
                const vec value = load(a + k);
                store_some(out + k,
                           op == KILN_OP_BINARY            ? combine(kind, value, load(b + k))
                           : op == KILN_OP_ACTIVATION_GRAD ? slope_of(f, value) * load(b + k)
                                                           : activate(f, value),
                           channels - k);
            }
}

static kiln_activation activation_of(const kiln_call *call)
{
    const bool activates = call->op == KILN_OP_ACTIVATION || call->op == KILN_OP_ACTIVATION_GRAD;
    return activates ? call->attr.activation : (kiln_activation){KILN_LINEAR};
}

static void run_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const int64_t height = call->out[0].shape.dims[2];
    const kiln_activation f = activation_of(call);
    WITH_ACTIVATION(f, sweep, call, index / height, index % height)
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (!all_f32(call) || call->out[0].shape.rank != 4 ||
        (call->op == KILN_OP_BINARY && call->attr.binary > KILN_MULTIPLY))
        return;
    /* exp_inline() never overflows, as a bare exponential must. */
    if (activation_of(call).kind == KILN_EXPONENTIAL) return;
    for (int i = 0; i < 2; i++)
        if (kiln_present(&call->in[i]) && call->in[i].shape.dims[1] != call->out[0].shape.dims[1])
            return;
    const bool wastes_lanes = call->out[0].shape.dims[1] < LANES / 2;
    kiln_offer(offers, (kiln_tactic){.cost = wastes_lanes ? 2 * SWEEP_COST : 0});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const int64_t *dims = launch->call.out[0].shape.dims;
    kiln_cpu_parallel(cpu, run_task, &launch->call, dims[0] * dims[2]);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_elementwise) = {
    "vector",
    KILN_OP_BIT(ACTIVATION) | KILN_OP_BIT(ACTIVATION_GRAD) | KILN_OP_BIT(BINARY) |
        KILN_OP_BIT(COPY) | KILN_OP_BIT(UPSAMPLE),
    offer, nullptr, run};
