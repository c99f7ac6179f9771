/* Takes batches of images through a model's preprocessing and network, in one plan that writes its
 * outputs straight into host memory. Detectors and classifiers differ only in how the plan ends. */
#pragma once

#include "formats/model.h"
#include "plan/plan.h"

#include <kiln/image.h>

/* Adds the plan's outputs. It may add one input, a single float: the setting of each run. */
typedef void kiln_ending(kiln_graph *g, const kiln_model *model, const kiln_built *built);

typedef struct kiln_runner {
    kiln_model *model;
    kiln_device *device;
    kiln_ending *ending;
    int batch, output_count;
    kiln_plan_options options;
    kiln_plan *plan;
    kiln_ragged frames;
    kiln_buffer planes; /* on the device, in place of the frames */
    kiln_buffer outputs;
    bool has_setting;
    float setting; /* as the device has it */
} kiln_runner;

/* `options` may be NULL. The caller closes the runner, also after a failure; a zeroed one is
 * closed.
 */
kiln_status kiln_runner_open(kiln_runner *runner, kiln_model *model, kiln_device *device,
                             const kiln_run_options *options, kiln_ending *ending, kiln_error *err);
void kiln_runner_close(kiln_runner *runner);

/* Runs as many of the images as a batch holds, and waits until kiln_plan_output() can be read. If
 * 16-bit values overflow, it runs them again in float32, and keeps to that. */
kiln_status kiln_runner_run(kiln_runner *runner, const kiln_image *images, int count, float setting,
                            kiln_error *err);

/* The same two for a runner that skips the preprocessing. `planes` is a whole batch, NCHW at the
 * model's size, or NULL to run the last one again. */
kiln_status kiln_runner_open_planes(kiln_runner *runner, kiln_model *model, kiln_device *device,
                                    const kiln_run_options *options, kiln_ending *ending,
                                    kiln_error *err);
kiln_status kiln_runner_run_planes(kiln_runner *runner, const float *planes, float setting,
                                   kiln_error *err);

/* The failure for an output that is not a number. */
kiln_status kiln_fail_diverged(kiln_error *err);
