/* Times work on a device. */
#pragma once

#include "runtime/device.h"

#include <kiln/network.h>

typedef kiln_status kiln_work(void *argument, kiln_error *err);

/* Fills in the median, spread and extremes of one call of `work`, from samples that take about
 * `budget_ms` in all, after a warm-up. */
kiln_status kiln_time_work(kiln_device *device, kiln_work *work, void *argument, double budget_ms,
                           kiln_timing *out, kiln_error *err);

/* The median milliseconds of one kernel among others like it, as in a recorded plan. */
kiln_status kiln_time_launch(kiln_device *device, const kiln_launch *launch, double budget_ms,
                             double *ms, kiln_error *err);

/* Fills device memory with small values of either sign, for kernels to be timed on. */
kiln_status kiln_fill_with_noise(kiln_device *device, char *memory, size_t bytes, kiln_dtype dtype,
                                 kiln_error *err);

kiln_kernel_label kiln_label_launch(const kiln_launch *launch, int layer);
