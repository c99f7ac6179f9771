/* 3x3 convolution with a quarter of the multiplications, or 9 in 16 at stride 2. A task is a block
 * of tiles and a panel of filters; the block's transformed input stays in the cache for all panels.
 */
#include "backend/cpu/kernels/winograd.h"

enum { FEWEST_TILES = 5, MOST_TILES = 60 };
/* With fewer channels, leaving products out costs more than making them. */
enum { DEPTH_TO_TRIM = 96 };

typedef struct job {
    kiln_convolution c;
    kiln_epilogue epilogue;
    int size, side, points; /* a tile's side in the output and in the input; the latter's area */
    int tiles, across, block, blocks, panels;
    int64_t input_per_tile, output_per_tile; /* floats of each map */
    /* With few blocks, all are transformed first, so that workers can share one by its panels. */
    bool shared;
    bool trims;                   /* tiles that reach past the map skip some products */
    int pitch;                    /* floats from one tile's transformed input to the next */
    size_t input_step, sums_step; /* floats from one point to the next */
    float *bias, *zeros, *filters;
    float *scratch;
    size_t worker_floats, shared_floats;
} job;

static size_t filter_floats(const job *j)
{
    return (size_t)taps_of(j->side) * taps_of(j->side) * j->c.depth * padded(j->c.count);
}

static job job_of(const kiln_convolution *c, int size, int threads)
{
    const int side = (size - 1) * c->window.stride[0] + 3;
    job j = {*c, .size = size, side, side * side};
    j.across = KILN_CEIL_DIV(c->y.width, size);
    j.tiles = c->batch * j.across * KILN_CEIL_DIV(c->y.height, size);
    j.input_per_tile = c->batch * c->x.image / j.tiles;
    j.output_per_tile = c->batch * c->y.image / j.tiles;
    j.panels = KILN_CEIL_DIV(c->count, PANEL);
    j.trims = side == FOUR_OF_SIX && c->depth >= DEPTH_TO_TRIM &&
              (c->y.width % size || c->y.height % size);
    /* The larger the filters, the further away they come from, so more tiles must share each sweep
     * over them; but a block's transformed input should stay in the second-level cache. */
    const size_t filters = filter_floats(&j);
    const int most =
        filters > 1500000 ? MOST_TILES : (filters > 200000 ? 36 : 24) / c->window.stride[0];
    j.blocks = KILN_CEIL_DIV(j.tiles, most);
    if (j.blocks > threads && j.blocks < 8 * threads) j.blocks = KILN_ROUND_UP(j.blocks, threads);
    j.blocks = KILN_MAX(j.blocks, KILN_MIN(threads / j.panels, j.tiles / FEWEST_TILES));
    j.block = KILN_CEIL_DIV(j.tiles, j.blocks);
    j.blocks = KILN_CEIL_DIV(j.tiles, j.block);
    j.shared = j.blocks < threads && j.panels > 1;
    j.pitch = c->depth >= 256 ? (int)odd_lines(c->depth) : padded(c->depth);
    const size_t room = KILN_MIN(most, j.tiles);
    j.input_step = odd_lines(room * j.pitch);
    j.sums_step = odd_lines(room * padded(KILN_MIN(PANEL, c->count)));
    j.shared_floats = j.shared ? j.blocks * j.points * j.input_step : 0;
    j.worker_floats = 32 + j.points * (j.sums_step + (j.shared ? 0 : j.input_step));
    return j;
}

/* The filters of a panel of `width` from `first` on, for one point of the transform. */
static float *filters_at(const job *j, int first, int width, int point)
{
    const int taps = taps_of(j->side), last = taps - 1;
    const int tap = KILN_MIN(point / j->side, last) * taps + KILN_MIN(point % j->side, last);
    return j->filters + ((size_t)first * taps * taps + (size_t)tap * width) * j->c.depth;
}

HOT void transform_filter(const int side, const vec *taps, float *out, size_t step)
{
    vec half[WINOGRAD_MOST * 3], whole[WINOGRAD_MOST];
    UNROLLED_FOR (int s = 0; s < 3; s++)
        winograd_filter(side, taps + s, 3, half + s, 3);
    UNROLLED_FOR (int r = 0; r < taps_of(side); r++) {
        winograd_filter(side, half + 3 * r, 1, whole, 1);
        UNROLLED_FOR (int s = 0; s < taps_of(side); s++, out += step)
            store(out, whole[s]);
    }
}

