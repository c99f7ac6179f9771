/* Gathers, scatters and transposes runs of strided tensors. */
#pragma once

#include "backend/cpu/kernels/vector.h"
#include "backend/walk.h"

/* A task of this many elements outweighs the cost of handing it out. */
enum { TASK_ELEMENTS = 16384 };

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
