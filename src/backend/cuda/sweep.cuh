/* A pass over a map in which each thread keeps to the same channels, so that what belongs to a
 * channel stays in registers. Threads run along channels in x and along pixels in y. */
#pragma once

#include "backend/cuda/vector.cuh"

extern "C" {
#include "graph/ops/norm.h"
}

/* Pixels that a thread has under way at once; under a pool, they are one window. */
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

/* The order in which a block takes the pixels of x: IN_FLIGHT of them a thread in each round. */
typedef struct course {
    int count; /* of the pixels, or of the pool's windows, for each place along the grid's z */
    bool backwards;
    divisor pooled_width;
} course;

static inline course course_of(const kiln_view *x, int64_t pixels, bool pools, bool backwards)
{
    return {(int)pixels / (pools ? IN_FLIGHT : 1), backwards,
            divisor_of(KILN_MAX(x->shape.dims[3] / 2, 1))};
}

/* A pixel of x, and the pixel of y that it belongs to. One past the end repeats the last. */
typedef struct stop {
    int x, y;
    bool real;
} stop;

template <bool Pools> DEVICE stop stop_of(const course &c, int round, int u)
{
    const int number = (Pools ? round : round * IN_FLIGHT + u) * blockDim.y + threadIdx.y,
              held = min(number, c.count - 1),
              y = blockIdx.z * c.count + (c.backwards ? c.count - 1 - held : held);
    if (!Pools) return {y, y, number < c.count};
    uint32_t row = y;
    const int column = peel(&row, c.pooled_width);
    return {2 * ((2 * (int)row + u / 2) * (int)c.pooled_width.value + column) + u % 2, y,
            number < c.count};
}

/* Starts a round's loads without holding registers for them. `other` is of y's size, or absent. */
template <class T, bool Pools>
DEVICE void foresee(const course &way, int round, const kiln_view &x, const kiln_view &other, int c)
{
    UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
        const stop s = stop_of<Pools>(way, round, u);
        if (!s.real) return;
        asm volatile("prefetch.global.L2 [%0];" ::"l"(pixel_of<T>(x, s.x, c)));
        if (kiln_present(&other) && !(Pools && u))
            asm volatile("prefetch.global.L2 [%0];" ::"l"(pixel_of<T>(other, s.y, c)));
    }
}

/* Sets `best` to a window's largest activated values, and `winners` to the first pixel with each.
 */
template <class T>
DEVICE void find_maxima(kiln_activation f, const float *scale, const float *shift,
                        const group<T> *window, float *best, int *winners)
{
    UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
        float z[8];
        unpack(window[u], z);
        UNROLLED_FOR (int i = 0; i < 8; i++)
            z[i] = scale[i] * z[i] + shift[i];
        activate<8>(f, z);
        UNROLLED_FOR (int i = 0; i < 8; i++)
            if (!u || KILN_BEATS(z[i], best[i])) best[i] = z[i], winners[i] = u;
    }
}
