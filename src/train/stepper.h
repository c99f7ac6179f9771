/* Runs training steps. The host queues a few steps ahead of the device and reads their losses
 * later, so the device never waits for it. */
#pragma once

#include "formats/model.h"
#include "train/optimiser.h"
#include "train/supply.h"

typedef struct kiln_stepper kiln_stepper;

enum { KILN_STEPS_AHEAD = 4 };

typedef struct kiln_stepper_options {
    kiln_supply_options supply; /* the stepper sets its augmentation and crowd */
    kiln_precision precision;
    kiln_tuning tuning;
    /* Passes in a step, over all ranks. 0: the recipe's subdivisions, or more if the memory is too
     * small for them. There are always as many as ranks. */
    int passes;
    kiln_notices notices;
    kiln_ranks *ranks;
} kiln_stepper_options;

/* The model, the device and the ranks must outlive the stepper. */
kiln_status kiln_stepper_create(kiln_model *model, kiln_device *device,
                                const kiln_stepper_options *options, kiln_stepper **out,
                                kiln_error *err);
void kiln_stepper_free(kiln_stepper *stepper);

kiln_status kiln_stepper_queue(kiln_stepper *stepper, int step, kiln_error *err);

/* Waits for one of the last KILN_STEPS_AHEAD steps queued, and gives the loss that Darknet prints.
 */
kiln_status kiln_stepper_loss(kiln_stepper *stepper, int step, double *loss, kiln_error *err);

int kiln_stepper_passes(const kiln_stepper *stepper);
kiln_optimiser *kiln_stepper_optimiser(kiln_stepper *stepper);

/* Fills in the input, the type and the memory, and does the `extras` on the last step's plans. */
kiln_status kiln_stepper_report(kiln_stepper *stepper, unsigned extras, kiln_timing *out,
                                kiln_error *err);
