/* The gradient of a convolution's filters. A row of the product is one tap of one input channel,
 * and its depth runs along the output's pixels, a band of rows at a time; or, for Winograd's
 * algorithm, along a band of transformed tiles.
 * The work is cut up by shape alone, so the sums do not depend on the number of threads. */
#include "backend/cpu/kernels/winograd.h"

enum { BAND_PIXELS = 192, MOST_BAND = 16, MOST_CHANNELS = 48, WANTED_TASKS = 32, BAND_TILES = 32 };
enum { POINTS = FOUR_OF_SIX * FOUR_OF_SIX };

typedef struct job {
    kiln_map x, dy;
    kiln_window window;
    float *out;
    int groups, depth, count, taps;
    bool depthwise, winograd;
    int tiles;
    int slab, slabs, panels; /* input channels in a task; such slabs and panels in a group */
    int band, bands_per_image, bands, splits;
    int span_y, span_x; /* of the input under a band */
    float *scratch;
    size_t task_floats, worker_floats, input_floats, pointer_floats;
} job;

static int64_t pieces(const job *j)
{
    return j->depthwise ? j->panels : (int64_t)j->groups * j->slabs * j->panels;
}

/* Floats from one point of a transform to the next, for so many rows of a panel. */
static size_t point_step(int rows)
{
    return odd_lines((size_t)rows * PANEL);
}

static void use_winograd(job *j, int batch)
{
    j->winograd = true;
    j->slab = padded(j->slab);
    j->slabs = KILN_CEIL_DIV(j->depth, j->slab);
    j->tiles = batch * KILN_CEIL_DIV(j->dy.height, 4) * KILN_CEIL_DIV(j->dy.width, 4);
    j->bands = KILN_CEIL_DIV(j->tiles, BAND_TILES);
    j->splits = (int)KILN_MIN(KILN_CEIL_DIV(j->bands, 4), KILN_CEIL_DIV(WANTED_TASKS, pieces(j)));
    j->task_floats = (size_t)j->taps * j->slab * PANEL;
    j->input_floats = odd_lines((size_t)BAND_TILES * j->slab);
    j->worker_floats = POINTS * (j->input_floats + point_step(BAND_TILES) + point_step(j->slab));
}

static job job_of(const kiln_call *call, bool winograd)
{
    const kiln_window *w = &call->attr.conv.window;
    job j = {kiln_map_of(&call->in[0]), kiln_map_of(&call->in[1]), *w, call->out[0].data,
             call->attr.conv.groups};
    j.depth = (int)call->out[0].shape.dims[1];
    j.count = (int)call->out[0].shape.dims[0] / j.groups;
    j.taps = kiln_taps(w);
    j.depthwise = j.depth == 1 && j.count == 1;
    j.slabs = KILN_CEIL_DIV(j.depth, j.taps == 1 ? 4 * MOST_CHANNELS : MOST_CHANNELS);
    j.slab = j.depthwise ? PANEL : KILN_CEIL_DIV(j.depth, j.slabs);
    j.panels = KILN_CEIL_DIV(j.depthwise ? j.groups : j.count, PANEL);
    j.bands_per_image =
        KILN_CEIL_DIV(j.dy.height, KILN_MAX(1, KILN_MIN(BAND_PIXELS / j.dy.width, MOST_BAND)));
    j.band = KILN_CEIL_DIV(j.dy.height, j.bands_per_image);
    j.bands = j.bands_per_image * (int)call->in[0].shape.dims[0];
    j.splits = (int)KILN_MIN(j.bands, KILN_CEIL_DIV(WANTED_TASKS, pieces(&j)));
    j.span_y = (j.band - 1) * w->stride[0] + (w->size[0] - 1) * w->dilation[0] + 1;
    j.span_x = (j.dy.width - 1) * w->stride[1] + (w->size[1] - 1) * w->dilation[1] + 1;
    const size_t rows = (size_t)j.taps * (j.depthwise ? 1 : j.slab);
    j.task_floats = rows * PANEL;
    j.input_floats = KILN_ROUND_UP((size_t)j.span_y * j.span_x * j.slab + LANES, 16);
    j.pointer_floats = KILN_ROUND_UP(2 * rows * j.band, 16);
    j.worker_floats = j.input_floats + j.pointer_floats + (size_t)j.band * j.dy.width * PANEL;
    if (winograd) use_winograd(&j, (int)call->in[0].shape.dims[0]);
    return j;
}

/* The input channels and filters of one task; all are counted across groups. */
typedef struct piece {
    int first_channel, channels, first_filter, filters;
} piece;

static piece piece_of(const job *j, int64_t index)
{
    const int panel = (int)(index % j->panels) * PANEL;
    if (j->depthwise)
        return (piece){panel, KILN_MIN(PANEL, j->groups - panel), panel,
                       KILN_MIN(PANEL, j->groups - panel)};
    const int slab = (int)(index / j->panels % j->slabs) * j->slab,
              group = (int)(index / j->panels / j->slabs);
    return (piece){group * j->depth + slab, KILN_MIN(j->slab, j->depth - slab),
                   group * j->count + panel, KILN_MIN(PANEL, j->count - panel)};
}

