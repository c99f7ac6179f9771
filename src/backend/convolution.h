/* Both convolution ops as plain convolutions on strided memory, so that one set of kernels serves
 * the forward pass and the data gradient. A transposed convolution of stride s becomes s x s of
 * them, each with every s-th tap, reversed, and writing every s-th pixel. */
#pragma once

#include "graph/op.h"

/* Channels are adjacent; strides are in elements. */
typedef struct kiln_map {
    void *data;
    int height, width;
    int64_t image, row, pixel;
} kiln_map;

typedef struct kiln_filters {
    const float *data;
    int64_t group, filter, channel, row, column;
} kiln_filters;

typedef struct kiln_convolution {
    kiln_map x, y, residual;
    kiln_filters filters;
    const float *scale, *bias;
    bool has_residual;
    int batch, groups;
    int depth, count;   /* a group's input channels and filters */
    kiln_window window; /* its pad_after is whatever the output's size implies */
    kiln_activation activation;
    float after_slope; /* of the activation after the residual, below zero */
} kiln_convolution;

enum { KILN_MAX_PHASES = 4 };

#define KILN_CONVOLUTIONS (KILN_OP_BIT(CONV) | KILN_OP_BIT(CONV_TRANSPOSE))

/* Returns how many it wrote: 0 if the call cannot be put this way. */
int kiln_convolutions_of(const kiln_call *call, kiln_convolution *out);

kiln_map kiln_map_of(const kiln_view *view);

KILN_INLINE int kiln_taps(const kiln_window *window)
{
    return window->size[0] * window->size[1];
}

KILN_INLINE int kiln_output_pixels(const kiln_convolution *c)
{
    return c->batch * c->y.height * c->y.width;
}

/* A tap of filter `k` of `group`, with the scale folded in. */
KILN_INLINE float kiln_filter_tap(const kiln_convolution *c, int group, int k, int channel, int row,
                                  int column)
{
    const kiln_filters *f = &c->filters;
    const float tap = f->data[group * f->group + k * f->filter + channel * f->channel +
                              row * f->row + column * f->column];
    return c->scale ? tap * c->scale[group * c->count + k] : tap;
}
