/* What changes from one pass of training to the next. It lives in device memory, so that a recorded
 * plan can be replayed. */
#pragma once

#include "base/common.h"

typedef struct kiln_controls {
    uint64_t seed;
    uint32_t step;         /* from 1 */
    uint32_t first_sample; /* of this pass, within the step's whole batch */
    float rate;            /* the learning rate over the batch size */
    float momentum;
    float decay; /* times the batch size */
    /* How far this pass moves running statistics that were loaded, those that started from
     * nothing, and the average of the weights. */
    float tracking, fresh_tracking, averaging;
    bool first_pass, last_pass;
} kiln_controls;
