/* A pass over a map in which each thread keeps to the same channels, so that what belongs to a
 * channel stays in registers. Threads run along channels in x and along pixels in y. */
#pragma once

#include "backend/cuda/vector.cuh"

extern "C" {
#include "graph/ops/norm.h"
}

/* Pixels that a thread has under way at once. */
enum { IN_FLIGHT = 4 };

/* A block keeps to this many groups of channels, so that few blocks add to the same totals. */
enum { GROUPS_ACROSS = 8 };

static inline launch_shape sweep_shape(const void *gpu, int64_t groups, int64_t pixels,
                                       int blocks_per_multiprocessor)
{
    const int columns = (int)KILN_CEIL_DIV(groups, GROUPS_ACROSS),
              across = (int)KILN_CEIL_DIV(groups, columns), down = THREADS / across;
    const int64_t wanted = KILN_MAX(1, multiprocessors(gpu) * blocks_per_multiprocessor / columns);
    return {dim3((unsigned)KILN_MIN(KILN_CEIL_DIV(pixels, down * IN_FLIGHT), wanted), columns),
            dim3(across, down)};
}

DEVICE int thread_in_block()
{
    return threadIdx.y * blockDim.x + threadIdx.x;
}

template <class T> DEVICE T *pixel_of(const kiln_view &map, int pixel, int channel)
{
    return (T *)map.data + (pixel * map.strides[3] + channel);
}
