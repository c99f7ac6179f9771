/* Resamples frames through a filter, as OpenCV, Pillow and torchvision do. */
#pragma once

#include "math/frame.h"

/* The source pixels along one axis that make one pixel of the result. */
typedef struct kiln_footprint {
    int first, count;
    float start, step; /* the first's place under the filter, and the way to the next */
    bool cubic;
} kiln_footprint;

/* For position `at` of `length` pixels, which stand for `source_length`. */
KILN_INLINE kiln_footprint kiln_footprint_at(kiln_resampling kind, int source_length, int length,
                                             int at)
{
    const bool cubic = kind == KILN_SMOOTH_BICUBIC;
    const double scale = (double)source_length / length;
    const double widening = kind == KILN_EDGE_BILINEAR ? 1 : KILN_MAX(scale, 1);
    const double centre = (KILN_MAX(0, KILN_MIN(at, length - 1)) + 0.5) * scale;
    const double reach = (cubic ? 2 : 1) * widening;
    const int first = KILN_MAX((int)(centre - reach + 0.5), 0);
    const int end = KILN_MIN((int)(centre + reach + 0.5), source_length);
    const kiln_footprint taps = {first, end - first, (float)((first + 0.5 - centre) / widening),
                                 (float)(1 / widening), cubic};
    return taps;
}

/* A triangle, or Keys' cubic with a = -1/2. The caller divides by the sum of the weights. */
KILN_INLINE float kiln_tap_weight(kiln_footprint taps, int tap)
{
    const float d = fabsf(taps.start + (float)tap * taps.step);
    if (!taps.cubic) return KILN_MAX(1 - d, 0.f);
    if (d < 1) return (1.5f * d - 2.5f) * d * d + 1;
    return d < 2 ? ((2.5f - 0.5f * d) * d - 4) * d + 2 : 0;
}

KILN_INLINE kiln_rgb kiln_add_weighted(kiln_rgb sum, float weight, float r, float g, float b)
{
    const kiln_rgb result = {sum.r + weight * r, sum.g + weight * g, sum.b + weight * b};
    return result;
}

/* From a weighted sum of bytes to a colour from 0 to 1, beyond which a cubic can overshoot. */
KILN_INLINE kiln_rgb kiln_mean_colour(kiln_rgb sum, float weights)
{
    const float scale = 1 / (255 * weights);
    const float r = sum.r * scale, g = sum.g * scale, b = sum.b * scale;
    const kiln_rgb colour = {KILN_MAX(0.f, KILN_MIN(r, 1.f)), KILN_MAX(0.f, KILN_MIN(g, 1.f)),
                             KILN_MAX(0.f, KILN_MIN(b, 1.f))};
    return colour;
}

/* By any kind of resampling, but not yet normalised. */
KILN_INLINE kiln_rgb kiln_filtered_pixel(const kiln_frame *frame, kiln_resampling kind,
                                         kiln_placement place, int x, int y)
{
    if (kind == KILN_CORNER_BILINEAR) return kiln_resampled_pixel(frame, place, x, y);
    const float grey = 114.f / 255; /* as PyTorch's detectors have it */
    const kiln_rgb border = {grey, grey, grey};
    if (kiln_on_border(place, x, y)) return border;
    const kiln_footprint across =
        kiln_footprint_at(kind, frame->width, place.width, x - place.left);
    const kiln_footprint down = kiln_footprint_at(kind, frame->height, place.height, y - place.top);
    kiln_rgb sum = {0, 0, 0};
    float weights = 0;
    for (int i = 0; i < down.count; i++) {
        const uint8_t *pixel = kiln_frame_pixel(frame, across.first, down.first + i);
        kiln_rgb row = {0, 0, 0};
        float row_weights = 0;
        for (int j = 0; j < across.count; j++, pixel += 3) {
            const float weight = kiln_tap_weight(across, j);
            row = kiln_add_weighted(row, weight, pixel[0], pixel[1], pixel[2]);
            row_weights += weight;
        }
        const float weight = kiln_tap_weight(down, i);
        sum = kiln_add_weighted(sum, weight, row.r, row.g, row.b);
        weights += weight * row_weights;
    }
    return kiln_mean_colour(sum, weights);
}
