/* Scores a model on the valid split while it trains. */
#pragma once

#include <kiln/classify.h>
#include <kiln/train.h>

/* A zeroed one is ready; it makes its detector or classifier at the first use. */
typedef struct kiln_validator {
    kiln_detector *detector;
    kiln_classifier *classifier;
} kiln_validator;

/* Fills in the scores of `progress`. The other arguments must be the same on every call. */
kiln_status kiln_validate(kiln_validator *validator, kiln_model *model, kiln_device *device,
                          const kiln_run_options *options, const kiln_dataset *dataset,
                          kiln_progress *progress, kiln_error *err);
void kiln_validator_release(kiln_validator *validator);
