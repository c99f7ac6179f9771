/* Convolution with one filter for each channel. A vector of channels keeps its filters in registers
 * while the window slides along a row, so each input pixel is loaded once for two rows of results.
 */
#include "backend/cpu/kernels/multiply.h"

enum { WIDEST = 7, MOST_LINES = 2, PRODUCTS_IN_TASK = 8192 };

typedef struct job {
    kiln_convolution c;
    kiln_epilogue epilogue;
    float *bias, *filters; /* the last are tap by tap */
    const float *zeros;    /* a row to read above and below the map */
    int width, tasks;
} job;

static size_t filter_floats(const kiln_convolution *c)
{
    return (size_t)padded(c->groups) * kiln_taps(&c->window);
}

static size_t packed_floats(const kiln_convolution *c)
{
    return kiln_bias_floats(c) +
           KILN_ROUND_UP(filter_floats(c) + c->x.width * c->x.pixel + LANES, 16);
}

static const float *input_row(const job *j, int n, int y, int tap)
{
    const int64_t row = kiln_tap(&j->c.window, 0, y, tap);
    return row >= 0 && row < j->c.x.height ? kiln_map_pixel(&j->c.x, n, (int)row, 0) : j->zeros;
}

/* `open[line][q]` is the sum of that line's window that began q steps ago. */
HOT void add_column(vec (*open)[WIDEST], const float *const *rows, int64_t at, const vec *taps,
                    const int phase, const int size, const int stride, const int lines)
{
    UNROLLED_FOR (int row = 0; row < size + (lines - 1) * stride; row++) {
        const vec value = load(rows[row] + at);
        UNROLLED_FOR (int line = 0; line < lines; line++) {
            const int r = row - line * stride;
            UNROLLED_FOR (int s = phase; s < size; s += stride)
                if (r >= 0 && r < size) open[line][s / stride] += value * taps[r * size + s];
        }
    }
}

/* Channels from `k` on, for `lines` output rows from `y` on. */
HOT void slide_lines(kiln_activation f, const job *j, const vec *taps, int k, int n, int y,
                     const int size, const int stride, const int lines)
{
    const kiln_convolution *c = &j->c;
    const kiln_epilogue e = j->epilogue;
    const kiln_target_step across = kiln_step_across(c);
    const int last = (size - 1) / stride, width = c->y.width, channels = c->groups - k;
    const int64_t pixel = c->x.pixel;
    const uint64_t row_floats = c->x.width * pixel;
    const vec bias = load(e.bias + k);
    const float *rows[WIDEST + 2];
    UNROLLED_FOR (int r = 0; r < WIDEST + 2; r++)
        rows[r] = input_row(j, n, y, r) + k;
    vec open[MOST_LINES][WIDEST];
    kiln_target targets[MOST_LINES];
    UNROLLED_FOR (int line = 0; line < lines; line++) {
        targets[line] = kiln_aim(c, n, y + line, 0);
        UNROLLED_FOR (int q = 0; q <= last; q++)
            open[line][q] = bias;
    }
    int64_t at = -c->window.pad_before[1] * pixel;
    for (int x = -last; x < width; x++) {
        UNROLLED_FOR (int phase = 0; phase < stride; phase++, at += pixel)
            if (__builtin_expect((uint64_t)at < row_floats, 1))
                add_column(open, rows, at, taps, phase, size, stride, lines);
        UNROLLED_FOR (int line = 0; line < lines; line++) {
            if (__builtin_expect(x >= 0, 1)) {
                const vec sum = open[line][last], value = f.kind == KILN_LEAKY
                                                              ? leak(sum, splat(f.alpha))
                                                              : activate(f, sum);
                kiln_store_pixel(&e, &value, 1, targets[line], k, channels);
                targets[line] = kiln_step_on(targets[line], across, 1);
            }
            UNROLLED_FOR (int q = last; q >= 0; q--)
                open[line][q] = q ? open[line][q - 1] : bias;
        }
    }
}

/* Output rows `first` up to `end`, counted through the batch. Two at once share their loads, and
 * fill each other's waits for a sum. */
HOT void slide(kiln_activation f, const job *j, int k, int first, int end, const int size,
               const int stride)
{
    const int height = j->c.y.height;
    vec taps[WIDEST * WIDEST];
    UNROLLED_FOR (int r = 0; r < size; r++)
        UNROLLED_FOR (int s = 0; s < size; s++)
            taps[r * size + s] = load(j->filters + (ptrdiff_t)(r * size + s) * j->width + k);
    for (int n = first / height, y = first % height, lines; first < end; first += lines) {
        lines = KILN_MIN(MOST_LINES, KILN_MIN(end - first, height - y));
        if (lines == MOST_LINES)
            slide_lines(f, j, taps, k, n, y, size, stride, MOST_LINES);
        else
            slide_lines(f, j, taps, k, n, y, size, stride, 1);
        if ((y += lines) == height) y = 0, n++;
    }
}

