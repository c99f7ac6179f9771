/* An optimiser's state, and the plan that applies it to all parameters at once. */
#pragma once

#include "math/controls.h"
#include "plan/plan.h"
#include "train/adder.h"

/* The buffers are laid out as the parameters are, and the last three may be empty. `average` is of
 * the weights under UPDATE and of the squared gradients under DESCEND. */
typedef struct kiln_optimiser {
    kiln_params *params;
    kiln_device *device;
    kiln_buffer rules, gradients, velocity, average, squares, total;
    float *weights;
    kiln_plan *plan, *gathering;
    kiln_adder adder;
} kiln_optimiser;

typedef struct kiln_optimiser_kind {
    kiln_op_id op; /* KILN_OP_UPDATE or KILN_OP_DESCEND */
    bool averages;
    bool adam; /* Darknet's, under UPDATE */
} kiln_optimiser_kind;

/* `controls` is the device address of the op's kiln_controls or kiln_descent. Release the optimiser
 * even after a failure. */
kiln_status kiln_optimiser_init(kiln_optimiser *optimiser, kiln_params *params, kiln_device *device,
                                kiln_optimiser_kind kind, void *controls, kiln_error *err);
void kiln_optimiser_release(kiln_optimiser *optimiser);

/* Has steps apply the total that kiln_optimiser_gather() makes of their passes. `controls` is the
 * device address of a pass's. */
kiln_status kiln_optimiser_expect_passes(kiln_optimiser *optimiser, kiln_controls *controls,
                                         kiln_error *err);

/* Has steps apply the sum over all ranks, which may be NULL. It comes after the call above. */
kiln_status kiln_optimiser_expect_ranks(kiln_optimiser *optimiser, kiln_ranks *ranks,
                                        const kiln_notices *notices, kiln_error *err);

/* These queue their work. Gathering does nothing unless passes are expected. */
kiln_status kiln_optimiser_gather(kiln_optimiser *optimiser, kiln_error *err);
kiln_status kiln_optimiser_apply(kiln_optimiser *optimiser, kiln_error *err);
kiln_status kiln_optimiser_adopt_average(kiln_optimiser *optimiser, kiln_error *err);

/* Of device memory, with the weights. */
size_t kiln_optimiser_bytes(const kiln_optimiser *optimiser);