/* Copies `rows` x `columns` pixels from (top, left), with zeros outside the map, to `pitch` floats
 * each. Whole vectors are written, each pixel over the excess of the one before. */
static void copy_patch(const kiln_map *map, int n, int top, int left, int rows, int columns,
                       int first, int channels, int pitch, float *out)
{
    for (int y = top; y < top + rows; y++)
        for (int x = left; x < left + columns; x++, out += pitch) {
            const bool inside =
                (unsigned)y < (unsigned)map->height && (unsigned)x < (unsigned)map->width;
            const float *from = inside ? (const float *)map->data + n * map->image + y * map->row +
                                             x * map->pixel + first
                                       : nullptr;
            for (int k = 0; k < channels; k += LANES)
                store(out + k, inside ? load(from + k) : (vec){});
        }
}

static size_t tap_offset(const job *j, int row, int tap)
{
    const kiln_window *w = &j->window;
    const int y = row * w->stride[0] + tap / w->size[1] * w->dilation[0];
    return ((size_t)y * j->span_x + (size_t)(tap % w->size[1]) * w->dilation[1]) * j->slab;
}

static void add_depthwise_band(const job *j, const float *x, const float *dy, int rows, int width,
                               float *sums)
{
    const size_t step = (size_t)j->window.stride[1] * PANEL;
    for (int tap = 0; tap < j->taps; tap++)
        for (int k = 0; k < width; k += LANES) {
            vec even = load(sums + (size_t)tap * width + k), odd = {};
            for (int row = 0; row < rows; row++) {
                const float *a = x + tap_offset(j, row, tap) + k,
                            *b = dy + (size_t)row * j->dy.width * width + k;
                for (int i = 0; i < j->dy.width; i++) { /* two chains hide the addition's latency */
                    const vec sum = even + load(a + i * step) * load(b + (size_t)i * width);
                    even = odd;
                    odd = sum;
                }
            }
            store(sums + (size_t)tap * width + k, even + odd);
        }
}

static void sum_task(const void *argument, int64_t index, int worker)
{
    const job *j = argument;
    const piece p = piece_of(j, index / j->splits);
    const int split = (int)(index % j->splits), width = padded(p.filters),
              row_count = j->taps * p.channels;
    float *sums = j->scratch + index * j->task_floats;
    float *x = j->scratch + pieces(j) * j->splits * j->task_floats + worker * j->worker_floats;
    const float **rows = (const float **)(x + j->input_floats);
    float *dy = x + j->input_floats + j->pointer_floats;
    memset(sums, 0, j->task_floats * sizeof(float));
    for (int i = 0; !j->depthwise && i < j->band * j->taps; i++)
        for (int k = 0; k < p.channels; k++)
            rows[i * p.channels + k] = x + tap_offset(j, i / j->taps, i % j->taps) + k;

    for (int band = j->bands * split / j->splits; band < j->bands * (split + 1) / j->splits;
         band++) {
        const int n = band / j->bands_per_image, top = band % j->bands_per_image * j->band;
        const int height = KILN_MIN(j->band, j->dy.height - top);
        if (height < 1 || p.channels < 1) continue;
        copy_patch(&j->x, n, (int)kiln_tap(&j->window, 0, top, 0), -j->window.pad_before[1],
                   j->span_y, j->span_x, p.first_channel, p.channels, j->slab, x);
        copy_patch(&j->dy, n, top, 0, height, j->dy.width, p.first_filter, p.filters, width, dy);
        if (j->depthwise)
            add_depthwise_band(j, x, dy, height, width, sums);
        else
            kiln_multiply(&(kiln_product){rows, row_count, height, j->dy.width, 0,
                                          (int64_t)j->window.stride[1] * j->slab, dy, width, sums,
                                          true});
    }
}

static void transform_tile(const job *j, piece p, int tile, float *x, float *dy)
{
    static const float zeros[MOST_CHANNELS + PANEL];
    const float *pixels[POINTS];
    const corner at = corner_of(&j->dy, 4, tile);
    point_to_square(&j->x,
                    (corner){at.n, at.y - j->window.pad_before[0], at.x - j->window.pad_before[1]},
                    6, p.first_channel, zeros, pixels);
    winograd_input_tile(FOUR_OF_SIX, pixels, p.channels, x, j->input_floats);

    point_to_square(&j->dy, at, 4, p.first_filter, zeros, pixels);
    for (int k = 0; k < p.filters; k += LANES) {
        vec line[FOUR_OF_SIX], half[FOUR_OF_SIX * 4];
        UNROLLED_FOR (int s = 0; s < 4; s++) {
            UNROLLED_FOR (int r = 0; r < 4; r++)
                line[r] = load(pixels[r * 4 + s] + k);
            winograd_output_back(line, 1, half + s, 4);
        }
        UNROLLED_FOR (int r = 0; r < 6; r++) {
            winograd_output_back(half + 4 * r, 1, line, 1);
            UNROLLED_FOR (int s = 0; s < 6; s++)
                store(dy + (6 * r + s) * point_step(BAND_TILES) + k, line[s]);
        }
    }
}

