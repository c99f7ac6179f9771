/* What a sequential model is. Inside it every value is a map: a vector has a single pixel. */
#pragma once

#include "formats/model.h"
#include "train/checkpoint.h"

#include <kiln/layers.h>

enum { KILN_LAYER_TYPES = KILN_LAYER_SOFTMAX + 1 };

struct kiln_sequential {
    kiln_device *device;
    kiln_shape sample;
    int count;
    kiln_layer_spec *specs;
    kiln_layer_info *layers;
    kiln_params params;
};

const char *kiln_layer_type_name(kiln_layer_type type);

/* `samples` of a sample's shape, as a map. */
kiln_shape kiln_map_shape(int64_t samples, const kiln_shape *sample);

/* The shape of one sample's result. */
kiln_shape kiln_sequential_output(const kiln_sequential *model);

/* Checks the specs, and makes the parameters and the layers' descriptions from them. */
kiln_status kiln_sequential_lay_out(kiln_sequential *model, kiln_error *err);

/* Sets the output and the tracked statistics of *out, which the caller releases. */
void kiln_sequential_build(const kiln_sequential *model, kiln_graph *g,
                           const kiln_build_request *request, kiln_built *out);

/* A checkpoint that also describes the layers, which takes the state's first note. */
kiln_status kiln_sequential_write(kiln_sequential *model, const char *path, kiln_run_state state,
                                  const kiln_optimiser *optimiser, kiln_error *err);

/* Fails unless the file describes the model's own layers. */
kiln_status kiln_sequential_restore(kiln_sequential *model, const kiln_safetensors *file,
                                    kiln_run_state *state, kiln_error *err);
