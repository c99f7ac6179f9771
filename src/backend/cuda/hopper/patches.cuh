/* A 3x3 convolution of a tile of 8 x 8 pixels by one warpgroup, from a patch in shared memory: the
 * tile's input with its halo. The taps are start addresses within the patch. */
#pragma once

#include "backend/cuda/epilogue.cuh"
#include "backend/cuda/hopper/tensor_map.cuh"

enum { TAPS = 9, SIDE = 8, MOST_GROUPS = 4 };

/* At stride 2 the even and the odd columns are loaded as two planes. Its transpose has four outputs
 * for each pixel of the tile, and each tap adds to one of them. */
typedef enum scaling { SAME_SIZE, HALVES, DOUBLES } scaling;

typedef struct patch {
    int planes, width, height, plane_bytes;
} patch;

static constexpr __host__ __device__ patch patch_of(scaling scale, int depth)
{
    const int width = scale == SAME_SIZE ? SIDE + 2 : SIDE + 1,
              height = scale == HALVES ? 2 * SIDE + 1 : width;
    return {scale == HALVES ? 2 : 1, width, height,
            KILN_ROUND_UP(width * height * 2 * depth, SWIZZLE_SPAN)};
}

typedef struct tiling {
    divisor across, down;
    int count;
} tiling;

static inline tiling tiling_of(const kiln_convolution *c, scaling scale)
{
    const int side = scale == DOUBLES ? 2 * SIDE : SIDE, across = KILN_CEIL_DIV(c->y.width, side),
              down = KILN_CEIL_DIV(c->y.height, side);
    return {divisor_of(across), divisor_of(down), c->batch * down * across};
}

DEVICE target corner_of(const tiling &tiles, uint32_t tile)
{
    target t;
    t.x = SIDE * peel(&tile, tiles.across);
    t.y = SIDE * peel(&tile, tiles.down);
    t.n = (int)tile;
    return t;
}

DEVICE void warpgroup_sync(int group)
{
    asm volatile("bar.sync %0, %1;" ::"r"(group + 1), "n"((int)WARPGROUP) : "memory");
}

/* By one thread. `Tap` is the bytes of one tap of all the filters. */
template <int Tap, int Depth>
DEVICE void load_filters(uint32_t to, const CUtensorMap *map, uint32_t ready, int first_filter)
{
    barrier_expect(ready, TAPS * Tap);
    for (int tap = 0; tap < TAPS; tap++)
        tma_rows(to + tap * Tap, map, ready, tap * Depth, first_filter);
}

template <class T, int Filters, int Depth, scaling Scale>
DEVICE void multiply(float (*d)[Filters / 2], uint32_t input, uint32_t filters)
{
    constexpr patch P = patch_of(Scale, Depth);
    constexpr int ROW = 2 * Depth;
    wgmma_begin();
    UNROLLED_FOR (int tap = 0; tap < TAPS; tap++) {
        const int r = tap / 3, s = tap % 3, output = Scale == DOUBLES ? 2 * (r != 1) + (s != 1) : 0;
        const int offset = Scale == SAME_SIZE ? (r * P.width + s) * ROW
                           : Scale == HALVES  ? s % 2 * P.plane_bytes + (r * P.width + s / 2) * ROW
                                              : (r / 2 * P.width + s / 2) * ROW;
        UNROLLED_FOR (int k = 0; k < Depth / 16; k++)
            wgmma<T, Filters>(d[output],
                              operand(input + offset + 32 * k, Depth, P.planes * P.width * ROW),
                              operand(filters + tap * Filters * ROW + 32 * k, Depth, 8 * ROW));
    }
    wgmma_end<0>();
}

/* Finishes one of the `Spread` x `Spread` outputs that each pixel of the tile has. */
template <class T, int Filters, int Spread>
DEVICE void finish_patch(const epilogue &e, target corner, int output, int first_filter, float *d,
                         gathered<Filters> *kept)
{
    const int x = Spread * (corner.x + threadIdx.x % 32 / 4) + output % 2,
              y = Spread * (corner.y + threadIdx.x / 32 % 4 * 2) + output / 2;
    const target rows[] = {{corner.n, y, x, inside(e.y, y, x)},
                           {corner.n, y + Spread, x, inside(e.y, y + Spread, x)}};
    finish_tile<T, Filters, true>(e, rows, first_filter, d, kept);
}