/* The points' filters lie so far apart that they compete for a few sets of the cache, so several
 * channels are transformed aside and then copied out a point at a time. */
HOT void pack_panel(const job *j, const int side, int first)
{
    enum { ASIDE = 256 };
    const kiln_convolution *c = &j->c;
    const int width = padded(KILN_MIN(PANEL, c->count - first)), together = ASIDE / PANEL;
    const int points = taps_of(side) * taps_of(side), step = ASIDE + 16;
    float *panel = filters_at(j, first, width, 0);
    alignas(64) float aside[FOUR_OF_SIX * FOUR_OF_SIX * (ASIDE + 16)];
    for (int start = 0; start < c->depth; start += together) {
        const int channels = KILN_MIN(together, c->depth - start);
        for (int k = 0; k < width; k += LANES) {
            vec taps[ASIDE / PANEL][9];
            for (int tap = 0; tap < 9; tap++)
                kiln_filter_vectors(c, 0, first + k, start, channels, tap / 3, tap % 3,
                                    (float *)&taps[0][tap], 9L * LANES);
            for (int i = 0; i < channels; i++)
                transform_filter(side, taps[i], aside + i * width + k, step);
        }
        for (int point = 0; point < points; point++)
            memcpy(panel + ((size_t)point * c->depth + start) * width, aside + point * step,
                   (size_t)channels * width * sizeof(float));
    }
}

HOT void transform_input(const job *j, const int side, int tile, int count, float *out)
{
    const int *pad = j->c.window.pad_before, size = results_of(side),
              stride = j->c.window.stride[0];
    corner at = corner_of(&j->c.y, size, tile);
    for (int i = 0; i < count; i++, at = next_corner(&j->c.y, size, at), out += j->pitch) {
        const float *pixels[WINOGRAD_MOST * WINOGRAD_MOST];
        point_to_square(&j->c.x, (corner){at.n, at.y * stride - pad[0], at.x * stride - pad[1]},
                        side, 0, j->zeros, pixels);
        if (side == FOUR_OF_SIX) {
            if (is_short(j->c.y.width - at.x)) shorten_lines(pixels, 1, side);
            if (is_short(j->c.y.height - at.y)) shorten_lines(pixels, side, 1);
        }
        winograd_input_tile(side, pixels, j->c.depth, out, j->input_step);
    }
}

HOT void output_tile(const job *j, const int side, corner at, const float *sums, int first,
                     int channels)
{
    const kiln_convolution *c = &j->c;
    const int size = results_of(side), rows = c->y.height - at.y, columns = c->y.width - at.x;
    const size_t step = j->sums_step;
    const kiln_target_step across = kiln_step_across(c);
    const kiln_epilogue e = j->epilogue;
    kiln_target targets[4];
    int row_of[4], column_of[4];
    UNROLLED_FOR (int i = 0; i < size; i++) {
        row_of[i] = place_of_result(side, i, rows);
        column_of[i] = place_of_result(side, i, columns);
        targets[i] = kiln_aim(c, at.n, at.y + KILN_MIN(row_of[i], rows - 1), at.x);
    }
    for (int k = 0; k < channels; k += LANES) {
        vec line[WINOGRAD_MOST], half[WINOGRAD_MOST * 4], pixels[4 * 4];
        const float *from = sums + k;
        UNROLLED_FOR (int r = 0; r < side; r++) {
            UNROLLED_FOR (int s = 0; s < side; s++, from += step)
                line[s] = load(from);
            winograd_output(side, line, 1, half + r * size, 1);
        }
        UNROLLED_FOR (int s = 0; s < size; s++)
            winograd_output(side, half + s, size, pixels + s, size);
        kiln_activate_sums(&j->epilogue, pixels, size * size, 1, first + k);
        UNROLLED_FOR (int r = 0; r < size; r++)
            UNROLLED_FOR (int s = 0; s < size; s++)
                if (row_of[r] < rows && column_of[s] < columns)
                    kiln_store_pixel(&e, pixels + r * size + s, 1,
                                     kiln_step_on(targets[r], across, column_of[s]), first + k,
                                     channels - k);
    }
}

