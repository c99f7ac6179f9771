/* Sums a buffer of device memory over all ranks, in place: with NCCL where each rank has a GPU of
 * its own, and otherwise over MPI, through pinned memory if the device is a GPU. */
#pragma once

#include "train/ranks.h"

/* A zeroed adder does nothing. */
typedef struct kiln_adder {
    kiln_ranks *ranks;
    const kiln_buffer *values;
    kiln_dtype dtype;
    void *link; /* the back end's */
    kiln_buffer staged;
} kiln_adder;

/* `values` are f32 or f64, and must outlive the adder. Release it even after a failure. */
kiln_status kiln_adder_init(kiln_adder *adder, kiln_ranks *ranks, const kiln_buffer *values,
                            kiln_dtype dtype, const kiln_notices *notices, kiln_error *err);
void kiln_adder_release(kiln_adder *adder);

/* In order with the device's work. */
kiln_status kiln_adder_run(kiln_adder *adder, kiln_error *err);
