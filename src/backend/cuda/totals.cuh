/* Two sums for each channel, gathered over a whole grid in double precision. They live in a
 * kernel's packed memory and are zero between runs: the last block to arrive takes and clears them,
 * so no other launch is needed. */
#pragma once

#include "backend/cuda/launch.cuh"

typedef struct totals {
    unsigned *arrivals;
    double *sums; /* pairs */
} totals;

static inline size_t totals_bytes(int64_t channels)
{
    return KILN_ALIGNMENT + KILN_ROUND_UP(2 * channels * sizeof(double), KILN_ALIGNMENT);
}

static inline totals totals_at(void *packed)
{
    return {(unsigned *)packed, (double *)((char *)packed + KILN_ALIGNMENT)};
}

/* Waits for the first `threads` threads of the block; true for all if it is for any. */
DEVICE bool any_among(int threads, bool value)
{
    int result;
    asm volatile("{.reg .pred p; setp.ne.s32 p, %1, 0; barrier.red.or.pred p, 15, %2, p; selp.s32 "
                 "%0, 1, 0, p;}"
                 : "=r"(result)
                 : "r"((int)value), "r"(threads)
                 : "memory");
    return result;
}

/* For the first `threads` threads of every block, once they have added their parts. */
DEVICE bool arrives_last(const totals &t, int thread, int threads)
{
    __threadfence();
    any_among(threads, false);
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    const bool last =
        any_among(threads, thread == 0 && atomicInc(t.arrivals, blocks - 1) == blocks - 1);
    if (last) __threadfence();
    return last;
}

DEVICE double2 take_totals(const totals &t, int channel)
{
    const double2 pair = __ldcg((const double2 *)t.sums + channel);
    ((double2 *)t.sums)[channel] = {0, 0};
    return pair;
}
