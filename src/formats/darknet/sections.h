/* The kinds of section. A new one is a function in sections/ and a row in sections.c. */
#pragma once

#include "formats/darknet/layer.h"

/* Adds the section's ops, and returns its output. */
typedef kiln_value kiln_lowering(kiln_layer *layer);

typedef struct kiln_section_kind {
    const char *name, *alias;
    kiln_lowering *lower; /* NULL if Kiln refuses the section */
    const char *feature;  /* what the refusal calls it */
    bool is_head;
    kiln_head_kind head;
} kiln_section_kind;

/* Fails unless the cfg starts with [net] and Kiln supports the kind of every layer. */
kiln_status kiln_sections_check(const kiln_cfg *cfg, kiln_error *err);

/* NULL only for a cfg that fails that check. */
const kiln_section_kind *kiln_section_kind_of(const kiln_cfg *cfg, int layer);
bool kiln_follows_convolution(const kiln_cfg *cfg, int layer);
bool kiln_ends_with_loss(const kiln_cfg *cfg); /* a [softmax] or a [cost] */

/* The layer with an output for each class that a classifier's [softmax] or [cost] reads, through
 * layers that keep the channels; -1 if there is none. */
int kiln_scoring_layer(const kiln_cfg *cfg);

/* sections/activation.c */
typedef struct kiln_named_activation kiln_named_activation;
const kiln_named_activation *kiln_read_activation(kiln_layer *layer, const char *fallback);
kiln_value kiln_layer_activate(kiln_layer *layer, const kiln_named_activation *f, kiln_value x);
kiln_lowering kiln_lower_activation;

/* function(x) / (0.0001 + its sum along the axis), optionally of x less its maximum there. */
kiln_value kiln_normalise_across(kiln_graph *g, kiln_value x, int axis, kiln_activation function,
                                 bool less_largest);

/* sections/window.c: stride, stride_x, stride_y and antialiasing. */
typedef struct kiln_stride {
    int both;      /* the `stride` key alone */
    int total[2];  /* as (y, x) */
    int window[2]; /* of the layer itself: 1 where a blur applies the stride */
    int antialiasing;
} kiln_stride;
kiln_stride kiln_read_stride(kiln_layer *layer);
kiln_value kiln_layer_antialias(kiln_layer *layer, const kiln_stride *stride, kiln_value x);
void kiln_describe_window(const kiln_layer *layer, int size, const kiln_stride *stride);

/* sections/convolution.c */
kiln_lowering kiln_lower_convolutional, kiln_lower_connected, kiln_lower_batchnorm;

/* sections/pool.c */
kiln_lowering kiln_lower_maxpool, kiln_lower_local_avgpool, kiln_lower_avgpool;

/* sections/merge.c */
kiln_lowering kiln_lower_route, kiln_lower_shortcut, kiln_lower_scale_channels, kiln_lower_sam;

/* sections/rearrange.c */
kiln_lowering kiln_lower_upsample, kiln_lower_reorg, kiln_lower_reorg3d, kiln_lower_crop,
    kiln_lower_empty;

/* sections/classifier.c */
kiln_lowering kiln_lower_dropout, kiln_lower_softmax, kiln_lower_cost;

/* sections/head.c */
kiln_lowering kiln_lower_yolo, kiln_lower_gaussian_yolo, kiln_lower_region;

/* Reads a head's `classes`, `num`, `anchors` and `mask`; `out` already has its kind. */
void kiln_read_head_layout(kiln_keys *keys, kiln_head *out);
