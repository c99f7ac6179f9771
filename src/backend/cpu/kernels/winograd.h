/* The one-dimensional transforms of Winograd's F(size, 3), for sizes 2 and 4. Each reads and writes
 * vectors that lie `from` and `to` apart. */
#pragma once

#include "backend/cpu/kernels/multiply.h"

enum { WINOGRAD_MOST = 6, POINTS = WINOGRAD_MOST * WINOGRAD_MOST };

HOT void winograd_input(const int size, const vec *d, const int from, vec *out, const int to)
{
    const vec d0 = d[0], d1 = d[from], d2 = d[2 * from], d3 = d[3 * from];
    if (size == 2) {
        out[0] = d0 - d2;
        out[to] = d1 + d2;
        out[2 * to] = d2 - d1;
        out[3 * to] = d1 - d3;
        return;
    }
    const vec d4 = d[4 * from], d5 = d[5 * from];
    const vec even4 = d4 - 4 * d2, odd4 = d3 - 4 * d1, even1 = d4 - d2, odd1 = d3 - d1;
    out[0] = 4 * (d0 - d2) + even1;
    out[to] = even4 + odd4;
    out[2 * to] = even4 - odd4;
    out[3 * to] = even1 + 2 * odd1;
    out[4 * to] = even1 - 2 * odd1;
    out[5 * to] = (d5 - d3) - 4 * odd1;
}

HOT void winograd_filter(const int size, const vec *g, const int from, vec *out, const int to)
{
    const vec g0 = g[0], g1 = g[from], g2 = g[2 * from], ends = g0 + g2;
    out[(size + 1) * to] = g2;
    if (size == 2) {
        out[0] = g0;
        out[to] = 0.5f * (ends + g1);
        out[2 * to] = 0.5f * (ends - g1);
        return;
    }
    const vec weighted = g0 * (1.f / 24) + g2 * (1.f / 6);
    out[0] = 0.25f * g0;
    out[to] = (ends + g1) * (-1.f / 6);
    out[2 * to] = (ends - g1) * (-1.f / 6);
    out[3 * to] = weighted + g1 * (1.f / 12);
    out[4 * to] = weighted - g1 * (1.f / 12);
}

HOT void winograd_output(const int size, const vec *m, const int from, vec *out, const int to)
{
    const vec sum1 = m[from] + m[2 * from], difference1 = m[from] - m[2 * from];
    if (size == 2) {
        out[0] = m[0] + sum1;
        out[to] = difference1 - m[3 * from];
        return;
    }
    const vec sum2 = m[3 * from] + m[4 * from], difference2 = m[3 * from] - m[4 * from];
    out[0] = m[0] + sum1 + sum2;
    out[to] = difference1 + 2 * difference2;
    out[2 * to] = sum1 + 4 * sum2;
    out[3 * to] = difference1 + 8 * difference2 + m[5 * from];
}

/* The transposes of the last two at size 4, which the gradient of the filters needs. */
HOT void winograd_output_back(const vec *d, const int from, vec *out, const int to)
{
    const vec even1 = d[0] + d[2 * from], odd1 = d[from] + d[3 * from];
    const vec even2 = d[0] + 4 * d[2 * from], odd2 = 2 * d[from] + 8 * d[3 * from];
    out[0] = d[0];
    out[to] = even1 + odd1;
    out[2 * to] = even1 - odd1;
    out[3 * to] = even2 + odd2;
    out[4 * to] = even2 - odd2;
    out[5 * to] = d[3 * from];
}

HOT void winograd_filter_back(const vec *u, const int from, vec *out, const int to)
{
    const vec sum1 = (u[from] + u[2 * from]) * (1.f / 6), sum2 = u[3 * from] + u[4 * from];
    out[0] = 0.25f * u[0] - sum1 + sum2 * (1.f / 24);
    out[to] = (u[2 * from] - u[from]) * (1.f / 6) + (u[3 * from] - u[4 * from]) * (1.f / 12);
    out[2 * to] = sum2 * (1.f / 6) - sum1 + u[5 * from];
}

static inline bool suits_winograd(const kiln_window *w)
{
    for (int axis = 0; axis < 2; axis++)
        if (w->size[axis] != 3 || w->stride[axis] != 1 || w->dilation[axis] != 1) return false;
    return true;
}

/* A step of this many floats does not keep landing in the same few sets of the cache. */
static inline size_t odd_lines(size_t floats)
{
    return (KILN_CEIL_DIV(floats, 16) | 1) * 16;
}

typedef struct corner {
    int n, y, x;
} corner;

static inline corner corner_of(const kiln_map *y, int size, int tile)
{
    const int across = KILN_CEIL_DIV(y->width, size), down = KILN_CEIL_DIV(y->height, size);
    return (corner){tile / across / down, tile / across % down * size, tile % across * size};
}

static inline corner next_corner(const kiln_map *y, int size, corner at)
{
    if (at.x + size < y->width) return (corner){at.n, at.y, at.x + size};
    return at.y + size < y->height ? (corner){at.n, at.y + size} : (corner){at.n + 1};
}

/* Points to channel `first` of a square of pixels, or to `zeros` outside the map. */
HOT void point_to_square(const kiln_map *map, corner at, const int side, int first,
                         const float *zeros, const float **pixels)
{
    const kiln_map m = *map;
    if (at.y >= 0 && at.x >= 0 && at.y + side <= m.height && at.x + side <= m.width) {
        const float *row = kiln_map_pixel(&m, at.n, at.y, at.x) + first;
        UNROLLED_FOR (int r = 0; r < side; r++, row += m.row)
            UNROLLED_FOR (int s = 0; s < side; s++)
                pixels[r * side + s] = row + s * m.pixel;
        return;
    }
    for (int r = 0; r < side; r++)
        for (int s = 0; s < side; s++) {
            const int row = at.y + r, column = at.x + s;
            const bool inside =
                (unsigned)row < (unsigned)m.height && (unsigned)column < (unsigned)m.width;
            pixels[r * side + s] = inside ? kiln_map_pixel(&m, at.n, row, column) + first : zeros;
        }
}

/* Transforms `channels` of a tile's input, to points that lie `step` floats apart. */
HOT void winograd_input_tile(const int size, const float *const *pixels, int channels, float *out,
                             size_t step)
{
    const int side = size + 2;
    for (int k = 0; k < channels; k += LANES) {
        vec line[WINOGRAD_MOST], half[POINTS];
        UNROLLED_FOR (int s = 0; s < side; s++) {
            UNROLLED_FOR (int r = 0; r < side; r++)
                line[r] = load(pixels[r * side + s] + k);
            winograd_input(size, line, 1, half + s, side);
        }
        float *to = out + k;
        UNROLLED_FOR (int r = 0; r < side; r++) {
            winograd_input(size, half + r * side, 1, line, 1);
            UNROLLED_FOR (int s = 0; s < side; s++, to += step)
                store(to, line[s]);
        }
    }
}
