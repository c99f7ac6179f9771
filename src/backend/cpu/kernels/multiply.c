#include "backend/cpu/kernels/multiply.h"

/* The part of b that every tile of rows sweeps should stay in the first-level cache. */
enum { CHUNK_FLOATS = LANES == 16 ? 6144 : 4096, MOST_ROWS = 12 };

/* How far a tile is with fetching what comes next. */
typedef struct fetcher {
    const char *b, *rows;
    int64_t step; /* along b, twice for each of its rows */
} fetcher;

/* The micro-kernel: `height` rows from `top` by `vectors` of sums in registers. */
HOT void tile(const kiln_product *p, int top, const int height, const int vectors, fetcher ahead)
{
    vec sums[MOST_SUMS];
    float *c = p->c + (ptrdiff_t)top * vectors * LANES;
    UNROLLED_FOR (int i = 0; i < height * vectors; i++)
        sums[i] = p->accumulate ? load(c + (ptrdiff_t)i * LANES) : (vec){};

    const float *b = p->b;
    const int64_t step = p->step;
    for (int s = 0; s < p->segments; s++) {
        const float *a[MOST_ROWS];
        UNROLLED_FOR (int m = 0; m < height; m++)
            a[m] = p->rows[s * p->row_count + top + m];
        for (int64_t at = p->offset, end = at + p->depth * step; at != end; at += step) {
            vec columns[PANEL_VECTORS];
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                columns[v] = load(b + (ptrdiff_t)v * LANES);
            b += (ptrdiff_t)vectors * LANES;
            if (vectors == PANEL_VECTORS) {
                __builtin_prefetch(ahead.b, 0, 2);
                if (LANES == 16) __builtin_prefetch(ahead.b + ahead.step, 0, 2);
                ahead.b += 2 * ahead.step;
            }
            if (vectors > 1) __builtin_prefetch(ahead.rows, 0, 2);
            ahead.rows += height * sizeof(float);
            UNROLLED_FOR (int m = 0; m < height; m++) {
                const vec value = splat(a[m][at]);
                UNROLLED_FOR (int v = 0; v < vectors; v++)
                    sums[m * vectors + v] += value * columns[v];
            }
        }
    }
    if (!p->epilogue) {
        UNROLLED_FOR (int i = 0; i < height * vectors; i++)
            store(c + (ptrdiff_t)i * LANES, sums[i]);
        return;
    }
    const kiln_target *targets = p->targets + top;
    const int first = p->first, channels = p->channels;
    kiln_activate_sums(p->epilogue, sums, height, vectors, first);
    const kiln_epilogue e = *p->epilogue;
    UNROLLED_FOR (int m = 0; m < height; m++)
        kiln_store_pixel(&e, sums + (ptrdiff_t)m * vectors, vectors, targets[m], first, channels);
}

#define TALLEST(vectors) KILN_MIN(REGISTERS * 3 / 4 / (vectors), MOST_ROWS)

#define TILE_CASE(height, vectors)                                                                 \
    case height:                                                                                   \
        if ((height) <= TALLEST(vectors) && (vectors) <= PANEL_VECTORS)                            \
            tile(p, top, height, vectors, *ahead);                                                 \
        break;
#define DEFINE_TILES(vectors)                                                                      \
    static __attribute__((noinline)) void tiles_##vectors(const kiln_product *p, int top,          \
                                                          int height, const fetcher *ahead)        \
    {                                                                                              \
        switch (height) {                                                                          \
            TILE_CASE(1, vectors)                                                                  \
            TILE_CASE(2, vectors)                                                                  \
            TILE_CASE(3, vectors)                                                                  \
            TILE_CASE(4, vectors)                                                                  \
            TILE_CASE(5, vectors)                                                                  \
            TILE_CASE(6, vectors)                                                                  \
            TILE_CASE(7, vectors)                                                                  \
            TILE_CASE(8, vectors)                                                                  \
            TILE_CASE(9, vectors)                                                                  \
            TILE_CASE(10, vectors)                                                                 \
            TILE_CASE(11, vectors) TILE_CASE(12, vectors) default : unreachable();                 \
        }                                                                                          \
    }
DEFINE_TILES(1)
DEFINE_TILES(2)
DEFINE_TILES(3)
DEFINE_TILES(4)

/* All rows against one chunk of b. Each tile fetches its share of the next chunk, since fetches
 * that come in a burst stall the arithmetic. */
static void sweep(const kiln_product *chunk)
{
    static void (*const tiles[])(const kiln_product *, int, int,
                                 const fetcher *) = {nullptr, tiles_1, tiles_2, tiles_3, tiles_4};
    static const int tallest_tiles[] = {0, TALLEST(1), TALLEST(2), TALLEST(3), TALLEST(4)};
    const int vectors = chunk->width / LANES, tallest = tallest_tiles[vectors];
    const int count = KILN_CEIL_DIV(chunk->row_count, tallest);
    const int64_t depth = (int64_t)chunk->segments * chunk->depth;
    fetcher ahead = {(const char *)chunk->b};
    if (chunk->next_b)
        ahead = (fetcher){(const char *)chunk->next_b,
                          .step = KILN_CEIL_DIV((int)sizeof(float[PANEL / 2]), KILN_MAX(count, 2))};
    for (int top = 0, left = chunk->row_count; left > 0;) {
        const int height = left <= tallest ? left : left < 2 * tallest ? (left + 1) / 2 : tallest;
        ahead.rows = (const char *)(chunk->next_rows ? chunk->next_rows + top * depth : chunk->b);
        tiles[vectors](chunk, top, height, &ahead);
        ahead.b += 2 * ahead.step * depth;
        top += height, left -= height;
    }
}

void kiln_multiply(const kiln_product *p)
{
    if ((int64_t)p->segments * p->depth * p->width <= CHUNK_FLOATS) {
        sweep(p);
        return;
    }
    const int limit = CHUNK_FLOATS / p->width;
    const int pieces = KILN_MAX(1, (p->depth + limit / 2) / limit),
              depth = KILN_CEIL_DIV(p->depth, pieces);
    const int segments = pieces > 1 ? 1 : KILN_MAX(1, limit / p->depth);
    const float *end = p->b + (int64_t)p->segments * p->depth * p->width;
    kiln_product chunk = *p;
    for (int s = 0; s < p->segments; s += segments)
        for (int d = 0; d < p->depth; d += depth) {
            chunk.rows = p->rows + (int64_t)s * p->row_count;
            chunk.segments = KILN_MIN(segments, p->segments - s);
            chunk.depth = KILN_MIN(depth, p->depth - d);
            chunk.offset = p->offset + d * p->step;
            const float *after = chunk.b + (int64_t)chunk.segments * chunk.depth * p->width;
            chunk.next_b = after == end ? p->next_b : after;
            chunk.epilogue = after == end ? p->epilogue : nullptr;
            sweep(&chunk);
            chunk.b = after;
            if (chunk.next_rows)
                chunk.next_rows += (int64_t)chunk.row_count * chunk.segments * chunk.depth;
            chunk.accumulate = true;
        }
}
