/* Runs a model on raw tensors, and times it. */
#ifndef KILN_NETWORK_H
#define KILN_NETWORK_H

#include <kiln/model.h>
#include <kiln/tensor.h>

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

/* The same, compiled once for inputs of one shape, and on tensors, which may stay on a GPU. */
typedef struct kiln_network kiln_network;

/* `model` must outlive the network, which follows changes to its parameters. */
KILN_API kiln_status kiln_network_create(kiln_model *model, kiln_device *device,
                                         const kiln_run_options *options, kiln_shape input,
                                         int layer, kiln_network **out, kiln_error *err);
KILN_API void kiln_network_free(kiln_network *network);

KILN_API kiln_shape kiln_network_output_shape(const kiln_network *network);

/* The tensors may have any type, strides and device. Returns when `output` is written. If 16-bit
 * values overflow, this and later calls run in float32. */
KILN_API kiln_status kiln_network_run(kiln_network *network, const kiln_tensor *input,
                                      kiln_tensor *output, kiln_error *err);

/* What a timing may do besides timing the whole; combine them with |. */
enum { KILN_TIME_KERNELS = 1, KILN_CHECK_KERNELS = 2 };

/* One step of a plan. */
typedef struct kiln_kernel_label {
    int layer; /* -1 if it belongs to none */
    char op[24], kernel[64];
    kiln_shape output;
} kiln_kernel_label;

typedef struct kiln_kernel_time {
    kiln_kernel_label label;
    double ms, spread_ms; /* as in kiln_timing */
    double flops, bytes;  /* of the direct algorithm, and of each operand moved once */
} kiln_kernel_time;

typedef struct kiln_kernel_check {
    kiln_kernel_label label;
    double error;  /* the largest, as a multiple of what rounding explains */
    int64_t wrong; /* values whose error is above 1 */
    bool passed;   /* a few wrong values pass where rounding may pick the side of a kink */
} kiln_kernel_check;

typedef struct kiln_timing {
    double ms, fastest_ms, slowest_ms; /* the median and the extremes */
    double spread_ms;                  /* between the quartiles */
    kiln_shape input;                  /* the first, if there are several */
    kiln_dtype dtype;
    uint64_t device_bytes;
    kiln_kernel_time *kernels; /* each timed alone; only with KILN_TIME_KERNELS */
    int kernel_count;
    kiln_kernel_check *checks; /* each against its reference; only with KILN_CHECK_KERNELS */
    int check_count;
} kiln_timing;

KILN_API void kiln_timing_free(kiln_timing *timing);

/* Times the way from an input on the device to the raw heads. */
KILN_API kiln_status kiln_time_inference(kiln_model *model, kiln_device *device,
                                         const kiln_run_options *options, unsigned extras,
                                         kiln_timing *out, kiln_error *err);

/* Times a forward pass as in training, and a backward pass from random gradients to those of all
 * parameters. There is no loss and no update, so any model will do. */
KILN_API kiln_status kiln_time_gradients(kiln_model *model, kiln_device *device,
                                         const kiln_run_options *options, unsigned extras,
                                         kiln_timing *out, kiln_error *err);

/* Zero means the default in every field. */
typedef struct kiln_dnnmark_options {
    kiln_run_options run; /* the batch defaults to the file's */
    int width, height;    /* of every input; default: the file's */
    bool backward;        /* as well as forward */
    kiln_notices notices;
} kiln_dnnmark_options;

/* Times the layers that a .dnnmark file describes. `options` may be NULL. */
KILN_API kiln_status kiln_time_dnnmark(const char *path, kiln_device *device,
                                       const kiln_dnnmark_options *options, unsigned extras,
                                       kiln_timing *out, kiln_error *err);

/* The best rates that Kiln reaches on a device: in a large matrix product, and in a copy that no
 * cache holds, whose reads and writes both count. */
typedef struct kiln_roofline {
    double flops_per_second, bytes_per_second;
} kiln_roofline;

KILN_API kiln_status kiln_measure_roofline(kiln_device *device, kiln_dtype dtype,
                                           kiln_tuning tuning, kiln_roofline *out, kiln_error *err);

#endif
