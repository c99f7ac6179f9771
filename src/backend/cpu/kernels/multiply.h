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

/* One tap of LANES filters from `k` on, with zeros past the last: a vector for each of `channels`
 * from `first` on, `pitch` floats apart. */
HOT void kiln_filter_vectors(const kiln_convolution *c, int group, int k, int first, int channels,
                             int row, int column, float *out, int64_t pitch)
{
    const kiln_filters f = c->filters;
    const float *taps = f.data + group * f.group + k * f.filter + first * f.channel + row * f.row +
                        column * f.column;
    const bool whole = k + LANES <= c->count;
    /* The lines that come next lie in more streams than a processor follows by itself. */
    for (int lane = 0; whole && f.channel == 1 && lane < LANES; lane++)
        __builtin_prefetch(taps + lane * f.filter + 32, 0, 2);
    int done = 0;
    for (; whole && f.filter == 1 && done < channels; done++)
        store(out + done * pitch, load(taps + done * f.channel));
    for (; whole && f.channel == 1 && done + 4 <= channels; done += 4)
        UNROLLED_FOR (int lane = 0; lane < LANES; lane += 4)
            transpose_4x4(out + done * pitch + lane, pitch, taps + lane * f.filter + done,
                          f.filter);
    if (c->scale && done) {
        const vec scale = load(c->scale + (int64_t)group * c->count + k);
        for (int i = 0; i < done; i++)
            store(out + i * pitch, load(out + i * pitch) * scale);
    }
    for (; done < channels; done++)
        for (int lane = 0; lane < LANES; lane++)
            out[done * pitch + lane] =
                k + lane < c->count ? kiln_filter_tap(c, group, k + lane, first + done, row, column)
                                    : 0;
}
