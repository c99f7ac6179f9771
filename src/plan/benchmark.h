/* Measures whole graphs and plans, on data that means nothing. */
#pragma once

#include "plan/plan.h"

/* Does the `extras` (see kiln/network.h) and appends what they find. The plan must have run. */
kiln_status kiln_plan_examine(kiln_plan *plan, unsigned extras, kiln_timing *out, kiln_error *err);

/* Fills in all of *out. The plan must have run. */
kiln_status kiln_time_plan(kiln_plan *plan, unsigned extras, kiln_timing *out, kiln_error *err);

/* Asks first, as a host may grant memory that it lacks and end the process when it is touched. */
kiln_status kiln_require_room(kiln_device *device, uint64_t bytes, kiln_error *err);

/* Gives a plan that has run once, with noise in its float inputs and zeros in the others.
 * The caller frees *out, also after a failure. */
kiln_status kiln_plan_on_noise(const kiln_graph *g, kiln_params *params, kiln_device *device,
                               const kiln_plan_options *options, kiln_plan **out, kiln_error *err);

/* Plans the graph and times it on noise. `options` may be NULL, and its batch is ignored. */
kiln_status kiln_time_graph(const kiln_graph *g, kiln_params *params, kiln_device *device,
                            const kiln_run_options *options, bool learning, unsigned extras,
                            kiln_timing *out, kiln_error *err);

/* Adds an input for the gradient of each output, and outputs for the gradients of the `sources` and
 * of the parameters that are learnt. */
void kiln_add_backward_pass(kiln_graph *g, const kiln_params *params, const kiln_value *sources,
                            int source_count);
