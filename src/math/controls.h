/* What changes from one pass of training to the next. It lives in device memory, so that a recorded
 * plan can be replayed. */
#pragma once

#include "base/common.h"

typedef struct kiln_controls {
    uint64_t seed;
    uint32_t step;         /* from 1 */
    uint32_t first_sample; /* of this pass, within the step's whole batch */
    float rate;            /* SGD: the learning rate over the batch size; Adam: over 1 - B1^step */
    float momentum;        /* Adam's B1 too */
    float decay;           /* times the batch size */
    /* How far the step moves running statistics that were loaded, those that started from nothing,
     * and the average of the weights. In gathering, the first two are this pass's shares. */
    float tracking, fresh_tracking, averaging;
    float smoothing, unbias, epsilon; /* Adam's B2, 1 / sqrt(1 - B2^step) and eps */
    bool gathers;                     /* the pass only adds to a total */
    bool first_pass;                  /* and that total starts anew */
} kiln_controls;
