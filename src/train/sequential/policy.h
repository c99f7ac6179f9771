/* What a fit's options prescribe for each step. */
#pragma once

#include "formats/model.h"
#include "math/descent.h"

#include <kiln/layers.h>

/* Checks the options, and puts the defaults in place of zeros. */
kiln_status kiln_settle_options(kiln_fit_options *options, kiln_error *err);

/* The same schedule in a recipe's terms. Ask it for the rate after so many steps done. */
kiln_schedule kiln_schedule_of(const kiln_fit_options *options, int steps_per_epoch);

/* `step` counts from 1. */
kiln_descent kiln_descent_at(const kiln_optimiser_options *options, double rate, int step);

typedef struct kiln_plateau {
    double best; /* the lowest loss so far */
    int waited;  /* epochs since then, or since the rate last fell */
} kiln_plateau;

/* Takes an epoch's loss, and gives the rate for the next. */
double kiln_plateau_rate(kiln_plateau *plateau, const kiln_rate_schedule *schedule, double rate,
                         double loss);
