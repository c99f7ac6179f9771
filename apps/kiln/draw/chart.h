/* The chart of a training run: loss and mAP against step. */
#pragma once

#include "base/error.h"

#define CHART_NAME "chart.png"

/* Draws the folder's chart from its log, on an axis of `steps` steps. */
kiln_status chart_save(const char *folder, int steps, kiln_error *err);
