/* Runs a chain of layers depth first. A worker takes a band of the last result's rows, and has the
 * ordinary kernels make, in two small buffers of its own, just the rows that the band needs. Rows
 * that two bands need are made twice, with the same sums, so results do not depend on the cut. */
#include "backend/cpu/chain.h"

/* What a worker's buffers and the chain's filters may take of a core's second-level cache. */
enum { CACHE_BYTES = 640 << 10 };

/* For estimates, in one core's microseconds. A map that is not chained is written and read back,
 * and partly crosses between cores; the threads also meet once more. */
#define BYTES_PER_MICROSECOND 30000.f
#define MEETING_MICROSECONDS 2.f
#define BAND_MICROSECONDS 0.4f

typedef struct rows {
    int first, end;
} rows;

static int height_of(const kiln_view *map)
{
    return (int)map->shape.dims[2];
}

static size_t row_bytes(const kiln_view *map)
{
    return (size_t)map->strides[2] * sizeof(float);
}

static kiln_window *window_of(kiln_call *call)
{
    return call->op == KILN_OP_CONV ? &call->attr.conv.window : &call->attr.pool.window;
}

static kiln_window window_copy(const kiln_call *call)
{
    return call->op == KILN_OP_CONV ? call->attr.conv.window : call->attr.pool.window;
}

static int extent_of(const kiln_window *w)
{
    return (w->size[0] - 1) * w->dilation[0] + 1;
}

static bool runs_in_bands(const kiln_launch *launch)
{
    const kiln_call *call = &launch->call;
    if (launch->tactic.cost >= KILN_LAST_RESORT || kiln_present(&call->out[1])) return false;
    if (call->op != KILN_OP_CONV && call->op != KILN_OP_POOL) return call->op == KILN_OP_RESAMPLE;
    /* Every window must touch the map, or a band might have no input. */
    const kiln_window w = window_copy(call);
    return w.pad_before[0] >= 0 && w.pad_before[0] < extent_of(&w) &&
           kiln_tap(&w, 0, height_of(call->out) - 1, 0) < height_of(call->in);
}

static int tile_height(const kiln_launch *launch)
{
    return KILN_MAX(launch->tactic.config[0], 1);
}

static rows rows_read(const kiln_call *call, rows made)
{
    const kiln_window w = window_copy(call);
    return (rows){
        (int)KILN_MAX(kiln_tap(&w, 0, made.first, 0), 0),
        (int)KILN_MIN(kiln_tap(&w, 0, made.end - 1, 0) + extent_of(&w), height_of(call->in))};
}

static int tile_rows(const kiln_chain *chain)
{
    const kiln_launch *last = chain->launches[chain->length - 1];
    return KILN_CEIL_DIV(height_of(last->call.out), tile_height(last));
}

/* The rows that each launch makes for one band: whole tiles, on the whole map's grid. */
static void cut_band(const kiln_chain *chain, int band, rows *made)
{
    const int64_t units = tile_rows(chain), unit = tile_height(chain->launches[chain->length - 1]);
    rows wanted = {(int)(units * band / chain->bands * unit),
                   (int)(units * (band + 1) / chain->bands * unit)};
    for (int i = chain->length - 1; i >= 0; i--) {
        const kiln_launch *launch = chain->launches[i];
        const int tile = tile_height(launch);
        made[i] = (rows){wanted.first / tile * tile,
                         KILN_MIN(KILN_ROUND_UP(wanted.end, tile), height_of(launch->call.out))};
        if (i) wanted = rows_read(&launch->call, made[i]);
    }
}

/* `data` is where row `origin` lies. */
static void take_rows(kiln_view *map, void *data, int origin, rows wanted)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): offers are made before there is memory
    map->data = (void *)((uintptr_t)data + (wanted.first - origin) * row_bytes(map));
    map->shape.dims[0] = 1;
    map->shape.dims[2] = wanted.end - wanted.first;
    map->strides[0] = map->shape.dims[2] * map->strides[2];
}

static void take_own_rows(kiln_view *map, int image, rows wanted)
{
    if (!kiln_present(map)) return;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    take_rows(map, (void *)((uintptr_t)map->data + image * map->strides[0] * sizeof(float)), 0,
              wanted);
}

/* Launch `i` for one band. It reads the buffer that the one before wrote, and writes the other. */
static kiln_launch band_launch(const kiln_chain *chain, int i, int image, const rows *made,
                               char *const *buffers)
{
    kiln_launch launch = *chain->launches[i];
    kiln_call *call = &launch.call;
    launch.first_image = image;
    launch.first_row = made[i].first;
    if (call->op != KILN_OP_RESAMPLE) {
        const rows read = rows_read(call, made[i]);
        kiln_window *w = window_of(call);
        w->pad_before[0] = read.first - (int)kiln_tap(w, 0, made[i].first, 0);
        if (i)
            take_rows(call->in, buffers[i % 2], made[i - 1].first, read);
        else
            take_own_rows(call->in, image, read);
        take_own_rows(&call->in[KILN_CONV_RESIDUAL], image, made[i]);
    }
    if (i + 1 < chain->length)
        take_rows(call->out, buffers[(i + 1) % 2], made[i].first, made[i]);
    else
        take_own_rows(call->out, image, made[i]);
    return launch;
}

