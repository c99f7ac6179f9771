/* The matrix product under every dense convolution, and the epilogue that follows it. */
#pragma once

#include "backend/cpu/kernels/vector.h"

#include "backend/convolution.h"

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
    const float *next_b; /* what the next product will need, to be fetched meanwhile */
} kiln_product;

#define kiln_multiply VARIANT(kiln_multiply)
void kiln_multiply(const kiln_product *product);

/* Where each of a block's pixels goes, and what is added to it. */
typedef struct kiln_targets {
    float **y; /* NULL for a pixel outside the map */
    const float **residual;
    int count;
} kiln_targets;

static inline void kiln_aim(const kiln_convolution *c, const kiln_targets *targets, int i, int n,
                            int y, int x)
{
    targets->y[i] = (float *)c->y.data + n * c->y.image + y * c->y.row + x * c->y.pixel;
    if (c->has_residual)
        targets->residual[i] = (const float *)c->residual.data + n * c->residual.image +
                               y * c->residual.row + x * c->residual.pixel;
}

/* Adds the bias to `sums`, which has padded(channels) floats a pixel, activates them, adds the
 * residual and stores them as channels `first` and up. `bias` is the whole layer's, padded. */
#define kiln_finish VARIANT(kiln_finish)
void kiln_finish(const kiln_convolution *c, const float *sums, const kiln_targets *targets,
                 const float *bias, int first, int channels);

/* Packed filters start with the bias, which takes this many floats. */
static inline size_t kiln_bias_floats(const kiln_convolution *c)
{
    return KILN_ROUND_UP((size_t)c->groups * c->count + LANES, 16);
}

static inline void kiln_pack_bias(const kiln_convolution *c, float *packed)
{
    if (c->bias) memcpy(packed, c->bias, (size_t)c->groups * c->count * sizeof(float));
}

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

/* The input pixels that each tap reads for `count` output pixels from number `first`:
 * rows[tap * count + i], or `zeros` outside the map. Fills in `targets` too. */
#define kiln_gather VARIANT(kiln_gather)
void kiln_gather(const kiln_convolution *c, int first, int count, const float *zeros,
                 const float **rows, const kiln_targets *targets);
