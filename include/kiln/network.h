/* Runs a model on raw tensors, and times it. */
#ifndef KILN_NETWORK_H
#define KILN_NETWORK_H

#include <kiln/device.h>
#include <kiln/model.h>

/* Zero means the default in every field. */
typedef struct kiln_run_options {
    int batch; /* default: 1 */
    kiln_precision precision;
    kiln_tuning tuning;
} kiln_run_options;

/* Dense float32 values in C order. */
typedef struct kiln_array {
    kiln_shape shape;
    float *values;
} kiln_array;

KILN_API void kiln_array_free(kiln_array *array);

/* Gives the output of layer number `layer` (-1: the network's own output) for `input`, which is
 * NCHW or CHW at any size that the model can take. The output has a batch axis only if the input
 * has. `options->batch` is ignored. The caller frees *out with kiln_array_free(). */
KILN_API kiln_status kiln_model_run(kiln_model *model, kiln_device *device,
                                    const kiln_run_options *options, const kiln_array *input,
                                    int layer, kiln_array *out, kiln_error *err);

typedef struct kiln_kernel_time {
    int layer; /* -1 if it belongs to none */
    char op[24], kernel[64];
    kiln_shape output;
    double ms, flops, bytes;
} kiln_kernel_time;

typedef struct kiln_timing {
    double ms, fastest_ms, slowest_ms; /* the median and the extremes */
    kiln_dtype dtype;
    uint64_t device_bytes;
    kiln_kernel_time *kernels; /* each timed alone; only if asked for */
    int kernel_count;
} kiln_timing;

KILN_API void kiln_timing_free(kiln_timing *timing);

/* Times the way from an input on the device to the raw heads. */
KILN_API kiln_status kiln_time_inference(kiln_model *model, kiln_device *device,
                                         const kiln_run_options *options, bool each_kernel,
                                         kiln_timing *out, kiln_error *err);

#endif
