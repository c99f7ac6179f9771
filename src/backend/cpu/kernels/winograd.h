/* The one-dimensional transforms of Winograd's algorithms for three taps. Each reads and writes
 * vectors that lie `from` and `to` apart. */
#pragma once

#include "backend/cpu/kernels/multiply.h"

/* An algorithm goes by the side of its input tile, which is also its number of products. */
enum {
    TWO_OF_FOUR = 4, /* F(2, 3) */
    FOUR_OF_SIX = 6, /* F(4, 3) */
    /* At stride 2: F(4, 2) on the even pixels, and the middle tap on the four odd ones. */
    FOUR_OF_NINE = 9,
};
enum { WINOGRAD_MOST = FOUR_OF_NINE };

HOT int results_of(int side)
{
    return side == TWO_OF_FOUR ? 2 : 4;
}

/* Products past the last of these share its transformed tap. */
HOT int taps_of(int side)
{
    return KILN_MIN(side, 6);
}

HOT void strided_input(const vec *d, const int from, vec *out, const int to)
{
    const vec d1 = d[2 * from], d2 = d[4 * from], rise = d[6 * from] - d1;
    const vec all[] = {2 * (d[0] - d2) + rise,
                       rise - (d1 + d2),
                       rise + 3 * (d1 - d2),
                       rise,
                       (d[8 * from] - d2) - 2 * rise,
                       d[from],
                       d[3 * from],
                       d[5 * from],
                       d[7 * from]};
    UNROLLED_FOR (int i = 0; i < FOUR_OF_NINE; i++)
        out[i * to] = all[i];
}

HOT void winograd_input(const int side, const vec *d, const int from, vec *out, const int to)
{
    if (side == FOUR_OF_NINE) {
        strided_input(d, from, out, to);
        return;
    }
    const vec d0 = d[0], d1 = d[from], d2 = d[2 * from], d3 = d[3 * from];
    if (side == TWO_OF_FOUR) {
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

HOT void winograd_filter(const int side, const vec *g, const int from, vec *out, const int to)
{
    const vec g0 = g[0], g1 = g[from], g2 = g[2 * from], ends = g0 + g2;
    if (side == FOUR_OF_NINE) {
        out[0] = 0.5f * g0;
        out[to] = -0.5f * ends;
        out[2 * to] = (g2 - g0) * (1.f / 6);
        out[3 * to] = (ends + g2) * (1.f / 6);
        out[4 * to] = g2;
        out[5 * to] = g1;
        return;
    }
    out[(side - 1) * to] = g2;
    if (side == TWO_OF_FOUR) {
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

HOT void winograd_output(const int side, const vec *m, const int from, vec *out, const int to)
{
    const vec sum1 = m[from] + m[2 * from], difference1 = m[from] - m[2 * from];
    if (side == TWO_OF_FOUR) {
        out[0] = m[0] + sum1;
        out[to] = difference1 - m[3 * from];
        return;
    }
    if (side == FOUR_OF_NINE) {
        out[0] = (m[0] + sum1) + (m[3 * from] + m[5 * from]);
        out[to] = difference1 + 2 * m[3 * from] + m[6 * from];
        out[2 * to] = sum1 + 4 * m[3 * from] + m[7 * from];
        out[3 * to] = difference1 + 8 * m[3 * from] + (m[4 * from] + m[8 * from]);
        return;
    }
    const vec sum2 = m[3 * from] + m[4 * from], difference2 = m[3 * from] - m[4 * from];
    out[0] = m[0] + sum1 + sum2;
    out[to] = difference1 + 2 * difference2;
    out[2 * to] = sum1 + 4 * sum2;
    out[3 * to] = difference1 + 8 * difference2 + m[5 * from];
}

/* At the map's edge, F(4, 3) makes n results with n + 2 of its products. A short line, of one or
 * two results, reads its pixels as 0, 1, 2, 1, 2, 3. That makes points 3 and 4 zero, and result 3
 * the second pixel. These functions take the number of pixels `left` from the tile's start. */
HOT bool is_short(int left)
{
    return left <= 2;
}

HOT uint64_t products_needed(int left)
{
    const bool needs_result_3 = left == 2 || left >= 4;
    return (is_short(left) ? 0x07 : 0x1f) | needs_result_3 << 5;
}

HOT int place_of_result(const int side, const int result, int left)
{
    return side == FOUR_OF_SIX && result % 2 && is_short(left) ? 4 - result : result;
}

HOT void shorten_lines(const float **pixels, const int along, const int across)
{
    UNROLLED_FOR (int line = 0; line < FOUR_OF_SIX; line++, pixels += across) {
        pixels[5 * along] = pixels[3 * along];
        pixels[4 * along] = pixels[2 * along];
        pixels[3 * along] = pixels[along];
    }
}

/* The transposes of the output and filter transforms of F(4, 3), which the gradient of the filters
 * needs. */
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

static inline bool suits_winograd(const kiln_window *w, int stride)
{
    for (int axis = 0; axis < 2; axis++)
        if (w->size[axis] != 3 || w->stride[axis] != stride || w->dilation[axis] != 1) return false;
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
HOT void winograd_input_tile(const int side, const float *const *pixels, int channels, float *out,
                             size_t step)
{
    for (int k = 0; k < channels; k += LANES) {
        vec line[WINOGRAD_MOST], half[WINOGRAD_MOST * WINOGRAD_MOST];
        UNROLLED_FOR (int s = 0; s < side; s++) {
            UNROLLED_FOR (int r = 0; r < side; r++)
                line[r] = load(pixels[r * side + s] + k);
            winograd_input(side, line, 1, half + s, side);
        }
        float *to = out + k;
        UNROLLED_FOR (int r = 0; r < side; r++) {
            winograd_input(side, half + r * side, 1, line, 1);
            UNROLLED_FOR (int s = 0; s < side; s++, to += step)
                store(to, line[s]);
        }
    }
}
