/* All that a run needs to go on, in one safetensors file. docs/training.md has the format. */
#pragma once

#include "formats/safetensors.h"
#include "train/optimiser.h"
#include "train/origin.h"

#include <kiln/train.h>

typedef struct kiln_run_state {
    uint64_t seed;
    int passes;
    kiln_progress progress; /* of the last step done */
    kiln_origin_marks origin;
    kiln_metadata notes[3]; /* written as well, as far as they have keys; not restored */
} kiln_run_state;

/* The parameters' host values must be current. An optimiser with no buffers gives a file of
 * weights alone. */
kiln_status kiln_checkpoint_write(const char *path, const kiln_run_state *state,
                                  const kiln_optimiser *optimiser, kiln_error *err);

/* Restoring takes two calls, as the optimiser can be made only once the parameters are known. */
kiln_status kiln_checkpoint_restore_model(const kiln_safetensors *file, kiln_params *params,
                                          kiln_run_state *state, kiln_error *err);
kiln_status kiln_checkpoint_restore_optimiser(const kiln_safetensors *file,
                                              kiln_optimiser *optimiser, kiln_error *err);
