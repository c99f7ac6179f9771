/* Convolution of any window and any groups, straight from the input. A task is a block of pixels
 * and a panel of filters. */
#include "backend/cpu/kernels/multiply.h"

/* Blocks are whole grains of pixels, which every height of tile divides. */
enum { GRAIN = 12, MOST_PIXELS = 17 * GRAIN };

typedef struct job {
    kiln_convolution c;
    kiln_epilogue epilogue;
    /* With few channels a window's whole row is one segment, as its pixels are adjacent. */
    bool whole_rows;
    int segments, depth;
    int pixels, blocks, panels; /* panels of one group */
    bool filters_outermost;
    float *packed; /* the bias, zeros to read outside the map, and the panels */
    size_t zeros_at, panels_at, packed_floats;
    char *scratch;
    size_t worker_bytes;
} job;

/* A worker's memory. It keeps one block's pointers for as long as its tasks are in that block. */
typedef struct desk {
    int block, count;
    kiln_target targets[MOST_PIXELS];
    alignas(64) float sums[MOST_PIXELS * PANEL];
    const float *rows[]; /* and after them the copies of rows that cross the map's edge */
} desk;

static bool is_one_row(const kiln_map *map)
{
    return map->row == map->width * map->pixel && map->image == map->height * map->row;
}

/* A 1x1 window does not care where rows end, and a longer row is quicker to point to. */
static void join_images(kiln_convolution *c)
{
    const kiln_window *w = &c->window;
    if (kiln_taps(w) > 1 || w->pad_before[0] || w->pad_before[1] ||
        w->stride[0] * w->stride[1] > 1 || c->x.width != c->y.width || c->x.height != c->y.height ||
        !is_one_row(&c->x) || !is_one_row(&c->y) || (c->has_residual && !is_one_row(&c->residual)))
        return;
    c->x.width = c->y.width = kiln_output_pixels(c);
    c->batch = c->x.height = c->y.height = 1;
}

static job job_of(const kiln_convolution *c, int threads)
{
    job j = {*c, .pixels = kiln_output_pixels(c)};
    join_images(&j.c);
    const int taps = kiln_taps(&c->window);
    j.whole_rows = c->depth < 16 && c->x.pixel == c->depth && c->window.dilation[1] == 1 &&
                   c->window.size[1] > 1;
    j.segments = j.whole_rows ? c->window.size[0] : taps;
    j.depth = c->depth * taps / j.segments;
    j.panels = KILN_CEIL_DIV(c->count, PANEL);
    const size_t filter_floats = (size_t)c->groups * padded(c->count) * taps * c->depth;
    /* Filters that the second-level cache cannot hold are swept as few times as possible, and tiny
     * ones need many pixels to repay a task. */
    const bool large = filter_floats > 100000, tiny = filter_floats < 2048;
    j.blocks = KILN_CEIL_DIV(j.pixels, (large || tiny ? MOST_PIXELS : 5 * GRAIN) - GRAIN);
    if (!large && j.blocks < 8 * threads) j.blocks = KILN_ROUND_UP(j.blocks, threads);
    j.blocks = KILN_MAX(j.blocks, threads / (c->groups * j.panels));
    j.blocks = KILN_MIN(j.blocks, KILN_CEIL_DIV(j.pixels, GRAIN));
    j.filters_outermost = large && (size_t)j.pixels * c->depth * c->groups < filter_floats;
    j.zeros_at = kiln_bias_floats(c);
    j.panels_at = j.zeros_at + KILN_ROUND_UP((size_t)c->groups * j.depth, 16);
    j.packed_floats = j.panels_at + KILN_ROUND_UP(filter_floats, 16);
    j.worker_bytes = KILN_ROUND_UP(
        sizeof(desk) + (size_t)MOST_PIXELS * taps *
                           (sizeof(float *) + (j.whole_rows ? c->depth * sizeof(float) : 0)),
        128);
    return j;
}

static int start_of_block(const job *j, int block)
{
    const int64_t grains = KILN_CEIL_DIV(j->pixels, GRAIN);
    return (int)KILN_MIN((grains * block + j->blocks / 2) / j->blocks * GRAIN, j->pixels);
}

static float *panel_of(const job *j, int group, int first)
{
    return j->packed + j->panels_at +
           ((size_t)group * padded(j->c.count) + first) * j->segments * j->depth;
}

static void pack_panel(const void *argument, int64_t index, int)
{
    const job *j = argument;
    const kiln_convolution *c = &j->c;
    const int group = (int)(index / j->panels), first = (int)(index % j->panels) * PANEL;
    const int width = padded(KILN_MIN(PANEL, c->count - first));
    for (int k = 0; k < width; k += LANES) {
        float *out = panel_of(j, group, first) + k;
        for (int r = 0; r < c->window.size[0]; r++)
            for (int s = 0; s < c->window.size[1]; s++, out += (ptrdiff_t)c->depth * width)
                kiln_filter_vectors(c, group, first + k, 0, c->depth, r, s, out, width);
    }
}

/* Points to what one row of the window reads, from column `tap` on, for `run` output pixels from
 * (n, y, x). A window's whole row is copied to *spare if it crosses the map's edge. */
