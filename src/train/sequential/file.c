/* A sequential model's file: a checkpoint, with the layers as JSON in its metadata. */
#include "train/sequential/model.h"

#include <jansson.h>
#include <stdlib.h>

#define KEY "sequential"
#define LAYER_FORMAT "{s:s, s:i, s:i, s:i, s:i, s:i, s:b, s:f}"

/* NULL if memory ran out. */
static json_t *description_of(const kiln_sequential *model)
{
    json_t *sample = json_array(), *layers = json_array();
    int failures = 0;
    for (int axis = 0; axis < model->sample.rank; axis++)
        failures += json_array_append_new(sample, json_integer(model->sample.dims[axis]));
    for (int i = 0; i < model->count; i++) {
        const kiln_layer_spec *s = &model->specs[i];
        failures += json_array_append_new(
            layers,
            json_pack(LAYER_FORMAT, "type", kiln_layer_type_name(s->type), "outputs", s->outputs,
                      "size", s->size, "stride", s->stride, "pad", s->pad, "groups", s->groups,
                      "no_bias", s->no_bias, "value", (double)s->value));
    }
    json_t *root = json_pack("{s:s, s:o, s:o}", "dtype", kiln_dtype_name(model->params.dtype),
                             "sample", sample, "layers", layers);
    if (!failures) return root;
    json_decref(root);
    return nullptr;
}

static json_t *description_in(const kiln_safetensors *file)
{
    const char *text = kiln_safetensors_metadata(file, KEY);
    return text ? json_loads(text, 0, nullptr) : nullptr;
}

kiln_status kiln_sequential_write(kiln_sequential *model, const char *path, kiln_run_state state,
                                  const kiln_optimiser *optimiser, kiln_error *err)
{
    KILN_TRY(kiln_params_fetch(&model->params, err));
    if (!kiln_params_finite(&model->params))
        return kiln_fail(err, KILN_NOT_FINITE, "training has diverged, so %s was not written",
                         path);
    json_t *description = description_of(model);
    char *text = json_dumps(description, JSON_COMPACT);
    json_decref(description);
    if (!text) return kiln_out_of_memory(err);
    state.passes = 1;
    state.notes[0] = (kiln_metadata){KEY, text};
    const kiln_status status = kiln_checkpoint_write(path, &state, optimiser, err);
    free(text);
    return status;
}

kiln_status kiln_sequential_save(kiln_sequential *model, const char *path, kiln_error *err)
{
    return kiln_sequential_write(model, path, (kiln_run_state){},
                                 &(kiln_optimiser){&model->params, model->device}, err);
}

kiln_status kiln_sequential_restore(kiln_sequential *model, const kiln_safetensors *file,
                                    kiln_run_state *state, kiln_error *err)
{
    json_t *own = description_of(model), *stored = description_in(file);
    const bool same = json_equal(own, stored);
    json_decref(own);
    json_decref(stored);
    if (!same) return kiln_fail(err, KILN_BAD_FILE, "it has other layers than this model");
    return kiln_checkpoint_restore_model(file, &model->params, state, err);
}

static bool parse_layer(json_t *layer, kiln_layer_spec *s)
{
    const char *name;
    int no_bias;
    double value;
    if (json_unpack(layer, LAYER_FORMAT, "type", &name, "outputs", &s->outputs, "size", &s->size,
                    "stride", &s->stride, "pad", &s->pad, "groups", &s->groups, "no_bias", &no_bias,
                    "value", &value))
        return false;
    s->no_bias = no_bias;
    s->value = (float)value;
    while ((int)s->type < KILN_LAYER_TYPES && strcmp(kiln_layer_type_name(s->type), name) != 0)
        s->type++;
    return true;
}

static kiln_status create_described(json_t *description, kiln_device *device, kiln_sequential **out,
                                    kiln_error *err)
{
    const char *dtype;
    json_t *dims, *layers;
    if (json_unpack(description, "{s:s, s:o, s:o}", "dtype", &dtype, "sample", &dims, "layers",
                    &layers))
        return kiln_fail(err, KILN_BAD_FILE, "it does not describe a sequential model");
    kiln_shape sample = {(int)KILN_MIN(json_array_size(dims), KILN_MAX_RANK)};
    for (int axis = 0; axis < sample.rank; axis++)
        sample.dims[axis] = json_integer_value(json_array_get(dims, axis));
    const int count = (int)json_array_size(layers);
    kiln_layer_spec *specs = calloc(count + 1, sizeof *specs);
    kiln_status status = specs ? KILN_OK : kiln_out_of_memory(err);
    for (int i = 0; i < count && !status; i++)
        if (!parse_layer(json_array_get(layers, i), &specs[i]))
            status = kiln_fail(err, KILN_BAD_FILE, "layer %d is malformed", i);
    const bool doubles = strcmp(dtype, kiln_dtype_name(KILN_F64)) == 0;
    if (!status)
        status = kiln_sequential_create(device, doubles ? KILN_F64 : KILN_F32, sample, specs, count,
                                        0, out, err);
    free(specs);
    return status == KILN_INVALID ? KILN_BAD_FILE : status;
}

kiln_status kiln_sequential_load(const char *path, kiln_device *device, kiln_sequential **out,
                                 kiln_error *err)
{
    *out = nullptr;
    kiln_safetensors *file;
    KILN_TRY(kiln_safetensors_open(path, &file, err));
    json_t *description = description_in(file);
    kiln_status status = create_described(description, device, out, err);
    if (!status) status = kiln_sequential_restore(*out, file, &(kiln_run_state){}, err);
    json_decref(description);
    kiln_safetensors_close(file);
    if (!status) return KILN_OK;
    kiln_error_prefix(err, "%s: ", path);
    kiln_sequential_free(*out);
    *out = nullptr;
    return status;
}