static void winograd_task(const void *argument, int64_t index, int worker)
{
    const job *j = argument;
    const piece p = piece_of(j, index / j->splits);
    const int64_t split = index % j->splits;
    const int width = padded(p.filters), first = (int)(j->tiles * split / j->splits),
              end = (int)(j->tiles * (split + 1) / j->splits);
    const size_t dy_step = point_step(BAND_TILES), sums_step = point_step(j->slab),
                 floats = (size_t)p.channels * width;
    float *x = j->scratch + pieces(j) * j->splits * j->task_floats + worker * j->worker_floats;
    float *dy = x + POINTS * j->input_floats, *sums = dy + POINTS * dy_step;
    const float *rows[MOST_CHANNELS];
    for (int k = 0; k < p.channels; k++)
        rows[k] = x + k;
    for (int start = first; start < end; start += BAND_TILES) {
        const int count = KILN_MIN(BAND_TILES, end - start);
        for (int i = 0; i < count; i++)
            transform_tile(j, p, start + i, x + (size_t)i * j->slab, dy + (size_t)i * width);
        for (int point = 0; point < POINTS; point++)
            kiln_multiply(&(kiln_product){
                rows, p.channels, 1, count, (int64_t)(point * j->input_floats), j->slab,
                dy + point * dy_step, width, sums + point * sums_step, start > first});
    }
    float *out = j->scratch + index * j->task_floats;
    for (size_t at = 0; at < floats; at += LANES) {
        vec line[FOUR_OF_SIX], half[FOUR_OF_SIX * 3];
        UNROLLED_FOR (int r = 0; r < 6; r++) {
            UNROLLED_FOR (int s = 0; s < 6; s++)
                line[s] = load(sums + (6 * r + s) * sums_step + at);
            winograd_filter_back(line, 1, half + 3 * r, 1);
        }
        UNROLLED_FOR (int s = 0; s < 3; s++) {
            winograd_filter_back(half + s, 3, line, 1);
            UNROLLED_FOR (int r = 0; r < 3; r++)
                store(out + (3 * r + s) * floats + at, line[r]);
        }
    }
}

/* Adds up a piece's splits, and turns it from tap, channel, filter to the filters' own order. */
static void collect_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    const piece p = piece_of(j, index);
    const int width = padded(p.filters), channels = j->depthwise ? 1 : p.channels;
    float *sums = j->scratch + index * j->splits * j->task_floats;
    for (int split = 1; split < j->splits; split++)
        for (size_t i = 0; i < j->task_floats; i += LANES)
            store(sums + i, load(sums + i) + load(sums + split * j->task_floats + i));
    for (int tap = 0; tap < j->taps; tap++)
        for (int k = 0; k < p.filters; k++) {
            float *out = j->out + ((size_t)(p.first_filter + k) * j->taps + tap) * j->depth +
                         p.first_channel % j->depth;
            for (int channel = 0; channel < channels; channel++)
                out[channel] = sums[((size_t)tap * channels + channel) * width + k];
        }
}

static void offer(void *cpu, const kiln_call *call, kiln_offers *offers)
{
    if (!all_f32(call) || call->out[0].strides[3] != call->out[0].shape.dims[1]) return;
    const kiln_conv_attr *attr = &call->attr.conv;
    const bool suits = suits_winograd(&attr->window, 1) && call->out[0].shape.dims[1] >= 16;
    for (int winograd = 0; winograd <= suits; winograd++) {
        const job j = job_of(call, winograd);
        const size_t floats =
            pieces(&j) * j.splits * j.task_floats + kiln_cpu_threads(cpu) * j.worker_floats;
        /* In multiply-adds for each filter and channel, with half as much again for Winograd's
         * transforms. */
        const int64_t cost =
            winograd ? (int64_t)POINTS * (j.tiles + 8) * 3 / 2 : j.taps * kiln_pixels(&call->in[1]);
        kiln_offer(offers, (kiln_tactic){.config = {4 * winograd},
                                         .scratch_bytes = floats * sizeof(float),
                                         .cost = 2.f * (float)cost * (float)(j.groups * j.count) *
                                                 (float)j.depth / FLOPS_PER_MICROSECOND});
    }
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    job j = job_of(&launch->call, launch->tactic.config[0]);
    j.scratch = launch->scratch;
    kiln_cpu_parallel(cpu, j.winograd ? winograd_task : sum_task, &j, pieces(&j) * j.splits);
    kiln_cpu_parallel(cpu, collect_task, &j, pieces(&j));
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_filter_grad) = {"banded", KILN_OP_BIT(CONV_FILTER_GRAD), offer,
                                               nullptr, run};
