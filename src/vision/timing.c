/* Times a model's network. */
#include "formats/model.h"
#include "math/controls.h"
#include "math/random.h"
#include "plan/benchmark.h"
#include "vision/network.h"

#include <stdlib.h>

static void choose_outputs(kiln_graph *g, const kiln_built *built)
{
    for (int h = 0; h < built->head_count; h++)
        kiln_graph_output(g, built->heads[h].raw);
    if (!g->outputs.count) kiln_graph_output(g, built->output);
    for (size_t i = 0; i < built->other_outputs.count; i++)
        kiln_graph_output(g, built->other_outputs.items[i]);
}

static kiln_status plan_network(kiln_model *model, kiln_device *device,
                                const kiln_plan_options *options, kiln_shape input, kiln_plan **out,
                                kiln_error *err)
{
    kiln_graph g;
    kiln_built built;
    kiln_graph_init(&g);
    kiln_status status = kiln_model_build(
        model, &g, &(kiln_build_request){kiln_graph_input(&g, KILN_F32, input)}, &built, err);
    if (!status) choose_outputs(&g, &built);
    if (!status) status = kiln_plan_create(&g, &model->params, device, options, out, err);
    kiln_built_release(&built);
    kiln_graph_release(&g);
    return status;
}

static kiln_status feed_and_run(kiln_plan *plan, kiln_device *device, const kiln_view *input,
                                kiln_error *err)
{
    KILN_TRY(kiln_plan_allocate(plan, nullptr, err));
    const kiln_view target = kiln_plan_input(plan, 0);
    KILN_TRY(kiln_device_write(device, &target, input, err));
    KILN_TRY(kiln_plan_run(plan, err));
    return kiln_device_finish(device, err);
}

/* Leaves a plan that has run on `input` without overflow, and its type in options->dtype. */
static kiln_status run_safely(kiln_model *model, kiln_device *device, kiln_plan_options *options,
                              const kiln_view *input, kiln_plan **plan, kiln_error *err)
{
    KILN_TRY(plan_network(model, device, options, input->shape, plan, err));
    KILN_TRY(feed_and_run(*plan, device, input, err));
    if (options->dtype == KILN_F32 || !kiln_plan_overflowed(*plan)) return KILN_OK;
    kiln_plan_free(*plan);
    *plan = nullptr;
    options->dtype = KILN_F32;
    return run_safely(model, device, options, input, plan, err);
}

static kiln_shape input_shape(const kiln_model *model, const kiln_run_options *options)
{
    const kiln_model_info *info = &model->info;
    return KILN_SHAPE(options && options->batch ? options->batch : 1, info->channels, info->height,
                      info->width);
}

kiln_status kiln_time_inference(kiln_model *model, kiln_device *device,
                                const kiln_run_options *options, unsigned extras, kiln_timing *out,
                                kiln_error *err)
{
    *out = (kiln_timing){};
    kiln_plan_options plan_options;
    KILN_TRY(kiln_inference_options(device, options, &plan_options, err));
    const kiln_shape shape = input_shape(model, options);
    if (shape.dims[0] < 1 || kiln_shape_count(&shape) > KILN_MAX_ELEMENTS)
        return kiln_fail(err, KILN_UNSUPPORTED, "an input of %s is past the limit of %lld elements",
                         kiln_shape_print(&shape).text, (long long)KILN_MAX_ELEMENTS);
    const kiln_view input = kiln_view_native(
        malloc((size_t)kiln_shape_count(&shape) * sizeof(float)), KILN_F32, &shape, 0);
    if (!input.data) return kiln_out_of_memory(err);
    kiln_random random = kiln_random_stream(1, KILN_FOR_SYNTHETIC_DATA, 0, 0);
    for (int64_t i = 0, count = kiln_count(&input); i < count; i++)
        ((float *)input.data)[i] = kiln_random_uniform(&random, 0, 1);

    kiln_plan *plan = nullptr;
    kiln_status status = run_safely(model, device, &plan_options, &input, &plan, err);
    if (!status) status = kiln_time_plan(plan, extras, out, err);
    kiln_plan_free(plan);
    free(input.data);
    return status;
}

kiln_status kiln_time_gradients(kiln_model *model, kiln_device *device,
                                const kiln_run_options *options, unsigned extras, kiln_timing *out,
                                kiln_error *err)
{
    *out = (kiln_timing){};
    kiln_graph g;
    kiln_built built;
    kiln_graph_init(&g);
    const kiln_value input = kiln_graph_input(&g, KILN_F32, input_shape(model, options));
    const kiln_value controls = kiln_graph_input(&g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls)));
    kiln_status status =
        kiln_model_build(model, &g, &(kiln_build_request){input, controls}, &built, err);
    if (!status) {
        choose_outputs(&g, &built);
        kiln_add_backward_pass(&g, &model->params, nullptr, 0);
        status = kiln_time_graph(&g, &model->params, device, options, true, extras, out, err);
    }
    kiln_built_release(&built);
    kiln_graph_release(&g);
    return status;
}