HOT void transform_output(const job *j, const int side, int tile, int count, const float *sums,
                          int first, int channels)
{
    const int size = results_of(side);
    corner at = corner_of(&j->c.y, size, tile);
    for (int i = 0; i < count; i++, at = next_corner(&j->c.y, size, at), sums += padded(channels))
        output_tile(j, side, at, sums, first, channels);
}

#define WITH_SIDE(function, j, ...)                                                                \
    ((j)->side == FOUR_OF_SIX    ? function(j, FOUR_OF_SIX, __VA_ARGS__)                           \
     : (j)->side == FOUR_OF_NINE ? function(j, FOUR_OF_NINE, __VA_ARGS__)                          \
                                 : function(j, TWO_OF_FOUR, __VA_ARGS__))

static void pack_task(const void *argument, int64_t panel, int)
{
    WITH_SIDE(pack_panel, (const job *)argument, (int)panel * PANEL);
}

static void input_of_tiles(const job *j, int tile, int count, float *block_input)
{
    WITH_SIDE(transform_input, j, tile, count, block_input + (size_t)(tile % j->block) * j->pitch);
}

static void shared_input_task(const void *argument, int64_t tile, int)
{
    const job *j = argument;
    input_of_tiles(j, (int)tile, 1, j->scratch + tile / j->block * j->points * j->input_step);
}

/* A worker's memory starts with the number of the block whose input it holds. */
static float *desk_of(const job *j, int worker)
{
    return j->scratch + j->shared_floats + worker * j->worker_floats;
}

/* While a block is multiplied, each product fetches a piece of what the transforms will touch next:
 * first the input, then the output. Tiles use up a map almost in its own order, so the pieces
 * simply lie a row of tiles ahead. */
static const float *piece_ahead(const job *j, int start, int count, int product)
{
    const kiln_map *x = &j->c.x, *y = &j->c.y;
    const int64_t tile = start + j->across, fetched = (int64_t)product * count * j->c.depth;
    const int64_t input = count * j->input_per_tile;
    if (tile >= j->tiles) return nullptr;
    if (fetched < input)
        return (const float *)x->data + (tile * j->input_per_tile + input + x->row + fetched);
    if (fetched - input >= count * j->output_per_tile) return nullptr;
    return (const float *)y->data + (tile * j->output_per_tile + fetched - input);
}

/* For each tile, a bit for each point whose product it needs. */
static void list_needs(const job *j, int start, int count, uint64_t *needs)
{
    const kiln_map *y = &j->c.y;
    corner at = corner_of(y, j->size, start);
    for (int i = 0; i < count; i++, at = next_corner(y, j->size, at)) {
        needs[i] = 0;
        for (int r = 0; r < FOUR_OF_SIX; r++)
            if (products_needed(y->height - at.y) >> r & 1)
                needs[i] |= products_needed(y->width - at.x) << r * FOUR_OF_SIX;
    }
}

/* Multiplies only the rows that need `point`; the others' sums are zeros. */
static void multiply_needed(kiln_product product, const uint64_t *needs, int point)
{
    const float *rows[MOST_TILES];
    int count = product.row_count, kept = 0;
    for (int i = 0; i < count; kept += (int)(needs[i++] >> point & 1))
        rows[kept] = product.rows[i];
    product.rows = rows, product.row_count = kept;
    kiln_multiply(&product);
    const ptrdiff_t width = product.width;
    while (kept < count) {
        const bool needed = needs[--count] >> point & 1;
        kept -= needed;
        for (int k = 0; k < width; k += LANES)
            store(product.c + count * width + k,
                  needed ? load(product.c + kept * width + k) : (vec){});
    }
}

