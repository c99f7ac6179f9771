/* A training graph whose results go straight to where the update and the host read them. */
#pragma once

#include "graph/autodiff.h"
#include "plan/plan.h"

/* Init the graph of a zeroed one. */
typedef struct kiln_delivery {
    kiln_graph g;
    KILN_LIST(void *) addresses; /* of each output, in device memory */
} kiln_delivery;

void kiln_deliver(kiln_delivery *d, kiln_value value, void *address);

/* The gradients of all that learns. `gradients` is laid out as the parameters are. */
void kiln_deliver_gradients(kiln_delivery *d, const kiln_params *params, const kiln_gradient *seeds,
                            int seed_count, float *gradients);

/* As kiln_plan_create(), with the outputs bound. */
kiln_status kiln_delivery_plan(const kiln_delivery *d, kiln_params *params, kiln_device *device,
                               const kiln_plan_options *options, kiln_plan **out, kiln_error *err);
void kiln_delivery_release(kiln_delivery *d);
