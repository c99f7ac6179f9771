/* Rewrites of a graph that keep its meaning. */
#pragma once

#include "graph/graph.h"
#include "runtime/device.h"

/* Moves activations and residual additions into the batch normalisations before them. The result
 * can still be differentiated, and its gradient then needs fewer passes over memory. */
void kiln_fuse_norms(kiln_graph *g);

/* Folds stored batch normalisations, activations and residual additions into convolutions. */
void kiln_fuse_convolutions(kiln_graph *g);

/* Spares tensors of four axes the change to channels last until an op needs them as maps. */
void kiln_keep_c_order(kiln_graph *g);

/* Takes a wide max-pool from a narrower one of the same map, as in SPP.
 * Its gradient then goes to one of equal maxima, but not always to the first. */
void kiln_chain_pools(kiln_graph *g);

/* Has convolutions gather their own moments, where the device has a fast kernel that does. */
void kiln_fuse_moments(kiln_graph *g, kiln_device *device);

/* Gives float32 feature maps the type `dtype`. */
void kiln_narrow(kiln_graph *g, kiln_dtype dtype);

void kiln_drop_unread_results(kiln_graph *g);
