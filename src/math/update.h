/* Darknet's SGD with momentum and its Adam, and the running statistics. */
#pragma once

#include "math/controls.h"

#include <math.h>

typedef enum kiln_rule_kind { KILN_KEEP, KILN_LEARN, KILN_TRACK, KILN_TRACK_FRESH } kiln_rule_kind;

/* How one block of parameters changes. */
typedef struct kiln_rule {
    int32_t kind;
    uint32_t first_step;
    float rate, decay; /* factors on those of the controls */
} kiln_rule;

/* velocity = keep velocity + pull weight + push gradient;
 * weight += advance velocity + track (gradient - weight).
 * Gathering the passes of a step is the same, with their total in place of the velocity. */
typedef struct kiln_change {
    float keep, pull, push, advance, track;
} kiln_change;

KILN_INLINE kiln_change kiln_change_of(const kiln_rule *rule, const kiln_controls *c)
{
    kiln_change change = {1, 0, 0, 0, 0};
    const float tracking = rule->kind == KILN_TRACK         ? c->tracking
                           : rule->kind == KILN_TRACK_FRESH ? c->fresh_tracking
                                                            : 0;
    if (c->gathers) {
        change.keep = c->first_pass ? 0 : 1;
        change.push = rule->kind == KILN_LEARN ? 1 : tracking;
    } else if (rule->kind == KILN_LEARN && c->step >= rule->first_step) {
        change.keep = c->momentum;
        change.pull = -c->decay * rule->decay;
        change.push = -1;
        change.advance = c->rate * rule->rate;
    } else {
        change.track = tracking;
    }
    return change;
}

/* For a statistic, `gradient` is its value in this batch. */
KILN_INLINE void kiln_apply_change(kiln_change c, float gradient, float *weight, float *velocity)
{
    *velocity = c.keep * *velocity + c.pull * *weight + c.push * gradient;
    *weight += c.advance * *velocity + c.track * (gradient - *weight);
}

KILN_INLINE void kiln_apply_adam(kiln_change c, const kiln_controls *controls, float gradient,
                                 float *weight, float *velocity, float *squares)
{
    const float descent = c.pull * *weight + c.push * gradient;
    *velocity = c.keep * *velocity + (1 - c.keep) * descent;
    *squares = controls->smoothing * *squares + (1 - controls->smoothing) * descent * descent;
    *weight += c.advance * *velocity / (sqrtf(*squares) * controls->unbias + controls->epsilon) +
               c.track * (gradient - *weight);
}

KILN_INLINE float kiln_moved_average(float average, float weight, float averaging)
{
    return average + averaging * (weight - average);
}