/* The same for any window, a pixel at a time. */
static void visit(const job *j, int k, int first, int end)
{
    const kiln_convolution *c = &j->c;
    const kiln_window w = c->window;
    for (; first < end; first++)
        for (int n = first / c->y.height, y = first % c->y.height, x = 0; x < c->y.width; x++) {
            vec sum = {};
            const float *tap = j->filters + k;
            for (int r = 0; r < w.size[0]; r++) {
                const float *row = input_row(j, n, y, r) + k;
                for (int s = 0; s < w.size[1]; s++, tap += j->width) {
                    const int64_t column = kiln_tap(&w, 1, x, s);
                    if ((uint64_t)column < (uint64_t)c->x.width)
                        sum += load(row + column * c->x.pixel) * load(tap);
                }
            }
            kiln_activate_sums(&j->epilogue, &sum, 1, 1, k);
            kiln_store_pixel(&j->epilogue, &sum, 1, kiln_aim(c, n, y, x), k, c->groups - k);
        }
}

typedef void band_function(const job *j, int k, int first, int end);

#define DEFINE_SLIDE(size, stride)                                                                 \
    static void slide_##size##_##stride(const job *j, int k, int first, int end)                   \
    {                                                                                              \
        WITH_ACTIVATION(j->c.activation, slide, j, k, first, end, size, stride)                    \
    }
DEFINE_SLIDE(3, 1)
DEFINE_SLIDE(3, 2)
DEFINE_SLIDE(5, 1)
DEFINE_SLIDE(5, 2)
DEFINE_SLIDE(7, 1)

static band_function *function_for(const kiln_window *w)
{
    static band_function *const slides[WIDEST + 1][2] = {
        [3] = {slide_3_1, slide_3_2}, [5] = {slide_5_1, slide_5_2}, [7] = {slide_7_1}};
    const int size = w->size[0], stride = w->stride[1];
    const bool slides_along = size == w->size[1] && size <= WIDEST && stride <= 2 &&
                              w->stride[0] == stride && w->dilation[0] == 1 &&
                              w->dilation[1] == 1 && slides[size][stride - 1];
    return slides_along ? slides[size][stride - 1] : visit;
}

static void run_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    const int64_t rows = (int64_t)j->c.batch * j->c.y.height;
    const int64_t pairs = KILN_CEIL_DIV(rows, MOST_LINES);
    const int first = (int)(pairs * index / j->tasks * MOST_LINES),
              end = (int)KILN_MIN(pairs * (index + 1) / j->tasks * MOST_LINES, rows);
    band_function *function = function_for(&j->c.window);
    for (int k = 0; k < j->c.groups; k += LANES)
        function(j, k, first, end);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    kiln_convolution phases[KILN_MAX_PHASES];
    const int count = kiln_convolutions_of(call, phases);
    if (!count || !all_f32(call) || kiln_present(&call->out[1])) return;
    kiln_tactic tactic = {};
    for (int i = 0; i < count; i++) {
        const kiln_convolution *c = &phases[i];
        if (c->depth != 1 || c->count != 1) return;
        tactic.packed_bytes += packed_floats(c) * sizeof(float);
        tactic.cost +=
            3.f * (float)kiln_output_pixels(c) * (float)filter_floats(c) / FLOPS_PER_MICROSECOND;
    }
    kiln_offer(offers, tactic);
}

static int jobs_of(const kiln_launch *launch, job *jobs)
{
    kiln_convolution phases[KILN_MAX_PHASES];
    const int count = kiln_convolutions_of(&launch->call, phases);
    float *packed = launch->packed;
    for (int i = 0; i < count; packed += packed_floats(&phases[i++])) {
        const kiln_convolution *c = &phases[i];
        float *filters = packed + kiln_bias_floats(c);
        jobs[i] = (job){*c,      kiln_epilogue_of(c, packed), packed,
                        filters, filters + filter_floats(c),  padded(c->groups)};
    }
    return count;
}

static kiln_status pack(void *, const kiln_launch *launch, kiln_error *)
{
    job jobs[KILN_MAX_PHASES];
    for (int i = 0, count = jobs_of(launch, jobs); i < count; i++) {
        const kiln_convolution *c = &jobs[i].c;
        kiln_pack_bias(c, jobs[i].bias);
        for (int tap = 0, columns = c->window.size[1]; tap < kiln_taps(&c->window); tap++)
            for (int k = 0; k < c->groups; k++)
                jobs[i].filters[(size_t)tap * jobs[i].width + k] =
                    kiln_filter_tap(c, k, 0, 0, tap / columns, tap % columns);
    }
    return KILN_OK;
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    job jobs[KILN_MAX_PHASES];
    for (int i = 0, count = jobs_of(launch, jobs); i < count; i++) {
        job *j = &jobs[i];
        const int64_t products =
            (int64_t)kiln_output_pixels(&j->c) * kiln_taps(&j->c.window) * j->width / LANES;
        j->tasks = (int)KILN_MIN(
            KILN_ROUND_UP(KILN_CEIL_DIV(products, PRODUCTS_IN_TASK), kiln_cpu_threads(cpu)),
            KILN_CEIL_DIV((int64_t)j->c.batch * j->c.y.height, MOST_LINES));
        kiln_cpu_parallel(cpu, run_task, j, j->tasks);
    }
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_depthwise) = {"depthwise", KILN_CONVOLUTIONS, offer, pack, run};
