/* Measures a device's two ceilings through plans, like any other work. */
#include "graph/ops.h"
#include "math/random.h"
#include "plan/benchmark.h"

/* Releases the graph, whose only step is the one timed. */
static kiln_status time_step(kiln_graph *g, kiln_params *params, kiln_device *device,
                             const kiln_plan_options *options, kiln_kernel_time *out,
                             kiln_error *err)
{
    enum { ROUNDS = 5 };
    kiln_plan *plan = nullptr;
    kiln_timing timing = {};
    kiln_status status = kiln_plan_on_noise(g, params, device, options, &plan, err);
    for (int round = 0; !status && round < ROUNDS; round++)
        status = kiln_plan_time_kernels(plan, &timing, err);
    for (int i = 0; i < timing.kernel_count; i++)
        if (!i || timing.kernels[i].ms < out->ms) *out = timing.kernels[i];
    kiln_timing_free(&timing);
    kiln_plan_free(plan);
    kiln_graph_release(g);
    return status;
}

/* A 1x1 convolution, since no algorithm saves any of its multiplications. */
static kiln_status time_product(kiln_device *device, const kiln_plan_options *options,
                                kiln_params *params, kiln_kernel_time *out, kiln_error *err)
{
    const bool host = device->backend->is_host;
    const int64_t channels = host ? 384 : 4096, images = host ? device->threads : 4;
    const kiln_param filters = {.shape = KILN_SHAPE(channels, channels, 1, 1)};
    if (kiln_params_add(params, &filters) < 0) return kiln_out_of_memory(err);
    KILN_TRY(kiln_params_allocate(params, err));
    kiln_random random = kiln_random_stream(0, KILN_FOR_WEIGHTS, 0, 0);
    for (size_t i = 0; i < params->floats; i++)
        params->host[i] = kiln_random_uniform(&random, -0.1f, 0.1f);

    kiln_graph g;
    kiln_graph_init(&g);
    const kiln_value x = kiln_graph_input(&g, KILN_F32, KILN_SHAPE(images, channels, 48, 48));
    kiln_graph_output(&g, kiln_conv(&g, x, kiln_graph_parameter(&g, 0, filters.shape), KILN_NONE,
                                    kiln_square_window(1, 1, 0), 1));
    return time_step(&g, params, device, options, out, err);
}

static kiln_status time_copy(kiln_device *device, const kiln_plan_options *options,
                             kiln_kernel_time *out, kiln_error *err)
{
    /* 256 MiB each way, or an eighth of what is free. */
    const uint64_t mebibytes = KILN_MIN(256, kiln_device_describe(device).free_bytes >> 23);
    const kiln_shape shape = KILN_SHAPE((int64_t)KILN_MAX(mebibytes, 1),
                                        1024 / (int64_t)kiln_dtype_size(options->dtype), 32, 32);
    kiln_graph g;
    kiln_graph_init(&g);
    kiln_graph_output(&g, kiln_copy(&g, kiln_graph_input(&g, KILN_F32, shape), KILN_F32, shape));
    return time_step(&g, nullptr, device, options, out, err);
}

kiln_status kiln_measure_roofline(kiln_device *device, kiln_dtype dtype, kiln_tuning tuning,
                                  kiln_roofline *out, kiln_error *err)
{
    *out = (kiln_roofline){};
    if (dtype != KILN_F32 &&
        !(device->backend->narrows && (dtype == KILN_F16 || dtype == KILN_BF16)))
        return kiln_fail(err, KILN_UNSUPPORTED, "%s has no fast kernels for %s",
                         kiln_device_describe(device).id, kiln_dtype_name(dtype));
    const kiln_plan_options options = {.dtype = dtype, .tuning = tuning};
    kiln_kernel_time product = {}, copy = {};
    kiln_params params;
    kiln_params_init(&params);
    const kiln_status status = time_product(device, &options, &params, &product, err);
    kiln_params_release(&params);
    KILN_TRY(status);
    KILN_TRY(time_copy(device, &options, &copy, err));
    *out = (kiln_roofline){1000 * product.flops / product.ms, 1000 * copy.bytes / copy.ms};
    return KILN_OK;
}
