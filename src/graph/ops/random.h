/* The reference for random fills. */
#pragma once

#include "graph/ops/elementwise.h"

/* Element n in C order comes from word n % 4 of block n / 4. */
KILN_INLINE philox4x32_ctr_t kiln_fill_block(uint64_t seed, uint32_t block)
{
    kiln_random stream = kiln_random_stream(seed, KILN_FOR_FILLS, 0, 0);
    stream.counter.v[0] = block;
    return philox4x32(stream.counter, stream.key);
}

/* From 0 up to 1, and exact in float32. */
KILN_INLINE float kiln_fraction_of(uint32_t word)
{
    return (float)(int32_t)(word >> 8) * 0x1p-24f;
}

KILN_INLINE double kiln_fill_value(const kiln_random_attr *attr, const uint32_t *words, int lane)
{
    const double fraction = kiln_fraction_of(words[lane]);
    switch (attr->distribution) {
    case KILN_UNIFORM: return attr->a + (attr->b - attr->a) * fraction;
    case KILN_GAUSSIAN: { /* Box and Muller's: two words make two values */
        const double radius = sqrt(-2 * log(1 - (double)kiln_fraction_of(words[lane & 2])));
        const double angle = 2 * M_PI * kiln_fraction_of(words[lane | 1]);
        return attr->a + attr->b * radius * (lane & 1 ? sin(angle) : cos(angle));
    }
    case KILN_BERNOULLI: return fraction < attr->a ? 1 : 0;
    default: return (int32_t)words[lane];
    }
}

KILN_INLINE void kiln_reference_random(const kiln_call *call, int64_t item)
{
    const kiln_shape *shape = &call->out[0].shape;
    const kiln_index at = kiln_unravel(shape, item);
    int64_t place = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        place = place * shape->dims[axis] + at.at[axis];
    const philox4x32_ctr_t words = kiln_fill_block(call->attr.random.seed, (uint32_t)(place / 4));
    kiln_set_result(call, &at, kiln_fill_value(&call->attr.random, words.v, (int)(place % 4)));
}