typedef struct outlay {
    rows tallest[KILN_LONGEST_CHAIN];
    size_t buffer_bytes[2];
    float microseconds;
} outlay;

static outlay outlay_of(const kiln_chain *chain)
{
    outlay o = {};
    for (int band = 0; band < chain->bands; band++) {
        rows made[KILN_LONGEST_CHAIN];
        cut_band(chain, band, made);
        for (int i = 0; i < chain->length; i++) {
            const kiln_launch *launch = chain->launches[i];
            const kiln_view *y = launch->call.out;
            const int count = made[i].end - made[i].first;
            if (count > o.tallest[i].end - o.tallest[i].first) o.tallest[i] = made[i];
            o.microseconds += launch->tactic.cost * (float)count / (float)height_of(y) +
                              BAND_MICROSECONDS * (float)y->shape.dims[0];
            size_t *buffer = &o.buffer_bytes[(i + 1) % 2];
            if (i + 1 < chain->length)
                *buffer = KILN_MAX(*buffer, KILN_ROUND_UP(count * row_bytes(y), KILN_ALIGNMENT));
        }
    }
    return o;
}

static int64_t tasks_of(const kiln_chain *chain)
{
    return chain->launches[0]->call.out->shape.dims[0] * chain->bands;
}

/* A worker's memory: the two buffers, then what the kernels need. */
static size_t worker_bytes(kiln_cpu *cpu, const kiln_chain *chain, const outlay *o)
{
    size_t most = 0;
    kiln_offers offers;
    for (int i = 0; i < chain->length; i++) {
        const kiln_launch band = band_launch(chain, i, 0, o->tallest, (char *[]){nullptr, nullptr});
        offers.count = 0;
        offers.kernel = band.tactic.kernel;
        offers.kernel->offer(kiln_cpu_alone(cpu), &band.call, &offers);
        for (int t = 0; t < offers.count; t++)
            if (offers.tactics[t].config[0] == band.tactic.config[0])
                most = KILN_MAX(most, offers.tactics[t].scratch_bytes);
    }
    return o->buffer_bytes[0] + o->buffer_bytes[1] + KILN_ROUND_UP(most, KILN_ALIGNMENT);
}

void kiln_cpu_weigh_chain(void *cpu, kiln_chain *chain)
{
    const int threads = kiln_cpu_threads(cpu);
    size_t filters = 0;
    float apart = 0;
    chain->saving = 0;
    for (int i = 0; i < chain->length; i++) {
        const kiln_launch *launch = chain->launches[i];
        if (!runs_in_bands(launch)) return;
        filters += launch->tactic.packed_bytes;
        apart += launch->tactic.cost;
        if (i)
            apart += (float)kiln_view_bytes(launch->call.in) / BYTES_PER_MICROSECOND +
                     MEETING_MICROSECONDS * (float)(threads - 1);
    }
    if (filters >= CACHE_BYTES) return;

    kiln_chain trial = *chain;
    outlay best = {};
    /* More bands only repeat more rows, so the search ends at the first even share that fits. */
    for (trial.bands = 1; trial.bands <= tile_rows(chain); trial.bands += 1 + trial.bands / 32) {
        const outlay o = outlay_of(&trial);
        if (filters + o.buffer_bytes[0] + o.buffer_bytes[1] > CACHE_BYTES) continue;
        const int64_t tasks = tasks_of(&trial), turns = KILN_ROUND_UP(tasks, threads);
        const float saving = apart - o.microseconds * (float)turns / (float)tasks;
        if (saving > chain->saving) chain->saving = saving, chain->bands = trial.bands, best = o;
        if (turns == tasks) break;
    }
    if (chain->saving > 0) chain->scratch_bytes = threads * worker_bytes(cpu, chain, &best);
}

typedef struct job {
    kiln_cpu *cpu;
    const kiln_chain *chain;
    size_t buffer_bytes[2], worker_bytes;
} job;

static void run_band(const void *argument, int64_t index, int worker)
{
    const job *j = argument;
    const kiln_chain *chain = j->chain;
    char *memory = (char *)chain->scratch + worker * j->worker_bytes;
    char *const buffers[] = {memory, memory + j->buffer_bytes[0]};
    rows made[KILN_LONGEST_CHAIN];
    cut_band(chain, (int)(index % chain->bands), made);
    for (int i = 0; i < chain->length; i++) {
        kiln_launch launch = band_launch(chain, i, (int)(index / chain->bands), made, buffers);
        launch.scratch = buffers[1] + j->buffer_bytes[1];
        launch.tactic.kernel->run(j->cpu, &launch, nullptr);
    }
}

void kiln_cpu_run_chain(void *cpu, const kiln_chain *chain)
{
    const outlay o = outlay_of(chain);
    const job j = {kiln_cpu_alone(cpu),
                   chain,
                   {o.buffer_bytes[0], o.buffer_bytes[1]},
                   chain->scratch_bytes / kiln_cpu_threads(cpu)};
    kiln_cpu_parallel(cpu, run_band, &j, tasks_of(chain));
}
