/* Non-maximum suppression within each class. */
#pragma once

#include "math/box.h"

typedef struct kiln_candidate {
    kiln_box box;
    float score;
    int32_t class_id;
    int32_t order; /* breaks ties */
    int32_t rival; /* for the suppression's own use */
} kiln_candidate;

/* Moves the survivors to the front, best first, and returns their count: at most `limit`, unless
 * that is 0. */
int kiln_suppress(kiln_candidate *candidates, int count, float overlap, float beta, int limit);
