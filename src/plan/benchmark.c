#include "plan/benchmark.h"

#include "graph/autodiff.h"
#include "plan/check.h"
#include "plan/internal.h"
#include "plan/passes.h"
#include "plan/stopwatch.h"

#include <stdlib.h>

kiln_status kiln_plan_examine(kiln_plan *plan, unsigned extras, kiln_timing *out, kiln_error *err)
{
    if (extras & KILN_CHECK_KERNELS) KILN_TRY(kiln_plan_check(plan, out, err));
    return extras & KILN_TIME_KERNELS ? kiln_plan_time_kernels(plan, out, err) : KILN_OK;
}

static kiln_status run_plan(void *plan, kiln_error *err)
{
    return kiln_plan_run(plan, err);
}

kiln_status kiln_time_plan(kiln_plan *plan, unsigned extras, kiln_timing *out, kiln_error *err)
{
    out->input = kiln_plan_input(plan, 0).shape;
    out->dtype = plan->options.dtype;
    out->device_bytes =
        kiln_plan_bytes(plan) + (plan->params ? plan->params->floats * sizeof(float) : 0);
    const double budget_ms = plan->device->backend->is_host ? 1500 : 200;
    KILN_TRY(kiln_time_work(plan->device, run_plan, plan, budget_ms, out, err));
    return kiln_plan_examine(plan, extras, out, err);
}

kiln_status kiln_require_room(kiln_device *device, uint64_t bytes, kiln_error *err)
{
    const kiln_device_info info = kiln_device_describe(device);
    if (bytes <= info.free_bytes) return KILN_OK;
    return kiln_fail(err, KILN_NO_MEMORY, "this needs %.1f GB, but %.1f GB are free on %s",
                     (double)bytes / 1e9, (double)info.free_bytes / 1e9, info.id);
}

kiln_status kiln_plan_on_noise(const kiln_graph *g, kiln_params *params, kiln_device *device,
                               const kiln_plan_options *options, kiln_plan **out, kiln_error *err)
{
    KILN_TRY(kiln_plan_create(g, params, device, options, out, err));
    KILN_TRY(kiln_require_room(device, kiln_plan_bytes(*out), err));
    KILN_TRY(kiln_plan_allocate(*out, nullptr, err));
    for (size_t i = 0; i < g->inputs.count; i++) {
        if (kiln_info_of(g, g->inputs.items[i]).dtype != KILN_F32) continue;
        const kiln_view input = kiln_plan_input(*out, (int)i);
        KILN_TRY(
            kiln_fill_with_noise(device, input.data, kiln_view_bytes(&input), input.dtype, err));
    }
    KILN_TRY(kiln_plan_run(*out, err));
    return kiln_device_finish(device, err);
}

kiln_status kiln_time_graph(const kiln_graph *g, kiln_params *params, kiln_device *device,
                            const kiln_run_options *options, bool learning, unsigned extras,
                            kiln_timing *out, kiln_error *err)
{
    const kiln_run_options run = options ? *options : (kiln_run_options){};
    kiln_plan_options plan_options = {.learning = learning, .tuning = run.tuning};
    /* Nothing learns from these gradients, so they may be in f16 if that is asked for. */
    KILN_TRY(kiln_device_dtype(device, run.precision,
                               learning && run.precision == KILN_PRECISION_AUTO,
                               &plan_options.dtype, err));
    kiln_plan *plan = nullptr;
    kiln_status status = kiln_plan_on_noise(g, params, device, &plan_options, &plan, err);
    if (!status) status = kiln_time_plan(plan, extras, out, err);
    kiln_plan_free(plan);
    return status;
}

void kiln_add_backward_pass(kiln_graph *g, const kiln_params *params, const kiln_value *sources,
                            int source_count)
{
    const int seed_count = (int)g->outputs.count;
    kiln_gradient *seeds =
        calloc(seed_count + source_count + params->list.count + 1, sizeof *seeds);
    if (!seeds) {
        kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
        return;
    }
    for (int i = 0; i < seed_count; i++) {
        seeds[i].value = g->outputs.items[i];
        seeds[i].gradient = kiln_graph_input(g, KILN_F32, kiln_shape_of(g, seeds[i].value));
    }
    kiln_gradient *wanted = seeds + seed_count;
    int count = 0;
    for (; count < source_count; count++)
        wanted[count].value = sources[count];
    for (size_t i = 0; i < params->list.count; i++)
        if (params->list.items[i].role <= KILN_PARAM_OFFSET)
            wanted[count++].value = kiln_graph_parameter(g, (int)i, params->list.items[i].shape);

    kiln_fuse_norms(g);
    kiln_differentiate(g, seeds, seed_count, wanted, count);
    for (int i = 0; i < count; i++) {
        if (i >= source_count) kiln_keep_wide(g, wanted[i].gradient);
        if (wanted[i].gradient) kiln_graph_output(g, wanted[i].gradient);
    }
    free(seeds);
}

void kiln_timing_free(kiln_timing *timing)
{
    free(timing->kernels);
    free(timing->checks);
    *timing = (kiln_timing){};
}
