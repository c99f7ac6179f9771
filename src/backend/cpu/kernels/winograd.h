/* The one-dimensional transforms of Winograd's F(size, 3), for sizes 2 and 4. Each reads and writes
 * vectors that lie `from` and `to` apart. */
#pragma once

#include "backend/cpu/kernels/vector.h"

enum { WINOGRAD_MOST = 6 };

HOT void winograd_input(const int size, const vec *d, const int from, vec *out, const int to)
{
    const vec d0 = d[0], d1 = d[from], d2 = d[2 * from], d3 = d[3 * from];
    if (size == 2) {
        out[0] = d0 - d2;
        out[to] = d1 + d2;
        out[2 * to] = d2 - d1;
        out[3 * to] = d1 - d3;
        return;
    }
    const vec d4 = d[4 * from], d5 = d[5 * from];
    const vec even4 = d4 - 4 * d2, odd4 = d3 - 4 * d1, even1 = d4 - d2, odd1 = d3 - d1;
    out[0] = 4 * (d0 - d2) + even1;
    out[to] = even4 + odd4;
    out[2 * to] = even4 - odd4;
    out[3 * to] = even1 + 2 * odd1;
    out[4 * to] = even1 - 2 * odd1;
    out[5 * to] = (d5 - d3) - 4 * odd1;
}

HOT void winograd_filter(const int size, const vec *g, const int from, vec *out, const int to)
{
    const vec g0 = g[0], g1 = g[from], g2 = g[2 * from], ends = g0 + g2;
    out[(size + 1) * to] = g2;
    if (size == 2) {
        out[0] = g0;
        out[to] = 0.5f * (ends + g1);
        out[2 * to] = 0.5f * (ends - g1);
        return;
    }
    const vec weighted = g0 * (1.f / 24) + g2 * (1.f / 6);
    out[0] = 0.25f * g0;
    out[to] = (ends + g1) * (-1.f / 6);
    out[2 * to] = (ends - g1) * (-1.f / 6);
    out[3 * to] = weighted + g1 * (1.f / 12);
    out[4 * to] = weighted - g1 * (1.f / 12);
}

HOT void winograd_output(const int size, const vec *m, const int from, vec *out, const int to)
{
    const vec sum1 = m[from] + m[2 * from], difference1 = m[from] - m[2 * from];
    if (size == 2) {
        out[0] = m[0] + sum1;
        out[to] = difference1 - m[3 * from];
        return;
    }
    const vec sum2 = m[3 * from] + m[4 * from], difference2 = m[3 * from] - m[4 * from];
    out[0] = m[0] + sum1 + sum2;
    out[to] = difference1 + 2 * difference2;
    out[2 * to] = sum1 + 4 * sum2;
    out[3 * to] = difference1 + 8 * difference2 + m[5 * from];
}
