/* The losses of a sequential model. */
#pragma once

#include "graph/graph.h"

#include <kiln/layers.h>

/* Both are maps, whose sums over the number of targets are the metrics. */
typedef struct kiln_loss_terms {
    kiln_value losses, hits;
} kiln_loss_terms;

/* The shape of one sample's targets, for a model whose result has the shape `output`. */
kiln_shape kiln_target_shape(kiln_loss loss, kiln_shape output);

/* `classes` is 0, 1, 2... along the channels, and only cross-entropy reads it. */
kiln_loss_terms kiln_loss_of(kiln_graph *g, kiln_loss loss, kiln_value scores, kiln_value targets,
                             kiln_value classes);

/* Names the first sample with a target that the loss cannot take. */
kiln_status kiln_check_targets(kiln_loss loss, const kiln_tensor *targets, int64_t classes,
                               kiln_error *err);
