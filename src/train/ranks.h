/* What ranks tell each other on the host. The rules of <kiln/ranks.h> hold for every call. */
#pragma once

#include "runtime/params.h"
#include "train/job.h"

#include <kiln/ranks.h>

/* A rank's run of `total` things that are dealt out in order. Rank 0, which also validates and
 * saves, never has more than another. */
typedef struct kiln_portion {
    int first, count;
} kiln_portion;

kiln_portion kiln_portion_of(const kiln_ranks *ranks, int total);

kiln_transport kiln_ranks_transport(const kiln_ranks *ranks);

/* Replaces each rank's values with the result over all. */
kiln_status kiln_ranks_merge(kiln_ranks *ranks, kiln_merge how, void *values, size_t count,
                             kiln_error *err);

/* Both give every rank what rank 0 has. */
kiln_status kiln_ranks_spread(kiln_ranks *ranks, void *data, size_t bytes, kiln_error *err);
kiln_status kiln_ranks_spread_params(kiln_ranks *ranks, kiln_params *params, kiln_error *err);

/* Fails unless all ranks give the same words. */
kiln_status kiln_ranks_agree(kiln_ranks *ranks, kiln_error *err, const char *format, ...)
    KILN_PRINTF(3);

/* How many ranks, with this one, use the same machine, and the same device. */
typedef struct kiln_crowd {
    int machine, device;
} kiln_crowd;

kiln_status kiln_ranks_crowd(kiln_ranks *ranks, kiln_device *device, kiln_crowd *out,
                             kiln_error *err);
