/* Walks tensors of any rank and strides in the order of their memory. */
#pragma once

#include "backend/cpu/kernels/vector.h"

/* A task of this many elements outweighs the cost of handing it out. */
enum { MOST_SWEPT = 4, TASK_ELEMENTS = 16384 };

/* The axes of a shape, fastest first, with neighbours merged wherever every view allows it. Axes
 * past the rank have length 1. */
typedef struct kiln_sweep {
    int rank;
    int64_t count, dims[KILN_MAX_RANK];
    int64_t steps[KILN_MAX_RANK][MOST_SWEPT]; /* 0 where a view is broadcast or absent */
} kiln_sweep;

/* The first view decides the order. */
#define kiln_sweep_of VARIANT(kiln_sweep_of)
kiln_sweep kiln_sweep_of(const kiln_shape *shape, const kiln_view *views, int count);

/* A view's offset at place number `index` of the axes from `axis` on. */
HOT int64_t kiln_sweep_offset(const kiln_sweep *s, int view, int axis, int64_t index)
{
    int64_t offset = 0;
    for (; axis + 1 < s->rank; index /= s->dims[axis++])
        offset += index % s->dims[axis] * s->steps[axis][view];
    return offset + index * s->steps[axis][view];
}

/* `count` elements side by side: where they are, or else gathered in `spare`. */
HOT const float *kiln_run_of(const float *first, int64_t step, int64_t count, float *spare)
{
    if (step == 1) return first;
    const float only = *first;
    for (int64_t i = 0; i < count; i++)
        spare[i] = step ? first[i * step] : only;
    return spare;
}

HOT void kiln_scatter(float *first, int64_t step, int64_t count, const float *run)
{
    for (int64_t i = 0; i < count; i++)
        first[i * step] = run[i];
}

/* The side of a square that is transposed within the first-level cache. */
enum { TILE = 64 };

typedef struct kiln_matrix {
    float *data;
    int64_t row, column; /* strides */
} kiln_matrix;

#define kiln_copy_matrix VARIANT(kiln_copy_matrix)
void kiln_copy_matrix(kiln_matrix to, kiln_matrix from, int64_t rows, int64_t columns);

/* More than the kernels for maps ask, as those know their layout. */
#define SWEEP_COST 1.f
