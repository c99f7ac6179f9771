/* Images as Darknet's library passes them: a plane of floats from 0 to 1 for each channel. */
#pragma once

#include "base/error.h"
#include "math/frame.h"

typedef struct kiln_planes {
    int width, height, channels;
    float *values;
} kiln_planes;

/* From interleaved bytes with as many channels. */
void kiln_planes_fill(kiln_planes to, const uint8_t *bytes);

/* Resizes `from` onto `place` in `to`, and greys the rest, as the resample op does with bytes.
 * The place lies within `to`, which has the same channels, or one to take three as grey. */
kiln_status kiln_planes_resample(kiln_planes to, kiln_placement place, kiln_planes from,
                                 kiln_error *err);
