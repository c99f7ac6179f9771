/* What decides which of an image's decoded boxes are reported. */
#pragma once

#include "math/box.h"

/* Maps fractions of the network's input to fractions of the image that lies on it. */
typedef struct kiln_framing {
    float across, down, left, top;
} kiln_framing;

typedef struct kiln_sieve {
    kiln_framing framing;
    float threshold, overlap, beta;
    int32_t limit; /* 0 for none */
} kiln_sieve;

typedef struct kiln_survivor {
    kiln_box box;
    float score, class_id;
} kiln_survivor;

KILN_INLINE kiln_box kiln_framed_box(kiln_framing f, const float *row)
{
    const kiln_box box = {row[0] * f.across - f.left, row[1] * f.down - f.top, row[2] * f.across,
                          row[3] * f.down};
    return box;
}

/* For a row above the threshold, or of an objectness that is no number. */
KILN_INLINE bool kiln_is_diverged(float objectness, const float *row)
{
    return isnan(objectness) || isnan(row[0] + row[1] + row[2] + row[3]);
}
