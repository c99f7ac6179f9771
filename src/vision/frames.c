#include "vision/frames.h"

#include "math/frame.h"

size_t kiln_frame_bytes(int width, int height)
{
    return sizeof(kiln_frame) + KILN_ROUND_UP((size_t)width * height * 3, sizeof(kiln_frame));
}

void kiln_frames_append(kiln_ragged *frames, const kiln_image *image)
{
    kiln_frame *frame = kiln_ragged_append(frames, kiln_frame_bytes(image->width, image->height));
    *frame = (kiln_frame){image->width, image->height};
    if (!image->pixels) return;
    memcpy(frame + 1, image->pixels, (size_t)image->width * image->height * 3);

    /* The mean only colours padding, so a grid of samples is close enough. */
    enum { GRID = 16 };
    int sums[3] = {};
    for (int64_t i = 1; i < 2 * (int64_t)GRID; i += 2)
        for (int64_t j = 1; j < 2 * (int64_t)GRID; j += 2) {
            const uint8_t *pixel =
                image->pixels +
                3 * (image->height * i / 2 / GRID * image->width + image->width * j / 2 / GRID);
            for (int c = 0; c < 3; c++)
                sums[c] += pixel[c];
        }
    for (int c = 0; c < 3; c++)
        frame->mean[c] = (uint8_t)(sums[c] / (GRID * GRID));
}
