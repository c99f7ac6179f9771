/* One pass of training as a plan: augmentation, forward, loss and backward. It changes nothing; its
 * results are the gradients and batch statistics that the update needs. A classifier's sample has
 * one label, of the image's class. */
#pragma once

#include "plan/plan.h"
#include "train/schedule.h"

/* The plan's inputs; the first two are ragged. */
enum { KILN_PASS_FRAMES = 0, KILN_PASS_LABELS = 2, KILN_PASS_PICKS = 4, KILN_PASS_CONTROLS };

typedef struct kiln_pass {
    kiln_size size;
    kiln_plan *plan;
    int heads; /* 0 for a classifier */
    kiln_head_kind kinds[KILN_MAX_HEADS];
    kiln_yolo_loss losses[KILN_MAX_HEADS];
} kiln_pass;

/* Where the results go, in device memory: `gradients` is laid out as the parameters are, and
 * `terms` has KILN_TERM_PITCH floats a head. */
typedef struct kiln_pass_targets {
    float *gradients, *terms;
} kiln_pass_targets;

enum { KILN_TERM_PITCH = 4 };

kiln_status kiln_pass_create(kiln_model *model, kiln_device *device,
                             const kiln_plan_options *options, const kiln_image_attr *images,
                             const kiln_pass_targets *targets, kiln_pass *out, kiln_error *err);

/* The loss that Darknet prints, summed over the pass's images, from a host copy of its terms. */
double kiln_pass_loss(const kiln_pass *pass, const float *terms);
