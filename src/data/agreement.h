#pragma once

#include <kiln/model.h>

/* Fails if a model's class numbers cannot mean what a data set's do: their counts differ, or one
 * name has different numbers in the two. */
kiln_status kiln_classes_agree(const kiln_model_info *model, int classes, const char *const *names,
                               kiln_error *err);
