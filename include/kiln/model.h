/* A network with its parameters, class names and preprocessing. */
#ifndef KILN_MODEL_H
#define KILN_MODEL_H

#include <kiln/types.h>

typedef struct kiln_model kiln_model;

typedef enum kiln_weights_policy {
    KILN_WEIGHTS_REQUIRED, /* a file that fits the network exactly */
    KILN_WEIGHTS_OPTIONAL, /* the same if there is a file, else random weights */
    KILN_WEIGHTS_START,    /* for training: random, but for the layers that `weights` provides */
    KILN_WEIGHTS_NONE,     /* only the description; such a model cannot run */
} kiln_weights_policy;

/* How images become the input of an ONNX model; docs/onnx.md has the details. */
typedef enum kiln_preprocess {
    KILN_PREPROCESS_STATED, /* as the file says; one that does not cannot detect or classify */
    KILN_PREPROCESS_IMAGENET,
    KILN_PREPROCESS_YOLO,
} kiln_preprocess;

/* Zero means the default in every field. */
typedef struct kiln_model_options {
    const char *weights, *names; /* default: beside the cfg, with the same stem */
    kiln_weights_policy policy;
    int width, height; /* default: the model's own */
    uint64_t seed;     /* for random weights */
    kiln_notices notices;
    kiln_preprocess preprocess;
} kiln_model_options;

typedef struct kiln_model_info {
    int width, height, channels;
    int classes;
    const char *const *names; /* one a class; numbers if the model came without names */
    bool is_detector;         /* any other model that has classes is a classifier */
    int layers;
    uint64_t parameters, weights_bytes;
} kiln_model_info;

typedef struct kiln_layer_info {
    char kind[24];     /* "convolutional" */
    char details[96];  /* "32 3x3/2 bn leaky" */
    kiln_shape output; /* at batch 1 */
    uint64_t parameters;
    double flops;
} kiln_layer_info;

/* `source` is a .cfg or .onnx file, a folder that training wrote, or a built-in name; `options` may
 * be NULL. Threads may run one model at the same time, each on its own device, unless it is
 * training. */
KILN_API kiln_status kiln_model_load(const char *source, const kiln_model_options *options,
                                     kiln_model **out, kiln_error *err);
KILN_API void kiln_model_free(kiln_model *model);

/* Writes model.cfg, model.weights and model.names into `folder`, each whole or not at all. */
KILN_API kiln_status kiln_model_save(kiln_model *model, const char *folder, kiln_error *err);

KILN_API kiln_model_info kiln_model_describe(const kiln_model *model);
KILN_API const kiln_layer_info *kiln_model_layers(const kiln_model *model);

#endif
