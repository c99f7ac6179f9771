/* Fuzzes the readers of model and tensor files. READ names one of the functions here. */
#include "support/models.h"

#include "formats/dnnmark/dnnmark.h"
#include "formats/npy.h"
#include "formats/safetensors.h"

#include <kiln/readers.h>
#include <stdlib.h>

void read_cfg(const char *path)
{
    test_log log;
    const kiln_model_options options = {.policy = KILN_WEIGHTS_NONE,
                                        .notices = test_log_notices(&log)};
    const kiln_adaptation adaptations[] = {{}, {.classes = 3, .steps = 100, .batch = 6}};
    for (int i = 0; i < KILN_LENGTH(adaptations); i++) {
        kiln_model *model;
        kiln_model_load_adapted(path, &options, &adaptations[i], &model, nullptr);
        kiln_model_free(model);
    }
}

void read_weights(const char *path)
{
    kiln_model *model;
    test_try_model(test_detector_cfg, (kiln_model_options){path, .policy = KILN_WEIGHTS_START},
                   nullptr, &model, nullptr);
    kiln_model_free(model);
}

void read_npy(const char *path)
{
    kiln_array array;
    kiln_npy_read(path, &array, nullptr);
    free(array.values);
}

void read_safetensors(const char *path)
{
    kiln_safetensors *file;
    kiln_safetensors_open(path, &file, nullptr);
    kiln_safetensors_close(file);
}

void read_dnnmark(const char *path)
{
    kiln_dnnmark file;
    kiln_dnnmark_read(path, nullptr, &file, nullptr);
    kiln_dnnmark_release(&file);
}

static kiln_device *cpu(void)
{
    static kiln_device *device;
    if (!device && kiln_device_open("cpu", 1, &device, nullptr)) abort();
    return device;
}

void read_csv(const char *path)
{
    kiln_tensor *table;
    kiln_read_csv(path, 0, cpu(), &table, nullptr);
    kiln_tensor_free(table);
}

void read_idx(const char *path)
{
    kiln_tensor *samples;
    kiln_read_idx(path, cpu(), &samples, nullptr);
    kiln_tensor_free(samples);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    READ(test_write_bytes("fuzzed", bytes, size).text);
    return 0;
}
