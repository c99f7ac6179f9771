/* Runs graphs on values that are held on the host. */
#pragma once

#include "graph/ops.h"
#include "plan/plan.h"
#include "support/check.h"
#include "support/dice.h"

/* A graph's inputs or outputs, in their types before any narrowing, with no gaps. */
typedef struct test_values {
    kiln_view at[96];
    int count;
} test_values;

void test_values_release(test_values *values);

/* Floating-point inputs from -1 to 1; the others are zero. */
test_values test_inputs_for(const kiln_graph *g, kiln_random *dice);

kiln_plan *test_plan(const kiln_graph *g, kiln_params *params, kiln_device *device,
                     kiln_plan_options options);

/* Ragged inputs, which are single elements in the graph, must have been bound, and are skipped if
 * their host view is absent. */
test_values test_run_plan(kiln_plan *plan, const kiln_graph *g, kiln_device *device,
                          const test_values *inputs);

/* Runs each node's reference in turn, each result in memory of its own. */
test_values test_interpret(const kiln_graph *g, const kiln_params *params,
                           const test_values *inputs);
