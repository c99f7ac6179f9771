/* The chart of a training run: loss and score against step. */
#pragma once

#include "draw/history.h"

#define CHART_NAME "chart.png"

/* Draws the folder's chart from its log, on an axis of `steps` steps. */
kiln_status chart_save(const char *folder, int steps, kiln_error *err);

kiln_status chart_write(const history *run, int steps, const char *path, kiln_error *err);
