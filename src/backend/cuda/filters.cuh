/* Filters packed for the GPU's convolutions. */
#pragma once

#include "backend/cuda/totals.cuh"

/* rows x taps x depth elements, padded with zeros, after the room for moments and the bias. */
typedef struct filter_layout {
    kiln_dtype dtype;
    int rows, taps, depth;
    /* Rows are reordered within each 32, so that a thread's tensor-core accumulators are eight
     * neighbouring channels, which it stores at once. */
    bool interleaved;
    bool taps_outermost; /* taps x rows, for a depth of 1 */
    int bundled; /* groups whose channels lie side by side in a row, zeros but for its own; or 0 */
} filter_layout;

static inline int all_filters(const kiln_convolution *c)
{
    return c->groups * c->count;
}

/* A panel of filters multiplies the channels of every group that it has filters of, so small groups
 * run as a block-diagonal matrix: tensor cores do that faster than they could skip the zeros. */
typedef struct bundle {
    int groups, depth; /* 0 if the panels do not fall in with the groups */
    divisor panels;    /* that read the same channels */
} bundle;

static inline bundle bundle_of(const kiln_convolution *c, int panel)
{
    const int groups = KILN_MIN(KILN_CEIL_DIV(panel, c->count), c->groups);
    const bool depthwise = c->depth == 1 && c->count == 1,
               regular = KILN_MAX(panel, c->count) % KILN_MIN(panel, c->count) == 0 &&
                         groups * c->depth % 8 == 0;
    if (c->groups > 1 && (depthwise || (groups < c->groups && !regular))) return {};
    return {groups, groups * c->depth,
            divisor_of(KILN_CEIL_DIV(groups < c->groups ? c->count : all_filters(c), panel))};
}

DEVICE int first_channel_of(const bundle &b, uint32_t panel)
{
    peel(&panel, b.panels);
    return (int)panel * b.depth;
}

static inline filter_layout panel_layout(const kiln_convolution *c, kiln_dtype dtype, int panel,
                                         int depth_step)
{
    const bundle b = bundle_of(c, panel);
    return {dtype,
            KILN_ROUND_UP(all_filters(c), panel),
            kiln_taps(&c->window),
            KILN_ROUND_UP(b.depth, depth_step),
            true,
            false,
            b.groups};
}

typedef struct packed_filters {
    totals moments;
    float *bias;
    void *filters;
    size_t bytes;
} packed_filters;

static inline packed_filters packed_at(void *memory, filter_layout layout)
{
    const size_t bias = totals_bytes(layout.rows),
                 filters = bias + KILN_ROUND_UP(layout.rows * sizeof(float), KILN_ALIGNMENT);
    const size_t size =
        (size_t)layout.rows * layout.taps * layout.depth * kiln_dtype_size(layout.dtype);
    return {totals_at(memory), (float *)((char *)memory + bias), (char *)memory + filters,
            filters + KILN_ROUND_UP(size, KILN_ALIGNMENT)};
}

/* A call's convolutions, each with its packed filters. */
typedef struct phases {
    int count;
    kiln_convolution convolutions[KILN_MAX_PHASES];
    filter_layout layouts[KILN_MAX_PHASES];
    packed_filters packed[KILN_MAX_PHASES];
    size_t packed_bytes;
} phases;

typedef filter_layout layout_rule(const kiln_convolution *c, kiln_dtype dtype, const int *config);

phases phases_of(const kiln_call *call, layout_rule *rule, const int *config, void *packed);

kiln_status pack_phases(void *gpu, const kiln_launch *launch, layout_rule *rule, kiln_error *err);

/* Adds up `count` dense partial filter gradients, in a fixed order. */
kiln_status add_partials(void *gpu, const kiln_launch *launch, const float *partials, int count,
                         kiln_error *err);

/* For estimates, from an H100. Only the order of the tactics matters. */
static const float CYCLES_PER_MICROSECOND = 1700, BYTES_PER_MICROSECOND = 2.6e6f;
static const float CACHE_BYTES_PER_CYCLE = 36; /* into one multiprocessor while all are loading */

static inline float estimated_microseconds(const kiln_convolution *c, float cycles)
{
    const float elements = (float)c->batch * c->x.height * c->x.width * c->groups * c->depth +
                           (float)kiln_output_pixels(c) * all_filters(c);
    const float busy = cycles / CYCLES_PER_MICROSECOND;
    return 1.5f + fmaxf(busy, 2 * elements / BYTES_PER_MICROSECOND) + 0.1f * busy;
}
