/* Runs a network again and again on floats that the caller has prepared, and gives its output and
 * its boxes before suppression. The threshold for those may be chosen after the run. */
#pragma once

#include "base/error.h"

#include <kiln/network.h>

typedef struct kiln_forward kiln_forward;

/* `model` must outlive it. */
kiln_status kiln_forward_create(kiln_model *model, kiln_device *device, int batch,
                                kiln_forward **out, kiln_error *err);
void kiln_forward_free(kiln_forward *forward);

/* `input` is NCHW at the model's size. *output is the last layer's as Darknet lays it out, and
 * keeps its address. If 16-bit values overflow, this and later runs are in float32. */
kiln_status kiln_forward_run(kiln_forward *forward, const float *input, float **output,
                             kiln_error *err);

typedef struct kiln_proposal {
    float objectness;
    const float *row; /* centre and size as fractions of the input, then each class's score */
} kiln_proposal;

/* The boxes of image `index` of the last run whose objectness is above the threshold: by head, then
 * cell, then anchor. They last until the next call. */
kiln_status kiln_forward_proposals(kiln_forward *forward, int index, float threshold,
                                   const kiln_proposal **out, int *count, kiln_error *err);
