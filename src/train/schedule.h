/* What a recipe prescribes for each step. Steps count from 1. */
#pragma once

#include "formats/model.h"
#include "math/controls.h"

double kiln_rate_at(const kiln_schedule *schedule, uint64_t seed, int step);

/* The controls of the update that ends a step of so many passes. */
kiln_controls kiln_step_controls(const kiln_recipe *recipe, uint64_t seed, int step, int passes);

/* Those of one pass. Gathering all passes by theirs and then updating moves the running statistics
 * as Darknet does, which moves them after each pass. */
kiln_controls kiln_pass_controls(const kiln_recipe *recipe, uint64_t seed, int step, int pass,
                                 int passes);

/* The step after which the average of the weights replaces them, or 0. */
int kiln_average_due(const kiln_recipe *recipe);

typedef struct kiln_size {
    int width, height;
} kiln_size;

/* Step 1 has the largest size. */
kiln_size kiln_size_at(const kiln_model *model, uint64_t seed, int step);
