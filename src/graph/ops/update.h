/* References for the updates of all parameters, which are blocks x KILN_PARAM_BLOCK values. */
#pragma once

#include "graph/op.h"
#include "math/descent.h"
#include "math/update.h"

enum {
    KILN_UPDATE_GRADIENTS,
    KILN_UPDATE_RULES,
    KILN_UPDATE_CONTROLS,
    KILN_UPDATE_WEIGHTS,
    KILN_UPDATE_VELOCITY,
    KILN_UPDATE_AVERAGE,
    KILN_UPDATE_SQUARES, /* makes an UPDATE Adam's */
};

/* Updates `count` floats of one block, from the float numbered `first`. */
KILN_INLINE void kiln_update_run(const kiln_call *call, int64_t block, int64_t first, int count)
{
    const kiln_controls *controls = (const kiln_controls *)call->in[KILN_UPDATE_CONTROLS].data;
    const kiln_change change =
        kiln_change_of((const kiln_rule *)call->in[KILN_UPDATE_RULES].data + block, controls);
    const float *__restrict gradients = (const float *)call->in[KILN_UPDATE_GRADIENTS].data + first;
    float *__restrict weights = (float *)call->in[KILN_UPDATE_WEIGHTS].data + first;
    float *__restrict velocity = (float *)call->in[KILN_UPDATE_VELOCITY].data + first;
    if (kiln_present(&call->in[KILN_UPDATE_SQUARES])) {
        float *__restrict squares = (float *)call->in[KILN_UPDATE_SQUARES].data + first;
        const kiln_controls held = *controls;
        for (int i = 0; i < count; i++)
            kiln_apply_adam(change, &held, gradients[i], &weights[i], &velocity[i], &squares[i]);
    } else {
        for (int i = 0; i < count; i++)
            kiln_apply_change(change, gradients[i], &weights[i], &velocity[i]);
    }

    const float averaging = controls->averaging;
    if (!kiln_present(&call->in[KILN_UPDATE_AVERAGE]) || averaging == 0) return;
    float *__restrict average = (float *)call->in[KILN_UPDATE_AVERAGE].data + first;
    for (int i = 0; i < count; i++)
        average[i] = kiln_moved_average(average[i], weights[i], averaging);
}

KILN_INLINE void kiln_reference_update(const kiln_call *call, int64_t item)
{
    kiln_update_run(call, item / call->in[0].shape.dims[1], item, 1);
}

KILN_INLINE void kiln_reference_descend(const kiln_call *call, int64_t item)
{
    const kiln_view *weights = &call->in[KILN_UPDATE_WEIGHTS],
                    *velocity = &call->in[KILN_UPDATE_VELOCITY],
                    *squares = &call->in[KILN_UPDATE_AVERAGE];
    const kiln_descent *descent = (const kiln_descent *)call->in[KILN_UPDATE_CONTROLS].data;
    const kiln_rule *rule =
        (const kiln_rule *)call->in[KILN_UPDATE_RULES].data + item / weights->shape.dims[1];
    const kiln_real gradient = KILN_R(kiln_load(&call->in[KILN_UPDATE_GRADIENTS], item));
    kiln_descending x = {KILN_R(kiln_load(weights, item)), KILN_R(kiln_load(velocity, item)),
                         kiln_present(squares) ? KILN_R(kiln_load(squares, item)) : 0};
    if (rule->kind == KILN_LEARN)
        x = kiln_descend(descent, rule->decay, gradient, x);
    else if (rule->kind != KILN_KEEP)
        x.weight += KILN_R(descent->tracking) * (gradient - x.weight);
    kiln_store(weights, item, x.weight);
    kiln_store(velocity, item, x.velocity);
    if (kiln_present(squares)) kiln_store(squares, item, x.squares);
}
