/* Images as a device holds them, and how they are resampled. */
#pragma once

#include "math/settings.h"

#include <math.h>

/* Followed by the rows of RGB bytes. */
typedef struct kiln_frame {
    int32_t width, height;
    uint8_t mean[3]; /* the colour around the image in training */
    uint8_t padding[5];
} kiln_frame;

typedef struct kiln_rgb {
    float r, g, b;
} kiln_rgb;

KILN_INLINE const uint8_t *kiln_frame_pixel(const kiln_frame *frame, int x, int y)
{
    return (const uint8_t *)(frame + 1) + ((size_t)y * frame->width + x) * 3;
}

KILN_INLINE float kiln_bilinear(const uint8_t *corner, size_t right, size_t down, float fx,
                                float fy)
{
    const float upper = (float)corner[0] + fx * (float)(corner[right] - corner[0]);
    const float lower = (float)corner[down] + fx * (float)(corner[down + right] - corner[down]);
    return (upper + fy * (lower - upper)) * (1.f / 255);
}

/* From 0 to 1. Pixel centres are at whole numbers, and positions beyond them take the edge. */
KILN_INLINE kiln_rgb kiln_frame_sample(const kiln_frame *frame, float x, float y)
{
    const int width = frame->width, height = frame->height;
    x = KILN_MAX(x, 0.f);
    y = KILN_MAX(y, 0.f);
    const int column = KILN_MIN((int)x, width - 1), row = KILN_MIN((int)y, height - 1);
    const size_t right = column + 1 < width ? 3 : 0,
                 down = row + 1 < height ? (size_t)width * 3 : 0;
    const uint8_t *corner = kiln_frame_pixel(frame, column, row);
    const float fx = x - (float)column, fy = y - (float)row;
    const kiln_rgb colour = {kiln_bilinear(corner, right, down, fx, fy),
                             kiln_bilinear(corner + 1, right, down, fx, fy),
                             kiln_bilinear(corner + 2, right, down, fx, fy)};
    return colour;
}

KILN_INLINE float kiln_grey(kiln_rgb colour)
{
    return (77 * colour.r + 150 * colour.g + 29 * colour.b) / 256;
}

/* Darknet aligns the corner pixels of an image with those of its resized copy. */
KILN_INLINE float kiln_source_step(float source_length, int length)
{
    return length > 1 ? (source_length - 1) / (float)(length - 1) : 0;
}

/* Where the resized image lies on the network's input. */
typedef struct kiln_placement {
    int left, top, width, height;
} kiln_placement;

KILN_INLINE kiln_placement kiln_place_image(kiln_fit fit, int image_width, int image_height,
                                            int width, int height)
{
    kiln_placement place = {0, 0, width, height};
    if (fit == KILN_STRETCH) return place;
    const bool wider = (int64_t)width * image_height < (int64_t)height * image_width;
    if (wider == (fit == KILN_LETTERBOX))
        place.height = (int)KILN_MAX((int64_t)image_height * width / image_width, 1);
    else
        place.width = (int)KILN_MAX((int64_t)image_width * height / image_height, 1);
    place.left = (width - place.width) / 2;
    place.top = (height - place.height) / 2;
    return place;
}

KILN_INLINE kiln_rgb kiln_resampled_pixel(const kiln_frame *frame, kiln_placement place, int x,
                                          int y)
{
    const kiln_rgb border = {0.5f, 0.5f, 0.5f};
    x -= place.left;
    y -= place.top;
    if (x < 0 || y < 0 || x >= place.width || y >= place.height) return border;
    return kiln_frame_sample(frame, (float)x * kiln_source_step((float)frame->width, place.width),
                             (float)y * kiln_source_step((float)frame->height, place.height));
}
