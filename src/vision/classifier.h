/* What the rest of the library may know of a classifier. */
#pragma once

#include "vision/runner.h"

#include <kiln/classify.h>

struct kiln_classifier {
    kiln_runner runner; /* its one output is each image's scores */
};

/* Fails unless the model's classes allow `top` guesses. */
kiln_status kiln_check_top(const kiln_model *model, int top, kiln_error *err);
