/* Darknet models: what the files of this folder share, and kiln_darknet_load() for the rest. */
#pragma once

#include "formats/darknet/bounds.h"
#include "formats/darknet/keys.h"
#include "formats/model.h"
#include "math/head.h"

/* What a parameter is, which decides how it starts. */
typedef enum kiln_block_kind {
    KILN_BLOCK_FILTERS,
    KILN_BLOCK_BIAS,
    KILN_BLOCK_GAMMA,
    KILN_BLOCK_MEAN,
    KILN_BLOCK_VARIANCE,
    KILN_BLOCK_BLEND, /* a shortcut's weights */
    KILN_BLOCK_CONSTANT,
} kiln_block_kind;

/* The order of a block of filters in a weights file. */
typedef enum kiln_block_order {
    KILN_OUTPUTS_FIRST,
    KILN_OUTPUTS_LAST,        /* flipped=1 */
    KILN_OUTPUTS_LAST_IF_OLD, /* [connected], in files from before the header had a version */
} kiln_block_order;

/* Darknet's side of one parameter. All but constants are in a weights file, in this order. */
typedef struct kiln_block {
    kiln_block_kind kind;
    kiln_block_order order;
    float *pattern; /* a constant repeats these values */
    int pattern_length;
} kiln_block;

/* The layer that feeds a head or scores a classifier's classes, whose size follows from their
 * number: slots x (fields + classes) outputs. */
typedef struct kiln_predictor {
    int layer, slots, fields;
    float objectness_prior; /* 0 for none */
} kiln_predictor;

/* A model's `description`. */
typedef struct kiln_darknet {
    kiln_cfg cfg;
    KILN_LIST(kiln_block) blocks; /* one for each of the model's parameters */
    int *first_param;             /* of each layer, and one past the last layer's */
    kiln_predictor predictors[KILN_MAX_HEADS];
    int predictor_count;
    int stride[2];   /* input pixels to a cell of the coarsest map, as (y, x) */
    bool fixed_size; /* the size of the input decides the number of parameters */
} kiln_darknet;

enum { KILN_WEIGHTS_HEADER_BYTES = 20 };

/* load.c: fills in a new model, all but its names and the values of its parameters.
 * `text` is as for kiln_cfg_read(). */
kiln_status kiln_darknet_load(const char *path, const char *text, const kiln_model_options *options,
                              const kiln_adaptation *adaptation, kiln_model *model,
                              kiln_error *err);

/* adapt.c */
kiln_status kiln_darknet_adapt(kiln_cfg *cfg, const kiln_model_options *options,
                               const kiln_adaptation *adaptation, kiln_error *err);

/* net.c: the input's size, the preprocessing and the recipe. */
kiln_status kiln_darknet_read_net(kiln_model *model, const kiln_notices *notices, kiln_error *err);

/* build.c: the survey is the first build, which also makes the parameters and the layer table. */
kiln_status kiln_darknet_survey(kiln_model *model, const kiln_notices *notices, kiln_error *err);
void kiln_darknet_build(const kiln_model *model, kiln_graph *g, const kiln_build_request *request,
                        kiln_built *out);

/* weights.c */
kiln_status kiln_darknet_read_weights(kiln_model *model, const char *path,
                                      const kiln_model_options *options, kiln_error *err);
kiln_status kiln_darknet_write_weights(const kiln_model *model, FILE *stream, kiln_error *err);
/* The same for the first so many layers alone. */
kiln_status kiln_darknet_write_layers(const kiln_model *model, int layers, FILE *stream,
                                      kiln_error *err);

/* initialise.c: gives values to the parameters that were not loaded. */
void kiln_darknet_initialise(kiln_model *model, const kiln_model_options *options);

/* save.c */
kiln_status kiln_darknet_save(kiln_model *model, const char *folder, kiln_error *err);
