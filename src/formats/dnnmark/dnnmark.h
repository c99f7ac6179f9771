/* DNNMark's .dnnmark files, which list layers to be timed alone or in chains. */
#pragma once

#include "base/text.h"
#include "graph/graph.h"
#include "runtime/params.h"

typedef enum kiln_dnnmark_kind {
    KILN_DNNMARK_CONVOLUTION,
    KILN_DNNMARK_POOLING,
    KILN_DNNMARK_LRN,
    KILN_DNNMARK_ACTIVATION,
    KILN_DNNMARK_FULLY_CONNECTED,
    KILN_DNNMARK_SOFTMAX,
    KILN_DNNMARK_BATCH_NORM,
    KILN_DNNMARK_DROPOUT,
    KILN_DNNMARK_BYPASS,
    KILN_DNNMARK_KINDS,
} kiln_dnnmark_kind;

/* The values of `mode`, in the order of their words in read.c. */
enum { KILN_DNNMARK_MAX, KILN_DNNMARK_MEAN_WITH_PADDING, KILN_DNNMARK_MEAN_WITHOUT_PADDING };
enum { KILN_DNNMARK_RELU, KILN_DNNMARK_SIGMOID, KILN_DNNMARK_TANH, KILN_DNNMARK_CLIPPED_RELU };
enum { KILN_DNNMARK_OVER_CHANNELS, KILN_DNNMARK_OVER_INSTANCE };
enum { KILN_DNNMARK_PER_ACTIVATION, KILN_DNNMARK_SPATIAL };

/* The values of `softmax_algo`. */
enum { KILN_DNNMARK_ACCURATE, KILN_DNNMARK_FAST, KILN_DNNMARK_LOG };

/* Fields are named after their keys. Pairs are (h, w). */
typedef struct kiln_dnnmark_layer {
    kiln_dnnmark_kind kind;
    int line;
    const char *name, *previous_layer;
    int previous; /* the layer that it reads, or -1 if it has an input of its own */
    int input[4]; /* n, c, h, w */
    int mode;     /* whichever *_mode its kind has */
    int num_output, kernel_size[2], pad[2], stride[2];
    int no_propagation, softmax_algo, local_size, random_seed;
    double alpha, beta, k, epsilon, dropout_probability;
} kiln_dnnmark_layer;

typedef struct kiln_dnnmark {
    const char *path;
    kiln_lines lines; /* which the names point into */
    KILN_LIST(kiln_dnnmark_layer) layers;
} kiln_dnnmark;

/* The caller releases *out, also after a failure. `path` must outlive it. */
kiln_status kiln_dnnmark_read(const char *path, const kiln_notices *notices, kiln_dnnmark *out,
                              kiln_error *err);
void kiln_dnnmark_release(kiln_dnnmark *file);

/* Adds the layer to the graph, and its parameters to `params`. Failures go to the graph. */
kiln_value kiln_dnnmark_lower(const kiln_dnnmark_layer *layer, kiln_graph *g, kiln_params *params,
                              kiln_value x);
