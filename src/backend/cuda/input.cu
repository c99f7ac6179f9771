/* Makes the network's input from images, a thread for each pixel. */
#include "backend/cuda/vector.cuh"

extern "C" {
#include "graph/ops/image.h"
}

enum { TILE_WIDTH = 32, TILE_HEIGHT = 8, ROWS_EACH = 4 };

template <class T, kiln_op_id Op>
static __global__ void __launch_bounds__(THREADS) make_input(JOB(kiln_call))
{
    const kiln_view *out = job.out;
    const int x = blockIdx.x * TILE_WIDTH + threadIdx.x, height = job.attr.image.height;
    await_inputs();
    if (x >= job.attr.image.width) return;
    for (int y = blockIdx.y * TILE_HEIGHT + threadIdx.y; y < height; y += gridDim.y * TILE_HEIGHT) {
        const kiln_rgb colour = kiln_input_pixel(Op, &job, {(int)blockIdx.z, y, x});
        T *pixel = (T *)out->data + kiln_offset4(out, blockIdx.z, 0, y, x);
        if constexpr (sizeof(T) == 4)
            *(float4 *)pixel = {colour.r, colour.g, colour.b, 0};
        else
            *(uint2 *)pixel = {pack_pair<T>(colour.r, colour.g), pack_pair<T>(colour.b, 0)};
    }
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    const kiln_view *out = call->out;
    if (call->op == KILN_OP_RESAMPLE && !kiln_is_plain(&call->attr.image.preprocessing)) return;
    if (call->attr.image.channels == 3 && out->strides[3] == 4 && out->shape.dims[0] <= 65535 &&
        (out->dtype == KILN_F32 || is_16_bit(out->dtype)))
        kiln_offer(offers, {});
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const kiln_image_attr *a = &call->attr.image;
    const kiln_dtype dtype = call->out[0].dtype;
    const int rows = TILE_HEIGHT * (a->batch > 4 ? ROWS_EACH : 1);
    const launch_shape shape = {
        dim3(KILN_CEIL_DIV(a->width, TILE_WIDTH), KILN_CEIL_DIV(a->height, rows), a->batch),
        dim3(TILE_WIDTH, TILE_HEIGHT)};
    return start(gpu, launch,
                 call->op == KILN_OP_RESAMPLE ? FOR_TYPE(dtype, make_input, KILN_OP_RESAMPLE)
                                              : FOR_TYPE(dtype, make_input, KILN_OP_AUGMENT_PAINT),
                 shape, *call, err);
}

const kiln_kernel kiln_gpu_input = {"pixels", KILN_OP_BIT(RESAMPLE) | KILN_OP_BIT(AUGMENT_PAINT),
                                    offer, NULL, run};
