#include "vision/planes.h"

#include <stdlib.h>
#include <string.h>

typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t words __attribute__((vector_size(16)));

enum { LANES = 4 };

static int32_t word_at(const uint8_t *bytes)
{
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static floats low_bytes(words of)
{
    return __builtin_convertvector(of & 255, floats) / 255;
}

/* A word at each pixel holds its three bytes, so shifts part the channels. The last word reaches
 * one byte into the next pixel. Returns how many pixels it did. */
static size_t fill_rgb(float *values, size_t pixels, const uint8_t *bytes)
{
    size_t done = 0;
    for (; done + LANES < pixels; done += LANES) {
        const uint8_t *at = bytes + 3 * done;
        const words rgb = {word_at(at), word_at(at + 3), word_at(at + 6), word_at(at + 9)};
        *(floats *)(values + done) = low_bytes(rgb);
        *(floats *)(values + pixels + done) = low_bytes(rgb >> 8);
        *(floats *)(values + 2 * pixels + done) = low_bytes(rgb >> 16);
    }
    return done;
}

void kiln_planes_fill(kiln_planes to, const uint8_t *bytes)
{
    const size_t pixels = (size_t)to.width * to.height;
    for (size_t i = to.channels == 3 ? fill_rgb(to.values, pixels, bytes) : 0; i < pixels; i++)
        for (int c = 0; c < to.channels; c++)
            to.values[c * pixels + i] = (float)bytes[i * to.channels + c] / 255;
}

/* Where a pixel of the result lies between two of the source. */
typedef struct tap {
    int first, second;
    float fraction;
} tap;

static tap tap_at(int index, int source_length, int length)
{
    const float position = (float)index * kiln_source_step((float)source_length, length);
    const int first = KILN_MIN((int)position, source_length - 1);
    return (tap){first, KILN_MIN(first + 1, source_length - 1), position - (float)first};
}

static void blend_rows(float *out, kiln_planes from, int channel, tap down)
{
    const float *plane = from.values + (size_t)channel * from.height * from.width;
    const float *upper = plane + (size_t)down.first * from.width,
                *lower = plane + (size_t)down.second * from.width;
    int x = 0;
    for (; x + LANES <= from.width; x += LANES) {
        const floats a = *(const floats *)(upper + x), b = *(const floats *)(lower + x);
        *(floats *)(out + x) = a + down.fraction * (b - a);
    }
    for (; x < from.width; x++)
        out[x] = upper[x] + down.fraction * (lower[x] - upper[x]);
}

/* `row` has room for three rows of the source. */
static void resample_row(kiln_planes to, kiln_placement place, kiln_planes from, int channel, int y,
                         const tap *across, float *row)
{
    const tap down = tap_at(y, from.height, place.height);
    blend_rows(row, from, channel, down);
    if (to.channels != from.channels) {
        float *green = row + from.width, *blue = green + from.width;
        blend_rows(green, from, 1, down);
        blend_rows(blue, from, 2, down);
        for (int x = 0; x < from.width; x++)
            row[x] = kiln_grey((kiln_rgb){row[x], green[x], blue[x]});
    }
    float *out = to.values + ((size_t)channel * to.height + place.top + y) * to.width + place.left;
    for (int x = 0; x < place.width; x++) {
        const float left = row[across[x].first];
        out[x] = left + across[x].fraction * (row[across[x].second] - left);
    }
}

kiln_status kiln_planes_resample(kiln_planes to, kiln_placement place, kiln_planes from,
                                 kiln_error *err)
{
    if (to.channels != from.channels && (to.channels != 1 || from.channels != 3))
        return kiln_fail(err, KILN_INVALID, "an image of %d channels cannot give %d", from.channels,
                         to.channels);
    tap *across = malloc(place.width * sizeof *across);
    float *row = calloc(3 * (size_t)from.width, sizeof *row);
    const bool allocated = across && row;
    if (allocated) {
        if (place.width < to.width || place.height < to.height)
            for (size_t i = 0, count = (size_t)to.width * to.height * to.channels; i < count; i++)
                to.values[i] = KILN_BORDER_GREY;
        for (int x = 0; x < place.width; x++)
            across[x] = tap_at(x, from.width, place.width);
        for (int channel = 0; channel < to.channels; channel++)
            for (int y = 0; y < place.height; y++)
                resample_row(to, place, from, channel, y, across, row);
    }
    free(across);
    free(row);
    return allocated ? KILN_OK : kiln_out_of_memory(err);
}
