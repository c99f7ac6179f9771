/* Fits anchor boxes to a data set. */
#pragma once

#include "math/settings.h"

#include <kiln/dataset.h>

/* Fills `anchors` with `count` sizes, in pixels of a width x height input and by rising area, by
 * k-means with the distance 1 - IoU. The result depends only on the arguments.
 * *mean_iou is the mean over the labels of the IoU with the best anchor. */
kiln_status kiln_fit_anchors(const kiln_sample *samples, size_t sample_count, int width, int height,
                             kiln_fit fit, int count, float (*anchors)[2], double *mean_iou,
                             kiln_error *err);
