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

/* A result this large outgrows the caches, so its lines are better written without being read. */
HOT bool kiln_is_streamed(int64_t elements)
{
    return LANES > 4 && elements >= 8 << 20;
}

/* As memcpy, but past the caches. A task that streams must end with kiln_end_stream(). */
HOT void kiln_stream_out(float *to, const float *from, int64_t count)
{
    int64_t i = 0;
#ifdef __AVX2__
    for (; i < count && (uintptr_t)(to + i) % 32; i++)
        to[i] = from[i];
    for (; i + 8 <= count; i += 8)
        _mm256_stream_ps(to + i, _mm256_loadu_ps(from + i));
#endif
    for (; i < count; i++)
        to[i] = from[i];
}

HOT void kiln_end_stream(void)
{
#ifdef __AVX2__
    _mm_sfence();
#endif
}

/* The side of a square that is transposed within the first-level cache. */
enum { TILE = 64 };

typedef struct kiln_matrix {
    float *data;
    int64_t row, column; /* strides */
    bool streamed;
} kiln_matrix;

#define kiln_copy_matrix VARIANT(kiln_copy_matrix)
void kiln_copy_matrix(kiln_matrix to, kiln_matrix from, int64_t rows, int64_t columns);

/* More than the kernels for maps ask, as those know their layout. */
#define SWEEP_COST 1.f
