/* Resizing and its gradient. A task is one row of the result. */
#include "backend/cpu/kernels/vector.h"

#include "graph/ops/resize.h"

static float *channels_at(const kiln_view *map, int64_t n, int64_t row, int64_t column)
{
    return (float *)map->data + kiln_offset4(map, n, 0, row, column);
}

static void resize_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const kiln_view x = call->in[0], y = call->out[0];
    const int64_t n = index / y.shape.dims[2], i = index % y.shape.dims[2],
                  channels = y.shape.dims[1];
    const kiln_blend rows = kiln_blend_of(call, 0, i, &x);
    for (int64_t j = 0; j < y.shape.dims[3]; j++) {
        const kiln_blend columns = kiln_blend_of(call, 1, j, &x);
        const float *corner = channels_at(&x, n, rows.first, columns.first);
        float *out = channels_at(&y, n, i, j);
        for (int64_t k = 0; k < channels; k += LANES) {
            vec sum = {};
            UNROLLED_FOR (int tap = 0; tap < 4; tap++) {
                const int r = tap / 2, s = tap % 2;
                if (r < rows.count && s < columns.count)
                    sum += rows.weights[r] * columns.weights[s] *
                           load(corner + r * x.strides[2] + s * x.strides[3] + k);
            }
            store_some(out + k, sum, channels - k);
        }
    }
}

static void gradient_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const kiln_view dy = call->in[0], dx = call->out[0];
    const int64_t n = index / dx.shape.dims[2], row = index % dx.shape.dims[2],
                  channels = dx.shape.dims[1];
    for (int64_t column = 0; column < dx.shape.dims[3]; column++)
        memset(channels_at(&dx, n, row, column), 0, channels * sizeof(float));
    for (int64_t i = kiln_resize_first_above(call, 0, row - 1); i < dy.shape.dims[2]; i++) {
        const kiln_blend rows = kiln_blend_of(call, 0, i, &dx);
        if (rows.first > row) break;
        for (int64_t j = 0; j < dy.shape.dims[3]; j++) {
            const kiln_blend columns = kiln_blend_of(call, 1, j, &dx);
            const float *from = channels_at(&dy, n, i, j);
            for (int s = 0; s < columns.count; s++) {
                const float weight = rows.weights[rows.first < row] * columns.weights[s];
                float *to = channels_at(&dx, n, row, columns.first + s);
                for (int64_t k = 0; k < channels; k += LANES)
                    store_some(to + k, load(to + k) + weight * load(from + k), channels - k);
            }
        }
    }
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (all_f32(call)) kiln_offer(offers, (kiln_tactic){});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const kiln_call *call = &launch->call;
    kiln_cpu_parallel(cpu, call->op == KILN_OP_RESIZE ? resize_task : gradient_task, call,
                      call->out[0].shape.dims[0] * call->out[0].shape.dims[2]);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_resize_rows) = {
    "vector", KILN_OP_BIT(RESIZE) | KILN_OP_BIT(RESIZE_GRAD), offer, nullptr, run};
