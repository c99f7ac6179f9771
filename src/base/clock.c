#include "base/clock.h"

#include <stdlib.h>

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double kiln_median(double *times, int count)
{
    qsort(times, count, sizeof *times, ascending);
    return times[count / 2];
}
