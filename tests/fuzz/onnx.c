/* Fuzzes the reader of ONNX files. A model that loads, and is small, is also run and exported. */
#include "support/models.h"

#include <kiln/export.h>
#include <stdlib.h>

enum { BATCH = 2, MOST_ELEMENTS = 1 << 14, MOST_FLOPS = 1 << 22 };

static bool is_small(const kiln_model *model)
{
    const kiln_model_info *info = &model->info;
    bool small = (int64_t)info->channels * info->height * info->width <= MOST_ELEMENTS;
    for (const kiln_layer_info *layer = model->layers; layer < model->layers + info->layers;
         layer++)
        small &= kiln_shape_count(&layer->output) <= MOST_ELEMENTS && layer->flops <= MOST_FLOPS;
    return small;
}

static void run(kiln_model *model)
{
    const kiln_model_info *info = &model->info;
    kiln_array input = {KILN_SHAPE(BATCH, info->channels, info->height, info->width)}, output = {};
    input.values = calloc(kiln_shape_count(&input.shape), sizeof *input.values);
    kiln_device *device;
    if (!kiln_device_open("cpu", 1, &device, nullptr))
        kiln_model_run(model, device, &(kiln_run_options){.tuning = KILN_TUNE_NEVER}, &input, -1,
                       &output, nullptr);
    kiln_device_free(device);
    kiln_array_free(&input);
    kiln_array_free(&output);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    kiln_model *model;
    const kiln_model_options options = {.preprocess = KILN_PREPROCESS_IMAGENET};
    if (kiln_model_load(test_write_bytes("fuzzed.onnx", bytes, size).text, &options, &model,
                        nullptr))
        return 0;
    if (is_small(model)) {
        run(model);
        kiln_model_export(model, test_write_bytes("exported.onnx", bytes, 0).text, nullptr,
                          nullptr);
    }
    kiln_model_free(model);
    return 0;
}
