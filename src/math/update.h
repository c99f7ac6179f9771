/* Darknet's SGD with momentum, and the running statistics. */
#pragma once

#include "math/controls.h"

typedef enum kiln_rule_kind { KILN_KEEP, KILN_LEARN, KILN_TRACK, KILN_TRACK_FRESH } kiln_rule_kind;

/* How one block of parameters changes. */
typedef struct kiln_rule {
    int32_t kind;
    uint32_t first_step;
    float rate, decay; /* factors on those of the controls */
} kiln_rule;

/* The rule is linear in the gradient, so the passes of a step add up in the velocity, and it comes
 * to: velocity = keep velocity + pull weight + push gradient;
 *     weight += advance velocity + track (gradient - weight). */
typedef struct kiln_change {
    float keep, pull, push, advance, track;
} kiln_change;

KILN_INLINE kiln_change kiln_change_of(const kiln_rule *rule, const kiln_controls *c)
{
    kiln_change change = {1, 0, 0, 0, 0};
    if (rule->kind == KILN_TRACK) change.track = c->tracking;
    if (rule->kind == KILN_TRACK_FRESH) change.track = c->fresh_tracking;
    if (rule->kind == KILN_LEARN && c->step >= rule->first_step) {
        change.keep = c->first_pass ? c->momentum : 1;
        change.pull = c->first_pass ? -c->decay * rule->decay : 0;
        change.push = -1;
        change.advance = c->last_pass ? c->rate * rule->rate : 0;
    }
    return change;
}

/* For a statistic, `gradient` is its value in this batch. */
KILN_INLINE void kiln_apply_change(kiln_change c, float gradient, float *weight, float *velocity)
{
    *velocity = c.keep * *velocity + c.pull * *weight + c.push * gradient;
    *weight += c.advance * *velocity + c.track * (gradient - *weight);
}

KILN_INLINE float kiln_moved_average(float average, float weight, float averaging)
{
    return average + averaging * (weight - average);
}
