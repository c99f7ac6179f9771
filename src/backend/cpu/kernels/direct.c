/* Convolution of any window and any groups, straight from the input. A task is a block of pixels
 * and a panel of filters. */
#include "backend/cpu/kernels/multiply.h"

enum { MOST_PIXELS = 192 };

typedef struct job {
    kiln_convolution c;
    /* With few channels a window's whole row is one segment, as its pixels are adjacent. */
    bool whole_rows;
    int segments, depth;
    int block, blocks, panels; /* panels of one group */
    bool filters_outermost;
    float *packed; /* the bias, zeros to read outside the map, and the panels */
    size_t zeros_at, panels_at, packed_floats;
    char *scratch;
    size_t worker_bytes;
} job;

/* A worker's memory. It keeps one block's pointers for as long as its tasks are in that block. */
typedef struct desk {
    int block;
    float *y[MOST_PIXELS];
    const float *residual[MOST_PIXELS];
    _Alignas(64) float sums[MOST_PIXELS * PANEL];
    const float *rows[]; /* and after them the copies of rows that cross the map's edge */
} desk;

static job job_of(const kiln_convolution *c)
{
    job j = {*c};
    const int taps = kiln_taps(&c->window), pixels = kiln_output_pixels(c);
    j.whole_rows = c->depth < 16 && c->x.pixel == c->depth && c->window.dilation[1] == 1 &&
                   c->window.size[1] > 1;
    j.segments = j.whole_rows ? c->window.size[0] : taps;
    j.depth = c->depth * taps / j.segments;
    j.panels = KILN_CEIL_DIV(c->count, PANEL);
    const size_t filter_floats = (size_t)c->groups * padded(c->count) * taps * c->depth;
    /* Filters that the second-level cache cannot hold are swept as few times as possible. */
    const bool large = filter_floats > 100000;
    j.blocks = KILN_CEIL_DIV(pixels, large ? MOST_PIXELS : 48);
    j.block = KILN_MIN(KILN_ROUND_UP(KILN_CEIL_DIV(pixels, j.blocks), 12), MOST_PIXELS);
    j.blocks = KILN_CEIL_DIV(pixels, j.block);
    j.filters_outermost = large && (size_t)pixels * c->depth * c->groups < filter_floats;
    j.zeros_at = kiln_bias_floats(c);
    j.panels_at = j.zeros_at + KILN_ROUND_UP((size_t)c->groups * j.depth, 16);
    j.packed_floats = j.panels_at + KILN_ROUND_UP(filter_floats, 16);
    j.worker_bytes = KILN_ROUND_UP(
        sizeof(desk) + (size_t)j.block * taps *
                           (sizeof(float *) + (j.whole_rows ? c->depth * sizeof(float) : 0)),
        128);
    return j;
}

static float *panel_of(const job *j, int group, int first)
{
    return j->packed + j->panels_at +
           ((size_t)group * padded(j->c.count) + first) * j->segments * j->depth;
}

static void pack_panel(const void *argument, int64_t index, int worker)
{
    (void)worker;
    const job *j = argument;
    const kiln_convolution *c = &j->c;
    const int group = (int)(index / j->panels), first = (int)(index % j->panels) * PANEL;
    const int width = padded(KILN_MIN(PANEL, c->count - first));
    for (int k = 0; k < width; k += LANES) {
        float *out = panel_of(j, group, first) + k;
        for (int r = 0; r < c->window.size[0]; r++)
            for (int s = 0; s < c->window.size[1]; s++)
                for (int channel = 0; channel < c->depth; channel++, out += width)
                    store(out, kiln_filter_vector(c, group, first + k, channel, r, s));
    }
}

/* Keeps only the pointer to the first tap of each row, or to a copy if some taps are outside. */
static void join_rows(const job *j, const float **rows, int count, const float *zeros)
{
    const int columns = j->c.window.size[1], depth = j->c.depth;
    float *copy = (float *)(rows + (size_t)j->block * j->segments * columns);
    for (int r = 0; r < j->segments; r++)
        for (int i = 0; i < count; i++) {
            const float *const *taps = rows + (size_t)r * columns * count + i;
            const float *joined = taps[0];
            if (taps[0] == zeros || taps[(size_t)(columns - 1) * count] == zeros) {
                joined = copy;
                for (int s = 0; s < columns; s++, copy += depth)
                    memcpy(copy, taps[(size_t)s * count], depth * sizeof(float));
            }
            rows[r * count + i] = joined;
        }
}

static void run_task(const void *argument, int64_t index, int worker)
{
    const job *j = argument;
    const kiln_convolution *c = &j->c;
    const int all_panels = c->groups * j->panels;
    const int block = (int)(j->filters_outermost ? index % j->blocks : index / all_panels);
    const int panel = (int)(j->filters_outermost ? index / j->blocks : index % all_panels);
    const int count = KILN_MIN(j->block, kiln_output_pixels(c) - block * j->block);
    desk *d = (desk *)(j->scratch + worker * j->worker_bytes);
    const kiln_targets targets = {d->y, d->residual, count};
    if (d->block != block) {
        d->block = block;
        kiln_gather(c, block * j->block, count, j->packed + j->zeros_at, d->rows, &targets);
        if (j->whole_rows) join_rows(j, d->rows, count, j->packed + j->zeros_at);
    }
    const int group = panel / j->panels, first = panel % j->panels * PANEL;
    const int channels = KILN_MIN(PANEL, c->count - first), width = padded(channels);
    const float *filters = panel_of(j, group, first);
    const bool last = panel + 1 == all_panels || (j->filters_outermost && block + 1 < j->blocks);
    kiln_multiply(&(kiln_product){
        d->rows, count, j->segments, j->depth, (int64_t)group * c->depth, 1, filters, width,
        d->sums, .next_b = last ? NULL : filters + (size_t)width * j->segments * j->depth});
    kiln_finish(c, d->sums, &targets, j->packed, group * c->count + first, channels);
}

static void offer(void *cpu, const kiln_call *call, kiln_offers *offers)
{
    kiln_convolution phases[KILN_MAX_PHASES];
    const int count = kiln_convolutions_of(call, phases);
    if (!count || !all_f32(call) || kiln_present(&call->out[1])) return;
    kiln_tactic tactic = {0};
    for (int i = 0; i < count; i++) {
        const job j = job_of(&phases[i]);
        tactic.scratch_bytes =
            KILN_MAX(tactic.scratch_bytes, j.worker_bytes * kiln_cpu_threads(cpu));
        tactic.packed_bytes += j.packed_floats * sizeof(float);
        tactic.cost += 2.f * (float)kiln_output_pixels(&j.c) *
                       (float)(j.packed_floats - j.panels_at) / FLOPS_PER_MICROSECOND;
    }
    kiln_offer(offers, tactic);
}

static void each_phase(kiln_cpu *cpu, const kiln_launch *launch, bool packing)
{
    kiln_convolution phases[KILN_MAX_PHASES];
    float *packed = launch->packed;
    for (int i = 0, count = kiln_convolutions_of(&launch->call, phases); i < count; i++) {
        job j = job_of(&phases[i]);
        j.packed = packed;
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

static kiln_status pack(void *cpu, const kiln_launch *launch, kiln_error *err)
{
    (void)err;
    each_phase(cpu, launch, true);
    return KILN_OK;
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *err)
{
    (void)err;
    each_phase(cpu, launch, false);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_direct) = {"direct", KILN_CONVOLUTIONS, offer, pack, run};
