/* Makes and describes a sequential model. */
#include "train/sequential/model.h"

#include "math/random.h"

#include <inttypes.h>
#include <stdlib.h>

kiln_shape kiln_map_shape(int64_t samples, const kiln_shape *sample)
{
    kiln_shape map = KILN_SHAPE(samples, 1, 1, 1);
    memcpy(map.dims + 1, sample->dims, sample->rank * sizeof *map.dims);
    return map;
}

kiln_shape kiln_sequential_output(const kiln_sequential *model)
{
    const kiln_shape *batch = &model->layers[model->count - 1].output;
    return (kiln_shape){batch->rank - 1, {batch->dims[1], batch->dims[2], batch->dims[3]}};
}

static void initialise(kiln_params *params, int index, uint64_t seed)
{
    const kiln_param *param = &params->list.items[index];
    const kiln_view values = kiln_params_view(params, params->host, index);
    const int64_t count = kiln_count(&values), *dims = param->shape.dims;
    if (param->role == KILN_PARAM_WEIGHT) {
        const float bound = sqrtf(6.f / (float)((dims[0] + dims[1]) * dims[2] * dims[3]));
        kiln_random random = kiln_random_stream(seed, KILN_FOR_WEIGHTS, 0, index);
        for (int64_t i = 0; i < count; i++)
            kiln_store(&values, i, kiln_random_uniform(&random, -bound, bound));
    } else if (strstr(param->name, "gamma") || strstr(param->name, "variance")) {
        for (int64_t i = 0; i < count; i++)
            kiln_store(&values, i, 1);
    }
}

static kiln_status set_up(kiln_sequential *model, const kiln_layer_spec *layers, uint64_t seed,
                          kiln_error *err)
{
    model->specs = calloc(model->count, sizeof *model->specs);
    model->layers = calloc(model->count, sizeof *model->layers);
    if (!model->specs || !model->layers) return kiln_out_of_memory(err);
    memcpy(model->specs, layers, model->count * sizeof *layers);
    KILN_TRY(kiln_sequential_lay_out(model, err));
    KILN_TRY(kiln_params_allocate(&model->params, err));
    for (size_t i = 0; i < model->params.list.count; i++)
        initialise(&model->params, (int)i, seed);
    return KILN_OK;
}

kiln_status kiln_sequential_create(kiln_device *device, kiln_dtype dtype, kiln_shape sample,
                                   const kiln_layer_spec *layers, int count, uint64_t seed,
                                   kiln_sequential **out, kiln_error *err)
{
    *out = nullptr;
    if (dtype != KILN_F32 && dtype != KILN_F64)
        return kiln_fail(err, KILN_INVALID, "a model's type is f32 or f64");
    if (sample.rank != 1 && sample.rank != 3)
        return kiln_fail(err, KILN_INVALID,
                         "a sample is a vector or channels x height x width, but this has %d axes",
                         sample.rank);
    if (count < 1) return kiln_fail(err, KILN_INVALID, "a model needs at least one layer");
    kiln_sequential *model = calloc(1, sizeof *model);
    if (!model) return kiln_out_of_memory(err);
    *model = (kiln_sequential){kiln_device_hold(device), sample, count};
    kiln_params_init(&model->params);
    model->params.dtype = dtype;
    const kiln_status status = set_up(model, layers, seed, err);
    if (status)
        kiln_sequential_free(model);
    else
        *out = model;
    return status;
}

void kiln_sequential_free(kiln_sequential *model)
{
    if (!model) return;
    kiln_params_release(&model->params);
    kiln_device_free(model->device);
    free(model->specs);
    free(model->layers);
    free(model);
}

const kiln_layer_info *kiln_sequential_layers(const kiln_sequential *model, int *count)
{
    *count = model->count;
    return model->layers;
}

void kiln_sequential_summary(const kiln_sequential *model, FILE *stream)
{
    uint64_t total = 0;
    fprintf(stream, "%5s  %-17s %-11s %-16s %10s\n", "layer", "type", "", "output", "parameters");
    for (int i = 0; i < model->count; i++) {
        const kiln_layer_info *layer = &model->layers[i];
        fprintf(stream, "%5d  %-17s %-11s %-16s %10" PRIu64 "\n", i, layer->kind, layer->details,
                kiln_shape_print(&layer->output).text, layer->parameters);
        total += layer->parameters;
    }
    fprintf(stream, "%" PRIu64 " parameters of %s\n", total, kiln_dtype_name(model->params.dtype));
}
