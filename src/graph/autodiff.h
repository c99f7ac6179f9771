/* Reverse-mode differentiation, from graph to graph. */
#pragma once

#include "graph/graph.h"

/* A value and the gradient of the loss with respect to it. */
typedef struct kiln_gradient {
    kiln_value value, gradient;
} kiln_gradient;

/* Adds the nodes that carry the gradients in `seeds` back to the values in `wanted`, and fills in
 * their gradients: KILN_NONE for one that no seed depends on. */
void kiln_differentiate(kiln_graph *g, const kiln_gradient *seeds, int seed_count,
                        kiln_gradient *wanted, int wanted_count);
