/* Times a launch's tactics on noise, in memory of their own. */
#pragma once

#include "runtime/device.h"

enum { KILN_FINALISTS = 8, KILN_CONTEXT = 3 };

/* Memory for a launch and its neighbours. A zeroed one is empty. */
typedef struct kiln_ground {
    kiln_buffer memory[KILN_CONTEXT];
} kiln_ground;

void kiln_ground_release(kiln_ground *ground);

/* The tactics that were fastest alone, in that order. Those of a long kernel are only one. */
typedef struct kiln_finalists {
    kiln_tactic tactics[KILN_FINALISTS];
    int count;
} kiln_finalists;

/* The addresses of the launches' views are still their offsets within their homes. */
kiln_status kiln_try_alone(kiln_device *device, kiln_ground *ground, const kiln_launch *launch,
                           const kiln_tactic *tactics, int count, kiln_finalists *out,
                           kiln_error *err);

/* Gives `launch` the finalist that is fastest between its neighbours, which may be NULL. A short
 * kernel starts while the one before it ends, if the two fit a multiprocessor together. */
kiln_status kiln_try_between(kiln_device *device, kiln_ground *ground, const kiln_launch *before,
                             kiln_launch *launch, const kiln_launch *after,
                             const kiln_finalists *finalists, kiln_error *err);
