/* The reference for non-maximum suppression. An item is one image, whose boxes are numbered through
 * all the heads; a candidate is one class of one box. */
#pragma once

#include "graph/op.h"
#include "math/sieve.h"

enum { KILN_SUPPRESSED_HEADS = 3 };

KILN_INLINE int kiln_boxes_in(const kiln_call *call, int head)
{
    const kiln_view *objectness = &call->in[1 + 2 * head];
    return kiln_present(objectness) ? (int)objectness->shape.dims[1] : 0;
}

KILN_INLINE int kiln_all_boxes(const kiln_call *call)
{
    return kiln_boxes_in(call, 0) + kiln_boxes_in(call, 1) + kiln_boxes_in(call, 2);
}

KILN_INLINE int kiln_classes_in(const kiln_call *call)
{
    return (int)call->in[2].shape.dims[2] - 4;
}

/* `part` is 0 for the box's objectness, and 1 for its row. */
KILN_INLINE const float *kiln_decoded_box(const kiln_call *call, int image, int box, int part)
{
    int head = 0;
    for (; box >= kiln_boxes_in(call, head); head++)
        box -= kiln_boxes_in(call, head);
    const kiln_view *view = &call->in[1 + 2 * head + part];
    return (const float *)view->data + image * view->strides[0] + box * view->strides[1];
}

/* Larger for a better score and, among equals, for an earlier candidate. Scores are positive. */
KILN_INLINE uint64_t kiln_candidate_key(float score, uint32_t number)
{
    return (uint64_t)kiln_bits_of_float(score) << 32 | ~number;
}

KILN_INLINE kiln_survivor kiln_candidate_of(const kiln_call *call, int image,
                                            const kiln_sieve *sieve, uint64_t key)
{
    const uint32_t number = ~(uint32_t)key, classes = kiln_classes_in(call);
    const float *row = kiln_decoded_box(call, image, (int)(number / classes), 1);
    const kiln_survivor s = {kiln_framed_box(sieve->framing, row), row[4 + number % classes],
                             (float)(number % classes)};
    return s;
}

KILN_INLINE bool kiln_is_hidden(const kiln_sieve *sieve, const kiln_survivor *candidate,
                                const kiln_survivor *better, int count)
{
    for (int i = 0; i < count; i++)
        if (better[i].class_id == candidate->class_id &&
            kiln_suppresses(better[i].box, candidate->box, sieve->overlap, sieve->beta))
            return true;
    return false;
}

KILN_INLINE int kiln_most_survivors(const kiln_call *call, const kiln_sieve *sieve)
{
    return sieve->limit ? KILN_MIN(sieve->limit, call->attr.capacity) : call->attr.capacity;
}

KILN_INLINE void kiln_reference_suppress(const kiln_call *call, int64_t item)
{
    const int image = (int)item, classes = kiln_classes_in(call);
    const kiln_sieve *sieve = (const kiln_sieve *)call->in[0].data + image;
    kiln_survivor *kept = (kiln_survivor *)call->out[0].data + item * call->attr.capacity;
    int32_t *count = (int32_t *)call->out[1].data + image;
    uint64_t last = UINT64_MAX;
    for (*count = 0; *count < kiln_most_survivors(call, sieve); ++*count) {
        uint64_t best = 0;
        for (int box = 0; box < kiln_all_boxes(call); box++) {
            const float objectness = *kiln_decoded_box(call, image, box, 0),
                        *row = kiln_decoded_box(call, image, box, 1);
            if (objectness <= sieve->threshold) continue;
            if (kiln_is_diverged(objectness, row)) {
                *count = -1;
                return;
            }
            for (int c = 0; c < classes; c++) {
                const uint64_t key = kiln_candidate_key(row[4 + c], box * classes + c);
                if (!(row[4 + c] > sieve->threshold) || key >= last || key < best) continue;
                const kiln_survivor candidate = kiln_candidate_of(call, image, sieve, key);
                if (!kiln_is_hidden(sieve, &candidate, kept, *count)) best = key;
            }
        }
        if (!best) return;
        kept[*count] = kiln_candidate_of(call, image, sieve, last = best);
    }
}
