/* Batch normalisation and its gradient, each in one pass over the map. */
#include "backend/cpu/kernels/vector.h"

#include "graph/ops/norm.h"

enum { TASK_FLOATS = 16384 };

typedef struct job {
    const kiln_call *call;
    int64_t pixels, block;
    int channels;
    float *scale, *shift, *through_x, *constant;
} job;

HOT void sweep(kiln_activation f, const job *j, int64_t first, int64_t end)
{
    const kiln_view x = j->call->in[0], other = j->call->in[KILN_NORM_RESIDUAL],
                    y = j->call->out[0];
    const bool backward = j->call->op == KILN_OP_NORM_GRAD, adds = kiln_present(&other);
    const job local = *j; /* stores through vectors may alias anything */
    for (int64_t pixel = first; pixel < end; pixel++)
        for (int k = 0; k < local.channels; k += LANES) {
            const vec value = load(pixel_of(&x, pixel) + k), scale = load(local.scale + k);
            const vec z = scale * value + load(local.shift + k);
            const vec second = adds ? load(pixel_of(&other, pixel) + k) : (vec){};
            const vec result = backward ? scale * second * slope_of(f, z) +
                                              load(local.through_x + k) * value +
                                              load(local.constant + k)
                                        : activate(f, z) + second;
            store_some(pixel_of(&y, pixel) + k, result, local.channels - k);
        }
}

static void run_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    WITH_ACTIVATION(j->call->attr.norm.activation, sweep, j, index * j->block,
                    KILN_MIN((index + 1) * j->block, j->pixels))
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (all_f32(call))
        kiln_offer(offers, (kiln_tactic){.scratch_bytes = 4 * sizeof(float) *
                                                          padded(call->in[0].shape.dims[1])});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const kiln_call *call = &launch->call;
    const int channels = (int)call->in[0].shape.dims[1];
    const size_t width = padded(channels);
    float *table = launch->scratch;
    const job j = {call,
                   kiln_pixels(call->in),
                   KILN_CEIL_DIV(TASK_FLOATS, channels),
                   channels,
                   table,
                   table + width,
                   table + 2 * width,
                   table + 3 * width};
    for (int k = 0; k < channels; k++) {
        const kiln_norm_channel n = kiln_norm_channel_of(call, k);
        j.scale[k] = n.scale;
        j.shift[k] = n.shift;
        if (call->op != KILN_OP_NORM_GRAD) continue;
        const kiln_norm_feedback feedback = kiln_norm_feedback_of(call, k, n);
        j.through_x[k] = feedback.through_x;
        j.constant[k] = feedback.constant;
    }
    kiln_cpu_parallel(cpu, run_task, &j, KILN_CEIL_DIV(j.pixels, j.block));
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_norm) = {"vector", KILN_OP_BIT(BATCH_NORM) | KILN_OP_BIT(NORM_GRAD),
                                        offer, nullptr, run};
