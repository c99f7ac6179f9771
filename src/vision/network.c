/* Runs a model on raw tensors, and times it. */
#include "formats/model.h"
#include "math/controls.h"
#include "math/random.h"
#include "plan/benchmark.h"

#include <stdlib.h>

enum { OWN_OUTPUT = -1, RAW_HEADS = -2 };

static void choose_outputs(kiln_graph *g, const kiln_built *built, int layer)
{
    for (int h = 0; layer == RAW_HEADS && h < built->head_count; h++)
        kiln_graph_output(g, built->heads[h].raw);
    if (!g->outputs.count) kiln_graph_output(g, layer < 0 ? built->output : built->layers[layer]);
    for (size_t i = 0; layer == RAW_HEADS && i < built->other_outputs.count; i++)
        kiln_graph_output(g, built->other_outputs.items[i]);
}

static kiln_status plan_network(kiln_model *model, kiln_device *device,
                                const kiln_plan_options *options, kiln_shape input, int layer,
                                kiln_plan **out, kiln_error *err)
{
    kiln_graph g;
    kiln_built built;
    kiln_graph_init(&g);
    kiln_status status = kiln_model_build(
        model, &g, &(kiln_build_request){kiln_graph_input(&g, KILN_F32, input)}, &built, err);
    if (!status) choose_outputs(&g, &built, layer);
    if (!status) status = kiln_plan_create(&g, &model->params, device, options, out, err);
    kiln_built_release(&built);
    kiln_graph_release(&g);
    return status;
}

static kiln_status feed_and_run(kiln_plan *plan, kiln_device *device, const kiln_view *input,
                                kiln_error *err)
{
    KILN_TRY(kiln_plan_allocate(plan, NULL, err));
    const kiln_view target = kiln_plan_input(plan, 0);
    KILN_TRY(kiln_device_write(device, &target, input, err));
    KILN_TRY(kiln_plan_run(plan, err));
    return kiln_device_finish(device, err);
}

static bool fits_f16(const kiln_view *input)
{
    for (int64_t i = 0, count = kiln_count(input); i < count; i++)
        if (fabsf(((const float *)input->data)[i]) > KILN_LARGEST_F16) return false;
    return true;
}

/* Leaves a plan that has run on `input` without overflow, and its type in options->dtype. */
static kiln_status run_safely(kiln_model *model, kiln_device *device, kiln_plan_options *options,
                              const kiln_view *input, int layer, kiln_plan **plan, kiln_error *err)
{
    if (options->dtype == KILN_F16 && !fits_f16(input)) options->dtype = KILN_F32;
    KILN_TRY(plan_network(model, device, options, input->shape, layer, plan, err));
    KILN_TRY(feed_and_run(*plan, device, input, err));
    if (options->dtype == KILN_F32 || !kiln_plan_overflowed(*plan)) return KILN_OK;
    kiln_plan_free(*plan);
    *plan = NULL;
    options->dtype = KILN_F32;
    return run_safely(model, device, options, input, layer, plan, err);
}

static kiln_status options_for(kiln_device *device, const kiln_run_options *run,
                               kiln_plan_options *out, kiln_error *err)
{
    *out = (kiln_plan_options){.tuning = run ? run->tuning : KILN_TUNE_CACHED};
    return kiln_device_dtype(device, run ? run->precision : KILN_PRECISION_AUTO, false, &out->dtype,
                             err);
}

static kiln_status read_output(kiln_plan *plan, kiln_device *device, bool batched, kiln_array *out,
                               kiln_error *err)
{
    const kiln_view result = kiln_plan_output(plan, 0);
    out->values = malloc((size_t)kiln_count(&result) * sizeof(float));
    if (!out->values) return kiln_out_of_memory(err);
    const bool drops_batch = !batched && result.shape.rank > 1 && result.shape.dims[0] == 1;
    out->shape.rank = result.shape.rank - drops_batch;
    memcpy(out->shape.dims, result.shape.dims + drops_batch, out->shape.rank * sizeof(int64_t));
    const kiln_view host = kiln_view_dense(out->values, KILN_F32, &result.shape);
    return kiln_device_read(device, &host, &result, err);
}

kiln_status kiln_model_run(kiln_model *model, kiln_device *device, const kiln_run_options *options,
                           const kiln_array *input, int layer, kiln_array *out, kiln_error *err)
{
    *out = (kiln_array){0};
    const int64_t *dims = input->shape.dims;
    const bool batched = input->shape.rank == 4;
    if ((!batched && input->shape.rank != 3) || dims[batched] != model->info.channels)
        return kiln_fail(err, KILN_INVALID,
                         "the input is %s, but the model takes NCHW or CHW with %d channels",
                         kiln_shape_print(&input->shape).text, model->info.channels);
    if (layer < OWN_OUTPUT || layer >= model->info.layers)
        return kiln_fail(err, KILN_INVALID, "there is no layer %d; the model's are 0 to %d", layer,
                         model->info.layers - 1);
    const kiln_shape shape = batched ? input->shape : KILN_SHAPE(1, dims[0], dims[1], dims[2]);
    const kiln_view host = kiln_view_dense(input->values, KILN_F32, &shape);
    kiln_plan_options plan_options;
    kiln_plan *plan = NULL;
    kiln_status status = options_for(device, options, &plan_options, err);
    if (!status) status = run_safely(model, device, &plan_options, &host, layer, &plan, err);
    if (!status) status = read_output(plan, device, batched, out, err);
    kiln_plan_free(plan);
    if (status) kiln_array_free(out);
    return status;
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
    *out = (kiln_timing){0};
    kiln_plan_options plan_options;
    KILN_TRY(options_for(device, options, &plan_options, err));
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

    kiln_plan *plan = NULL;
    kiln_status status = run_safely(model, device, &plan_options, &input, RAW_HEADS, &plan, err);
    if (!status) status = kiln_time_plan(plan, extras, out, err);
    kiln_plan_free(plan);
    free(input.data);
    return status;
}

kiln_status kiln_time_gradients(kiln_model *model, kiln_device *device,
                                const kiln_run_options *options, unsigned extras, kiln_timing *out,
                                kiln_error *err)
{
    *out = (kiln_timing){0};
    kiln_graph g;
    kiln_built built;
    kiln_graph_init(&g);
    const kiln_value input = kiln_graph_input(&g, KILN_F32, input_shape(model, options));
    const kiln_value controls = kiln_graph_input(&g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls)));
    kiln_status status =
        kiln_model_build(model, &g, &(kiln_build_request){input, controls}, &built, err);
    if (!status) {
        choose_outputs(&g, &built, RAW_HEADS);
        kiln_add_backward_pass(&g, &model->params, NULL, 0);
        status = kiln_time_graph(&g, &model->params, device, options, true, extras, out, err);
    }
    kiln_built_release(&built);
    kiln_graph_release(&g);
    return status;
}

void kiln_array_free(kiln_array *array)
{
    free(array->values);
    *array = (kiln_array){0};
}
