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
} filter_layout;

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
    const float elements = (float)c->batch * c->x.height * c->x.width * c->depth +
                           (float)kiln_output_pixels(c) * c->count;
    const float busy = cycles / CYCLES_PER_MICROSECOND;
    return 1.5f + fmaxf(busy, 2 * elements / BYTES_PER_MICROSECOND) + 0.1f * busy;
}
