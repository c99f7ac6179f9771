/* What a run started from, so that resuming it can tell the same files from others. */
#pragma once

#include <kiln/train.h>

/* Hashes of the contents, since files move; 0 for none. */
typedef struct kiln_origin_marks {
    uint64_t model, weights;
} kiln_origin_marks;

/* `weights` may be NULL. */
kiln_status kiln_mark_origin(const char *model, const char *weights, kiln_origin_marks *out,
                             kiln_error *err);

/* Fails if the options name a model or weights that are neither the run's first nor its own. */
kiln_status kiln_require_origin(const kiln_train_options *options, const kiln_origin_marks *origin,
                                kiln_error *err);

/* Follows the training images' sizes and labels but not their paths, so a data set may be moved. */
uint64_t kiln_mark_data(const kiln_dataset *dataset);
