/* The state of Darknet's SGD, and the plan that applies it to all parameters at once. */
#pragma once

#include "formats/model.h"
#include "plan/plan.h"

/* The buffers are laid out as the parameters are; `average` is empty if the recipe has none. */
typedef struct kiln_optimiser {
    kiln_params *params;
    kiln_device *device;
    kiln_buffer gradients, velocity, average, rules;
    float *weights;
    kiln_plan *plan;
} kiln_optimiser;

/* `controls` is the device address of a kiln_controls. Release the optimiser even after a failure.
 */
kiln_status kiln_optimiser_init(kiln_optimiser *optimiser, kiln_model *model, kiln_device *device,
                                void *controls, kiln_error *err);
void kiln_optimiser_release(kiln_optimiser *optimiser);

/* Both queue their work. */
kiln_status kiln_optimiser_apply(kiln_optimiser *optimiser, kiln_error *err);
kiln_status kiln_optimiser_adopt_average(kiln_optimiser *optimiser, kiln_error *err);
