/* Describes 16-bit memory to the tensor copy engine. Whatever lies outside reads as zero, which
 * pads both the window and any number of channels. `channels` (32 or 64) is a copy's width. */
#pragma once

#include "backend/cuda/hopper/instructions.cuh"

static inline bool is_hopper(const void *gpu)
{
    return ((const kiln_gpu *)gpu)->is_hopper;
}

/* Copies of `rows` rows of a matrix. */
kiln_status map_rows(const void *gpu, const void *data, int64_t width, int64_t height,
                     int64_t pitch, int channels, int rows, CUtensorMap *out, kiln_error *err);

/* Copies of a rectangle of one image: `width` columns, `column_step` apart. */
kiln_status map_patches(const void *gpu, const kiln_map *x, int batch, int depth, int channels,
                        int width, int height, int column_step, CUtensorMap *out, kiln_error *err);

/* Copies of one tap's input for a run of `pixels` of `y`, which may cross rows and images. */
bool suits_im2col(const kiln_map *x, const kiln_map *y, const kiln_window *window);
kiln_status map_im2col(const void *gpu, const kiln_map *x, const kiln_map *y,
                       const kiln_window *window, int batch, int depth, int channels, int pixels,
                       CUtensorMap *out, kiln_error *err);

/* The next kernel cannot start beside one that holds over half of the shared memory. */
static inline void count_crowding(kiln_tactic *tactic, int shared_bytes)
{
    tactic->crowding = shared_bytes > MOST_SHARED / 2 ? 0.6f : 0;
    tactic->cost += tactic->crowding;
}

/* The cycles of one wgmma, which shared memory bounds when it is narrow. */
static inline float wgmma_cycles(int width)
{
    return KILN_MAX(width / 2.f, (64 + width) / 4.f);
}