static void run_task(const void *argument, int64_t index, int worker)
{
    const job *j = argument;
    const int block = (int)(j->shared ? index % j->blocks : index / j->panels);
    const int first = (int)(j->shared ? index / j->blocks : index % j->panels) * PANEL;
    const int start = block * j->block, count = KILN_MIN(j->block, j->tiles - start);
    float *desk = desk_of(j, worker), *sums = desk + 32;
    float *input = j->shared ? j->scratch + (size_t)block * j->points * j->input_step
                             : sums + j->points * j->sums_step;
    if (!j->shared && *(int *)desk != block) {
        *(int *)desk = block;
        input_of_tiles(j, start, count, input);
    }

    const int channels = KILN_MIN(PANEL, j->c.count - first), width = padded(channels);
    const float *rows[MOST_TILES];
    for (int i = 0; i < count; i++)
        rows[i] = input + (size_t)i * j->pitch;
    uint64_t needs[MOST_TILES];
    if (j->trims) list_needs(j, start, count, needs);
    const float *after = filters_at(j, first + PANEL < j->c.count ? first + PANEL : 0, PANEL, 0);
    kiln_product product = {rows,  count, 1, j->c.depth, .step = 1, filters_at(j, first, width, 0),
                            width, sums};
    for (int point = 0; point < j->points; point++) {
        product.next_b = point + 1 < j->points ? filters_at(j, first, width, point + 1) : after;
        product.next_rows = j->shared
                                ? input + (point + 1) % j->points * j->input_step
                                : piece_ahead(j, start, count, first / PANEL * j->points + point);
        if (j->trims)
            multiply_needed(product, needs, point);
        else
            kiln_multiply(&product);
        product.offset += (int64_t)j->input_step;
        product.b = product.next_b;
        product.c += j->sums_step;
    }
    WITH_SIDE(transform_output, j, start, count, sums, first, channels);
}

static int64_t products_of(const job *j)
{
    const kiln_map *y = &j->c.y;
    if (!j->trims) return (int64_t)j->tiles * j->points;
    return (int64_t)j->c.batch * (y->width + 2 * j->across) *
           (y->height + 2 * KILN_CEIL_DIV(y->height, j->size));
}

static void offer(void *cpu, const kiln_call *call, kiln_offers *offers)
{
    kiln_convolution phases[KILN_MAX_PHASES];
    if (kiln_convolutions_of(call, phases) != 1 || !all_f32(call) || kiln_present(&call->out[1]))
        return;
    const kiln_convolution *c = phases;
    const int stride = c->window.stride[0];
    if (stride > 2 || !suits_winograd(&c->window, stride) || c->groups != 1 || c->depth < 16)
        return;
    for (int size = 2 * stride; size <= 4; size += 2) {
        kiln_tactic tactic = {.config = {size}};
        const job j = job_of(c, size, kiln_cpu_threads(cpu));
        const size_t stored = filter_floats(&j);
        /* Transforming a tile costs as much as multiplying by some 24 more channels on either side,
         * and half that at stride 2. */
        const float transforms = 24.f / (float)stride * (float)(c->depth + c->count);
        const float arithmetic =
            2 *
            ((float)products_of(&j) * (float)c->depth * (float)padded(c->count) +
             (float)j.points * (float)j.tiles * transforms) /
            FLOPS_PER_MICROSECOND;
        const float fetching = (float)stored * sizeof(float) / BYTES_PER_MICROSECOND;
        tactic.scratch_bytes =
            (j.shared_floats + j.worker_floats * kiln_cpu_threads(cpu)) * sizeof(float);
        tactic.packed_bytes = (kiln_bias_floats(c) + odd_lines(c->depth) + stored) * sizeof(float);
        tactic.cost = KILN_MAX(arithmetic, fetching) + 0.3f * KILN_MIN(arithmetic, fetching);
        kiln_offer(offers, tactic);
    }
}

static job job_for(kiln_cpu *cpu, const kiln_launch *launch)
{
    kiln_convolution phases[KILN_MAX_PHASES];
    kiln_convolutions_of(&launch->call, phases);
    job j = job_of(phases, launch->tactic.config[0], kiln_cpu_threads(cpu));
    j.bias = launch->packed;
    j.epilogue = kiln_epilogue_of(phases, j.bias);
    j.zeros = j.bias + kiln_bias_floats(phases);
    j.filters = j.zeros + odd_lines(j.c.depth);
    j.scratch = launch->scratch;
    return j;
}

static kiln_status pack(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const job j = job_for(cpu, launch);
    kiln_pack_bias(&j.c, j.bias);
    kiln_cpu_parallel(cpu, pack_task, &j, j.panels);
    return KILN_OK;
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const job j = job_for(cpu, launch);
    for (int worker = 0; worker < kiln_cpu_threads(cpu); worker++)
        *(int *)desk_of(&j, worker) = -1;
    if (j.shared) kiln_cpu_parallel(cpu, shared_input_task, &j, j.tiles);
    kiln_cpu_parallel(cpu, run_task, &j, (int64_t)j.blocks * j.panels);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_winograd) = {"winograd", KILN_CONVOLUTIONS, offer, pack, run};
