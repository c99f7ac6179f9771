/* An optimiser's state, and the plan that applies it to all parameters at once. */
#pragma once

#include "plan/plan.h"

/* The buffers are laid out as the parameters are; `average`, which may be empty, is of the weights
 * under UPDATE and of the squared gradients under DESCEND. */
typedef struct kiln_optimiser {
    kiln_params *params;
    kiln_device *device;
    kiln_buffer gradients, velocity, average, rules;
    float *weights;
    kiln_plan *plan;
} kiln_optimiser;

/* `op` is KILN_OP_UPDATE or KILN_OP_DESCEND, and `controls` the device address of its kiln_controls
 * or kiln_descent. Release the optimiser even after a failure. */
kiln_status kiln_optimiser_init(kiln_optimiser *optimiser, kiln_params *params, kiln_device *device,
                                kiln_op_id op, bool averages, void *controls, kiln_error *err);
void kiln_optimiser_release(kiln_optimiser *optimiser);

/* Both queue their work. */
kiln_status kiln_optimiser_apply(kiln_optimiser *optimiser, kiln_error *err);
kiln_status kiln_optimiser_adopt_average(kiln_optimiser *optimiser, kiln_error *err);
