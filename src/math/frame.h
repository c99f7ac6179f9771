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
    bool bordered; /* grey surrounds it; or else its edges repeat */
} kiln_placement;

/* `length`, scaled as `from` is to `to`. The limit is for images that are mere lines. */
KILN_INLINE int kiln_scaled_length(int length, int from, int to)
{
    const int64_t scaled = (int64_t)length * to / from;
    return (int)KILN_MAX(1, KILN_MIN(scaled, 1 << 30));
}

/* Darknet drops half a pixel, and torchvision rounds it to even. */
KILN_INLINE int kiln_centred(const kiln_preprocessing *how, int margins)
{
    const bool rounds = how->fit == KILN_CENTRE_CROP && how->resampling != KILN_CORNER_BILINEAR;
    return margins / 2 + (rounds && margins / 2 % 2 ? margins % 2 : 0);
}

KILN_INLINE kiln_placement kiln_place_image(const kiln_preprocessing *how, int image_width,
                                            int image_height, int width, int height)
{
    kiln_placement place = {0, 0, width, height, how->fit == KILN_LETTERBOX};
    if (how->fit == KILN_STRETCH) return place;
    if (how->fit == KILN_CENTRE_CROP)
        place.width = place.height = how->short_side ? how->short_side : width;
    const bool wider = (int64_t)place.width * image_height < (int64_t)place.height * image_width;
    if (wider == place.bordered)
        place.height = kiln_scaled_length(image_height, image_width, place.width);
    else
        place.width = kiln_scaled_length(image_width, image_height, place.height);
    place.left = kiln_centred(how, width - place.width);
    place.top = kiln_centred(how, height - place.height);
    return place;
}

#define KILN_BORDER_GREY 0.5f

KILN_INLINE bool kiln_on_border(kiln_placement place, int x, int y)
{
    x -= place.left;
    y -= place.top;
    return place.bordered && (x < 0 || y < 0 || x >= place.width || y >= place.height);
}

/* By KILN_CORNER_BILINEAR; math/filter.h has the other kinds. */
KILN_INLINE kiln_rgb kiln_resampled_pixel(const kiln_frame *frame, kiln_placement place, int x,
                                          int y)
{
    const kiln_rgb border = {KILN_BORDER_GREY, KILN_BORDER_GREY, KILN_BORDER_GREY};
    if (kiln_on_border(place, x, y)) return border;
    return kiln_frame_sample(
        frame, (float)(x - place.left) * kiln_source_step((float)frame->width, place.width),
        (float)(y - place.top) * kiln_source_step((float)frame->height, place.height));
}

KILN_INLINE float kiln_normalised(const kiln_preprocessing *how, int channel, float value)
{
    const float deviation = how->deviation[channel];
    return (value - how->mean[channel]) / (deviation != 0 ? deviation : 1);
}

KILN_INLINE kiln_rgb kiln_normalised_colour(const kiln_preprocessing *how, kiln_rgb colour)
{
    const kiln_rgb result = {kiln_normalised(how, 0, colour.r), kiln_normalised(how, 1, colour.g),
                             kiln_normalised(how, 2, colour.b)};
    return result;
}

/* Whether kiln_resampled_pixel() is all there is to do. */
KILN_INLINE bool kiln_is_plain(const kiln_preprocessing *how)
{
    bool plain = how->resampling == KILN_CORNER_BILINEAR;
    for (int c = 0; c < 3; c++)
        plain = plain && how->mean[c] == 0 && (how->deviation[c] == 0 || how->deviation[c] == 1);
    return plain;
}
