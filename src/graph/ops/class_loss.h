/* The reference for a classifier's loss. An item is one class of one sample. */
#pragma once

#include "graph/op.h"

#include <kiln/dataset.h>
#include <math.h>

KILN_INLINE float kiln_class_target(const kiln_call *call, int64_t sample, int64_t c)
{
    const kiln_label *labels =
        (const kiln_label *)call->in[1].data + sample * call->in[1].shape.dims[1];
    const float smoothing = call->attr.class_loss.label_smooth_eps;
    const float others = smoothing / (float)KILN_MAX(call->in[0].shape.dims[1] - 1, 1);
    float target = 0;
    for (int i = 0; i < ((const int32_t *)call->in[2].data)[sample]; i++)
        target +=
            labels[i].width * labels[i].height * (labels[i].class_id == c ? 1 - smoothing : others);
    return target;
}

/* Darknet's softmax hands a cost's delta on without its own derivative, and the loss shown is the
 * mean of the two. */
KILN_INLINE void kiln_reference_class_loss(const kiln_call *call, int64_t item)
{
    const kiln_class_loss *keys = &call->attr.class_loss;
    const kiln_view *outputs = &call->in[0];
    const uint32_t classes = (uint32_t)outputs->shape.dims[1];
    const int64_t sample = (uint32_t)item / classes, c = (uint32_t)item % classes;
    const float output = (float)kiln_load(outputs, kiln_offset4(outputs, sample, c, 0, 0));
    const float target = kiln_class_target(call, sample, c), error = output - target;
    float gradient = 0, loss = 0;
    if (keys->cross_entropy) {
        gradient = error;
        loss = -target * logf(output < 1e-37f ? 1e-37f : output);
    }
    if (keys->cost != KILN_NO_COST) {
        const bool linear = keys->cost == KILN_SMOOTH_L1 && fabsf(error) >= 1;
        gradient += keys->cost_scale * (linear ? copysignf(1, error) : error);
        loss += linear ? 2 * fabsf(error) - 1 : error * error;
        if (keys->cross_entropy) loss /= 2;
    }
    kiln_store(&call->out[0], kiln_offset4(&call->out[0], sample, c, 0, 0), gradient);
    kiln_store(&call->out[1], kiln_offset4(&call->out[1], sample, c, 0, 0), loss);
}
