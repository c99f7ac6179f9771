/* Takes a model through a set of samples that stays on its device. A plan picks its own batch, so
 * the host queues the whole sweep and waits once. */
#pragma once

#include "math/descent.h"
#include "train/sequential/model.h"

typedef struct kiln_sweep kiln_sweep;

typedef enum kiln_sweep_purpose {
    KILN_TO_PREDICT,
    KILN_TO_EVALUATE,
    KILN_TO_LEARN
} kiln_sweep_purpose;

/* The options that are not about learning need only a loss and a batch. */
kiln_status kiln_sweep_create(kiln_sequential *model, kiln_sweep_purpose purpose,
                              kiln_examples examples, const kiln_fit_options *options,
                              kiln_sweep **out, kiln_error *err);
void kiln_sweep_free(kiln_sweep *sweep);

int kiln_sweep_steps(const kiln_sweep *sweep);
kiln_optimiser *kiln_sweep_optimiser(kiln_sweep *sweep);

/* Where to put the rule for one step of the next run. Steps and epochs count from 0 here. */
kiln_descent *kiln_sweep_descent(kiln_sweep *sweep, int step);

kiln_status kiln_sweep_run(kiln_sweep *sweep, int epoch, kiln_metrics *out, kiln_error *err);
