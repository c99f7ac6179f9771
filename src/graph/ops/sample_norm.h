/* References for the normalisations that look at one sample only. */
#pragma once

#include "graph/ops/elementwise.h"

/* One element for each set of elements that are normalised together. */
KILN_INLINE kiln_shape kiln_layer_norm_sets(const kiln_call *call)
{
    kiln_shape sets = call->in[0].shape;
    for (int axis = call->attr.layer_norm.axis; axis < sets.rank; axis++)
        sets.dims[axis] = 1;
    return sets;
}

KILN_INLINE kiln_index kiln_layer_norm_member(const kiln_call *call, kiln_index set, int64_t member)
{
    const kiln_shape *shape = &call->in[0].shape;
    for (int axis = shape->rank - 1; axis >= call->attr.layer_norm.axis; axis--) {
        set.at[axis] = member % shape->dims[axis];
        member /= shape->dims[axis];
    }
    return set;
}

/* An item is one set. */
KILN_INLINE void kiln_reference_layer_norm(const kiln_call *call, int64_t item)
{
    const kiln_shape sets = kiln_layer_norm_sets(call);
    const kiln_index set = kiln_unravel(&sets, item);
    const int64_t count = kiln_count(&call->in[0]) / call->items;
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const kiln_index at = kiln_layer_norm_member(call, set, i);
        sum += kiln_operand(call, 0, &at);
    }
    const double mean = sum / (double)count;
    for (int64_t i = 0; i < count; i++) {
        const kiln_index at = kiln_layer_norm_member(call, set, i);
        const double distance = kiln_operand(call, 0, &at) - mean;
        squares += distance * distance;
    }
    const double inverse = 1 / sqrt(squares / (double)count + call->attr.layer_norm.epsilon);
    for (int64_t i = 0; i < count; i++) {
        const kiln_index at = kiln_layer_norm_member(call, set, i);
        double value = (kiln_operand(call, 0, &at) - mean) * inverse;
        if (kiln_present(&call->in[1])) value *= kiln_operand(call, 1, &at);
        if (kiln_present(&call->in[2])) value += kiln_operand(call, 2, &at);
        kiln_set_result(call, &at, value);
    }
    if (kiln_present(&call->out[1]))
        kiln_store(&call->out[1], kiln_offset(&call->out[1], &set), inverse);
}

/* The term that is raised to beta. An even window has its spare channel after the centre. */
KILN_INLINE double kiln_lrn_base(const kiln_call *call, kiln_index at)
{
    const kiln_lrn_attr *lrn = &call->attr.lrn;
    const int64_t last = KILN_MIN(at.at[1] + lrn->size / 2, call->in[0].shape.dims[1] - 1);
    double squares = 0;
    for (at.at[1] = KILN_MAX(at.at[1] - (lrn->size - 1) / 2, 0); at.at[1] <= last; at.at[1]++) {
        const double value = kiln_operand(call, 0, &at);
        squares += value * value;
    }
    return lrn->bias + lrn->alpha / lrn->size * squares;
}

KILN_INLINE void kiln_reference_lrn(const kiln_call *call, int64_t item)
{
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    kiln_set_result(
        call, &at, kiln_operand(call, 0, &at) * pow(kiln_lrn_base(call, at), -call->attr.lrn.beta));
}

KILN_INLINE void kiln_reference_lrn_grad(const kiln_call *call, int64_t item)
{
    const kiln_lrn_attr *lrn = &call->attr.lrn;
    const kiln_index at = kiln_unravel(&call->out[0].shape, item);
    const int64_t last = KILN_MIN(at.at[1] + (lrn->size - 1) / 2, call->in[0].shape.dims[1] - 1);
    double through_windows = 0;
    kiln_index other = at;
    for (other.at[1] = KILN_MAX(at.at[1] - lrn->size / 2, 0); other.at[1] <= last; other.at[1]++)
        through_windows += kiln_operand(call, 1, &other) * kiln_operand(call, 0, &other) *
                           pow(kiln_lrn_base(call, other), -lrn->beta - 1);
    const double direct = kiln_operand(call, 1, &at) * pow(kiln_lrn_base(call, at), -lrn->beta);
    const double factor = 2 * lrn->alpha * lrn->beta / lrn->size;
    kiln_set_result(call, &at, direct - factor * kiln_operand(call, 0, &at) * through_windows);
}
