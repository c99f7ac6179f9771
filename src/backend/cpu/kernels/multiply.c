#include "backend/cpu/kernels/multiply.h"

/* The part of b that every tile of rows sweeps should stay in the first-level cache. */
enum { CHUNK_FLOATS = LANES == 16 ? 6144 : 4096, MOST_ROWS = 12 };

/* The micro-kernel: `height` rows by `vectors` of sums in registers. */
HOT void tile(const kiln_product *p, const int height, const int vectors, const int64_t step)
{
    vec sums[MOST_ROWS][PANEL_VECTORS];
    UNROLLED_FOR (int m = 0; m < height; m++)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[m][v] =
                p->accumulate ? load(p->c + (ptrdiff_t)(m * vectors + v) * LANES) : (vec){0};

    const float *b = p->b;
    const char *ahead = (const char *)p->next_b;
    for (int s = 0; s < p->segments; s++) {
        const float *a[MOST_ROWS];
        UNROLLED_FOR (int m = 0; m < height; m++)
            a[m] = p->rows[s * p->row_count + m];
        for (int64_t at = p->offset, end = at + p->depth * step; at != end; at += step) {
            vec columns[PANEL_VECTORS];
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                columns[v] = load(b + (ptrdiff_t)v * LANES);
            b += (ptrdiff_t)vectors * LANES;
            if (vectors == PANEL_VECTORS) {
                __builtin_prefetch(ahead, 0, 2);
                if (LANES == 16) __builtin_prefetch(ahead + 64, 0, 2);
                ahead += PANEL * sizeof(float) / 2;
            }
            UNROLLED_FOR (int m = 0; m < height; m++) {
                const vec value = splat(a[m][at]);
                UNROLLED_FOR (int v = 0; v < vectors; v++)
                    sums[m][v] += value * columns[v];
            }
        }
    }
    UNROLLED_FOR (int m = 0; m < height; m++)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            store(p->c + (ptrdiff_t)(m * vectors + v) * LANES, sums[m][v]);
}

HOT int tallest_tile(int vectors)
{
    return KILN_MIN(REGISTERS * 3 / 4 / vectors, MOST_ROWS);
}

#define TILE_CASE(height, vectors)                                                                 \
    case height:                                                                                   \
        if ((height) <= tallest_tile(vectors) && (vectors) <= PANEL_VECTORS)                       \
            tile(p, height, vectors, p->step);                                                     \
        break;
#define DEFINE_TILES(vectors)                                                                      \
    static __attribute__((noinline)) void tiles_##vectors(const kiln_product *p, int height)       \
    {                                                                                              \
        switch (height) {                                                                          \
            TILE_CASE(1, vectors)                                                                  \
            TILE_CASE(2, vectors)                                                                  \
            TILE_CASE(3, vectors)                                                                  \
            TILE_CASE(4, vectors) TILE_CASE(5, vectors) TILE_CASE(6, vectors)                      \
                TILE_CASE(7, vectors) TILE_CASE(8, vectors) TILE_CASE(9, vectors)                  \
                    TILE_CASE(10, vectors) TILE_CASE(11, vectors) TILE_CASE(12, vectors)           \
        }                                                                                          \
    }
DEFINE_TILES(1)
DEFINE_TILES(2)
DEFINE_TILES(3)
DEFINE_TILES(4)

/* All rows against one chunk of b. The first two tiles fetch the next chunk, half each. */
static void sweep(kiln_product chunk)
{
    static void (*const tiles[])(const kiln_product *, int) = {NULL, tiles_1, tiles_2, tiles_3,
                                                               tiles_4};
    const int vectors = chunk.width / LANES, tallest = tallest_tile(vectors);
    const float *next = chunk.next_b ? chunk.next_b : chunk.b;
    const ptrdiff_t half = (ptrdiff_t)chunk.segments * chunk.depth * chunk.width / 2;
    for (int left = chunk.row_count, i = 0; left > 0; i++) {
        const int height = left <= tallest ? left : left < 2 * tallest ? (left + 1) / 2 : tallest;
        chunk.next_b = i < 2 ? next + i * half : chunk.b;
        tiles[vectors](&chunk, height);
        chunk.rows += height;
        chunk.c += (ptrdiff_t)height * chunk.width;
        left -= height;
    }
}

void kiln_multiply(const kiln_product *p)
{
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
            sweep(chunk);
            chunk.b = after;
            chunk.accumulate = true;
        }
}

HOT void finish(kiln_activation f, const kiln_convolution *c, const float *sums,
                const kiln_targets *targets, const float *bias, int first, int channels)
{
    const kiln_activation after = {KILN_LEAKY, c->after_slope};
    const bool more = c->has_residual || c->after_slope != 1, adds = c->has_residual;
    const int width = padded(channels), count = targets->count;
    for (int i = 0; i < count; i++, sums += width) {
        float *y = targets->y[i];
        if (!y) continue;
        for (int k = 0; k < channels; k += LANES) {
            vec value = activate(f, load(sums + k) + load(bias + first + k));
            if (more)
                value =
                    activate(after, adds ? value + load(targets->residual[i] + first + k) : value);
            store_some(y + first + k, value, channels - k);
        }
    }
}

void kiln_finish(const kiln_convolution *c, const float *sums, const kiln_targets *targets,
                 const float *bias, int first, int channels)
{
    WITH_ACTIVATION(c->activation, finish, c, sums, targets, bias, first, channels)
}

/* Works in runs along an output row, where each tap's pointers just step on. */
void kiln_gather(const kiln_convolution *c, int first, int count, const float *zeros,
                 const float **rows, const kiln_targets *targets)
{
    const kiln_window *w = &c->window;
    const int64_t step = w->stride[1] * c->x.pixel;
    for (int i = 0; i < count;) {
        const int pixel = first + i, x = pixel % c->y.width, y = pixel / c->y.width % c->y.height;
        const int n = pixel / c->y.width / c->y.height, run = KILN_MIN(count - i, c->y.width - x);
        for (int j = 0; j < run; j++)
            kiln_aim(c, targets, i + j, n, y, x + j);
        const float **out = rows + i;
        for (int r = 0; r < w->size[0]; r++)
            for (int s = 0; s < w->size[1]; s++, out += count) {
                const int64_t row = kiln_tap(w, 0, y, r), column = kiln_tap(w, 1, x, s);
                int low = 0, high = row >= 0 && row < c->x.height ? run : 0;
                while (low < high && column + (int64_t)low * w->stride[1] < 0)
                    out[low++] = zeros;
                while (high > low && column + (int64_t)(high - 1) * w->stride[1] >= c->x.width)
                    high--;
                const int64_t start = n * c->x.image + row * c->x.row + column * c->x.pixel;
                for (int j = low; j < high; j++)
                    out[j] = (const float *)c->x.data + (start + j * step);
                for (int j = high; j < run; j++)
                    out[j] = zeros;
            }
        i += run;
    }
}
