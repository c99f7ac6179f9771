/* Counter-based random numbers: the same key gives the same stream on any device and thread. */
#pragma once

#include "base/common.h"

#include <Random123/philox.h>
#include <math.h>

/* Keeps the streams of one seed apart. */
typedef enum kiln_purpose {
    KILN_FOR_WEIGHTS,
    KILN_FOR_PICKS,
    KILN_FOR_AUGMENTATION,
    KILN_FOR_NOISE,
    KILN_FOR_DROPOUT,
    KILN_FOR_SIZES,
    KILN_FOR_SCHEDULE,
    KILN_FOR_ANCHORS,
    KILN_FOR_SYNTHETIC_DATA,
    KILN_FOR_FILLS,
} kiln_purpose;

typedef struct kiln_random {
    philox4x32_key_t key;
    philox4x32_ctr_t counter, bits;
    int left;
} kiln_random;

KILN_INLINE kiln_random kiln_random_stream(uint64_t seed, kiln_purpose purpose, uint32_t step,
                                           uint32_t sample)
{
    const kiln_random stream = {{{(uint32_t)seed, (uint32_t)(seed >> 32)}},
                                {{0, sample, step, (uint32_t)purpose}},
                                {{}},
                                0};
    return stream;
}

KILN_INLINE uint32_t kiln_random_bits(kiln_random *stream)
{
    if (stream->left == 0) {
        stream->bits = philox4x32(stream->counter, stream->key);
        stream->counter.v[0]++;
        stream->left = 4;
    }
    return stream->bits.v[4 - stream->left--];
}

/* From `low` up to but not including `high`. */
KILN_INLINE float kiln_random_uniform(kiln_random *stream, float low, float high)
{
    return low + (high - low) * ((float)(kiln_random_bits(stream) >> 8) * 0x1p-24f);
}

KILN_INLINE uint32_t kiln_random_below(kiln_random *stream, uint32_t count)
{
    return (uint32_t)((uint64_t)kiln_random_bits(stream) * count >> 32);
}

/* Between 1 and `most`, and inverted half of the time. */
KILN_INLINE float kiln_random_factor(kiln_random *stream, float most)
{
    const float factor = kiln_random_uniform(stream, 1, most);
    return kiln_random_bits(stream) & 1 ? factor : 1 / factor;
}

KILN_INLINE float kiln_random_gaussian(kiln_random *stream)
{
    const float radius = sqrtf(-2 * logf(1 - kiln_random_uniform(stream, 0, 1)));
    return radius * cosf(kiln_random_uniform(stream, 0, 6.2831853f));
}
