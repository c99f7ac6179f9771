/* The matrix product under every dense convolution. */
#pragma once

#include "backend/cpu/kernels/epilogue.h"

/* A panel is the columns that one pass keeps in registers. */
enum { PANEL_VECTORS = REGISTERS == 32 ? 4 : 2, PANEL = PANEL_VECTORS * LANES };

/* For estimates: what one core does in a microsecond, roughly. Only the ratios matter. */
#define FLOPS_PER_MICROSECOND (12000.f * LANES)
#define BYTES_PER_MICROSECOND 20000.f

/* c[m][n] = sum over segments s and d < depth of rows[s * row_count + m][offset + d * step]
 *           * b[s * depth + d][n].
 * The rows are reached through pointers, so no convolution needs an im2col buffer. */
typedef struct kiln_product {
    const float *const *rows;
    int row_count, segments, depth;
    int64_t offset, step;
    const float *b;
    int width; /* of b and c, in floats: whole vectors, at most a panel */
    float *c;
    bool accumulate;
    /* Optional: memory to fetch meanwhile, as much as b has and as the rows have. */
    const float *next_b, *next_rows;
    /* With these, the finished rows are stored as `channels` of a map from `first` on, and c only
     * holds partial sums. */
    const kiln_epilogue *epilogue;
    const kiln_target *targets;
    int first, channels;
} kiln_product;

#define kiln_multiply VARIANT(kiln_multiply)
void kiln_multiply(const kiln_product *product);

/* One tap of LANES filters from `k` on, with zeros past the last. */
HOT vec kiln_filter_vector(const kiln_convolution *c, int group, int k, int channel, int row,
                           int column)
{
    const kiln_filters *f = &c->filters;
    const float *first = f->data + group * f->group + k * f->filter + channel * f->channel +
                         row * f->row + column * f->column;
    vec taps = {0};
    if (k + LANES > c->count) {
        for (int lane = 0; lane < c->count - k; lane++)
            taps[lane] = kiln_filter_tap(c, group, k + lane, channel, row, column);
        return taps;
    }
    if (f->filter == 1) {
        taps = load(first);
    } else {
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
            taps[lane] = first[lane * f->filter];
    }
    return c->scale ? taps * load(c->scale + (int64_t)group * c->count + k) : taps;
}
