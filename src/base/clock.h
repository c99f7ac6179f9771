#pragma once

#include <time.h>

/* Seconds from some fixed moment, for measuring durations. */
static inline double kiln_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Leaves the times sorted. */
double kiln_median(double *times, int count);