static void point_along(const job *j, int n, int64_t row, int x, int tap, int run,
                        const float **out, float **spare)
{
    const kiln_map *map = &j->c.x;
    const int stride = j->c.window.stride[1], depth = j->c.depth;
    const int span = j->whole_rows ? j->c.window.size[1] : 1;
    const int64_t column = kiln_tap(&j->c.window, 1, x, tap), step = stride * map->pixel;
    const float *zeros = j->packed + j->zeros_at, *data = map->data;
    const bool row_inside = row >= 0 && row < map->height;
    int low = 0, high = row_inside ? run : 0;
    while (low < high && column + (int64_t)low * stride < 0)
        low++;
    while (high > low && column + (int64_t)(high - 1) * stride + span > map->width)
        high--;
    const int64_t start = n * map->image + row * map->row + column * map->pixel;
    int64_t at = start + low * step;
    for (int i = low; i < high; i++, at += step)
        out[i] = data + at;
    for (int i = low ? 0 : high; i < run; i = i + 1 == low ? high : i + 1) {
        out[i] = j->whole_rows && row_inside ? *spare : zeros;
        for (int s = 0; out[i] != zeros && s < span; s++, *spare += depth) {
            const int64_t from = column + (int64_t)i * stride + s;
            memcpy(*spare,
                   from >= 0 && from < map->width ? data + (start + i * step + s * map->pixel)
                                                  : zeros,
                   depth * sizeof(float));
        }
    }
}

/* Fills the desk's pointers, in runs along an output row. */
static void point_to_block(const job *j, int block, desk *d)
{
    const kiln_convolution *c = &j->c;
    const int first = start_of_block(j, block), count = start_of_block(j, block + 1) - first;
    const int columns = j->whole_rows ? 1 : c->window.size[1];
    const kiln_target_step step = kiln_step_across(c);
    float *spare = (float *)(d->rows + (size_t)MOST_PIXELS * kiln_taps(&c->window));
    d->block = block, d->count = count;
    for (int i = 0, run; i < count; i += run) {
        const int x = (first + i) % c->y.width, line = (first + i) / c->y.width;
        const int y = line % c->y.height, n = line / c->y.height;
        run = KILN_MIN(count - i, c->y.width - x);
        kiln_target target = kiln_aim(c, n, y, x);
        for (int k = 0; k < run; k++, target = kiln_step_on(target, step, 1))
            d->targets[i + k] = target;
        const float **out = d->rows + i;
        for (int r = 0; r < c->window.size[0]; r++)
            for (int s = 0; s < columns; s++, out += count)
                point_along(j, n, kiln_tap(&c->window, 0, y, r), x, s, run, out, &spare);
    }
}

static void run_task(const void *argument, int64_t index, int worker)
{
    const job *j = argument;
    const kiln_convolution *c = &j->c;
    const int all_panels = c->groups * j->panels;
    const int block = (int)(j->filters_outermost ? index % j->blocks : index / all_panels);
    const int panel = (int)(j->filters_outermost ? index / j->blocks : index % all_panels);
    desk *d = (desk *)(j->scratch + worker * j->worker_bytes);
    if (d->block != block) point_to_block(j, block, d);
    const int group = panel / j->panels, first = panel % j->panels * PANEL;
    const int channels = KILN_MIN(PANEL, c->count - first), width = padded(channels);
    const float *filters = panel_of(j, group, first);
    const bool last = panel + 1 == all_panels || (j->filters_outermost && block + 1 < j->blocks);
    /* The next block reads and writes just past this one. */
    const float *beyond[] = {d->rows[j->segments * d->count - 1], d->targets[d->count - 1].y};
    kiln_multiply(&(kiln_product){
        d->rows, d->count, j->segments, j->depth, (int64_t)group * c->depth, 1, filters, width,
        d->sums, .next_b = last ? nullptr : filters + (size_t)width * j->segments * j->depth,
        panel < 2 ? beyond[panel] : nullptr, &j->epilogue, d->targets, group * c->count + first,
        channels});
}

static void offer(void *cpu, const kiln_call *call, kiln_offers *offers)
{
    kiln_convolution phases[KILN_MAX_PHASES];
    const int count = kiln_convolutions_of(call, phases);
    if (!count || !all_f32(call) || kiln_present(&call->out[1])) return;
    kiln_tactic tactic = {};
    for (int i = 0; i < count; i++) {
        const job j = job_of(&phases[i], kiln_cpu_threads(cpu));
        tactic.scratch_bytes =
            KILN_MAX(tactic.scratch_bytes, j.worker_bytes * kiln_cpu_threads(cpu));
        tactic.packed_bytes += j.packed_floats * sizeof(float);
        tactic.cost +=
            2.f * (float)j.pixels * (float)(j.packed_floats - j.panels_at) / FLOPS_PER_MICROSECOND;
    }
    kiln_offer(offers, tactic);
}

static void each_phase(kiln_cpu *cpu, const kiln_launch *launch, bool packing)
{
    kiln_convolution phases[KILN_MAX_PHASES];
    float *packed = launch->packed;
    for (int i = 0, count = kiln_convolutions_of(&launch->call, phases); i < count; i++) {
        job j = job_of(&phases[i], kiln_cpu_threads(cpu));
        j.packed = packed;
        j.epilogue = kiln_epilogue_of(&j.c, packed);
        j.scratch = launch->scratch;
        packed += j.packed_floats;
        const int64_t panels = (int64_t)j.c.groups * j.panels;
        if (packing) {
            kiln_pack_bias(&j.c, j.packed);
            kiln_cpu_parallel(cpu, pack_panel, &j, panels);
            continue;
        }
        for (int worker = 0; worker < kiln_cpu_threads(cpu); worker++)
            ((desk *)(j.scratch + worker * j.worker_bytes))->block = -1;
        kiln_cpu_parallel(cpu, run_task, &j, panels * j.blocks);
    }
}

static kiln_status pack(void *cpu, const kiln_launch *launch, kiln_error *)
{
    each_phase(cpu, launch, true);
    return KILN_OK;
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    each_phase(cpu, launch, false);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_direct) = {"direct", KILN_CONVOLUTIONS, offer, pack, run};
