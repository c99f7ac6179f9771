#pragma once

#include <kiln/model.h>

/* Fails unless a detector meets data with boxes, or a classifier data without. */
kiln_status kiln_dataset_suits(bool has_boxes, bool is_detector, kiln_error *err);

/* Fails if a model's class numbers cannot mean what a data set's do: their counts differ, or one
 * name has different numbers in the two. */
kiln_status kiln_classes_agree(const kiln_model_info *model, int classes, const char *const *names,
                               kiln_error *err);

/* Gives each of a classification data set's classes its number in the model: by name if the model
 * has all the names, as folders have no order and may be only some of its classes; else by
 * position, if kiln_classes_agree(). `numbers` has room for `classes`. */
kiln_status kiln_match_classes(const kiln_model_info *model, int classes, const char *const *names,
                               int *numbers, kiln_error *err);
