/* One section on its way into a graph, and the tools that every kind of section uses.
 * A section's function reads its keys and adds its ops each time the model is built. It reads all
 * its keys before it gives up, as the ones that it leaves are reported as unknown. */
#pragma once

#include "formats/darknet/darknet.h"
#include "graph/ops.h"

/* Input pixels to a cell of a map, as (y, x). */
typedef struct kiln_scale {
    double of[2];
} kiln_scale;

typedef struct kiln_layer {
    int number;
    kiln_keys *keys;
    kiln_graph *g;
    kiln_value x;                           /* the previous layer's output */
    int64_t batch, channels, height, width; /* of x */
    kiln_scale *scales; /* of each layer's output; this one's starts as that of x */
    int owner;          /* the layer whose parameters this one uses */
    const kiln_build_request *request;
    kiln_built *built;
    const kiln_model *model;
    kiln_model *surveyed; /* the same model during its survey, else NULL */
} kiln_layer;

static inline bool kiln_layer_failed(const kiln_layer *layer)
{
    return layer->keys->status || layer->g->status;
}

/* Says that the cfg is wrong at `key`, and evaluates to KILN_NONE. */
#define kiln_layer_fail(layer, key, ...)                                                           \
    (kiln_key_fail((layer)->keys, key, KILN_BAD_FILE, __VA_ARGS__), KILN_NONE)

/* Appends to the layer's details in the layer table. */
void kiln_layer_describe(const kiln_layer *layer, const char *format, ...) KILN_PRINTF(2);

/* Records that the output's cells are that many times further apart than the input's. */
void kiln_layer_rescale(kiln_layer *layer, double y, double x);

/* Reads a required list of earlier layers, made absolute, and returns its length. */
int kiln_layer_sources(kiln_layer *layer, const char *key, int *out, int capacity);

/* The survey makes the parameter, so a section must ask in the order of the weights file.
 * Returns its index, or -1 after a failure. */
int kiln_layer_param(kiln_layer *layer, const char *name, kiln_shape shape, kiln_block block);
kiln_value kiln_layer_value(const kiln_layer *layer, int param);

/* A parameter that repeats `pattern`, and is neither learnt nor stored. */
kiln_value kiln_layer_constant(kiln_layer *layer, const char *name, kiln_shape shape,
                               const float *pattern, int length);
