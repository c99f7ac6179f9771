#include "plan/stopwatch.h"

#include "base/clock.h"

#include "base/text.h"
#include "math/random.h"
#include "plan/internal.h"

#include <stdlib.h>

enum { FEWEST_SAMPLES = 3, MOST_SAMPLES = 41, LAUNCHES_RECORDED = 6 };

/* A prime, so that the images of a batch differ. */
enum { NOISE_PERIOD = 65521 };

static double spread_of(const double *sorted, int count)
{
    return sorted[count - 1 - count / 4] - sorted[count / 4];
}

/* A device is given a head start, so that the sample does not begin with an idle wait. */
static kiln_status sample(kiln_device *device, kiln_work *work, void *argument, int calls,
                          kiln_event *events, double *ms, kiln_error *err)
{
    if (!device->backend->is_host) KILN_TRY(work(argument, err));
    KILN_TRY(kiln_event_mark(&events[0], device, 0, err));
    for (int i = 0; i < calls; i++)
        KILN_TRY(work(argument, err));
    KILN_TRY(kiln_event_mark(&events[1], device, 0, err));
    KILN_TRY(kiln_event_await(&events[1], err));
    *ms =
        device->backend->milliseconds(device->context, events[0].handle, events[1].handle) / calls;
    return KILN_OK;
}

kiln_status kiln_time_work(kiln_device *device, kiln_work *work, void *argument, double budget_ms,
                           kiln_timing *out, kiln_error *err)
{
    kiln_event events[2] = {{}};
    double times[MOST_SAMPLES], estimate = 1;
    kiln_status status = sample(device, work, argument, 1, events, &estimate, err);
    const int calls = (int)KILN_MAX(1, KILN_MIN(budget_ms / MOST_SAMPLES / (estimate + 1e-4), 20));
    int count = 0;
    for (double spent = 0;
         !status && count < MOST_SAMPLES && (count < FEWEST_SAMPLES || spent < budget_ms);
         count++) {
        times[count] = 0;
        status = sample(device, work, argument, calls, events, &times[count], err);
        spent += times[count] * calls + 0.02;
    }
    kiln_event_release(&events[0]);
    kiln_event_release(&events[1]);
    if (status) return status;
    out->ms = kiln_median(times, count);
    out->spread_ms = spread_of(times, count);
    out->fastest_ms = times[0];
    out->slowest_ms = times[count - 1];
    return KILN_OK;
}

typedef struct repetition {
    kiln_device *device;
    kiln_launch launch;
    int count;
    void *recording;
} repetition;

static kiln_status repeat(void *argument, kiln_error *err)
{
    const repetition *r = argument;
    if (r->recording) return r->device->backend->replay(r->device->context, r->recording, err);
    for (int i = 0; i < r->count; i++)
        KILN_TRY(kiln_invoke(r->device, r->launch.tactic.kernel->run, &r->launch, err));
    return KILN_OK;
}

static kiln_status time_launch(kiln_device *device, const kiln_launch *launch, double budget_ms,
                               kiln_kernel_time *out, kiln_error *err)
{
    const kiln_backend *backend = device->backend;
    repetition r = {device, *launch, 1};
    r.launch.lane = 0;
    if (backend->record) {
        void *recording;
        r.count = launch->tactic.cost < 30 ? LAUNCHES_RECORDED : 2;
        KILN_TRY(backend->record(device->context, repeat, &r, &recording, err));
        r.recording = recording;
    }
    kiln_timing timing = {};
    const kiln_status status = kiln_time_work(device, repeat, &r, budget_ms, &timing, err);
    if (r.recording) backend->free_recording(device->context, r.recording);
    out->ms = timing.ms / r.count;
    out->spread_ms = timing.spread_ms / r.count;
    return status;
}

kiln_status kiln_time_launch(kiln_device *device, const kiln_launch *launch, double budget_ms,
                             double *ms, kiln_error *err)
{
    kiln_kernel_time time = {};
    const kiln_status status = time_launch(device, launch, budget_ms, &time, err);
    *ms = time.ms;
    return status;
}

/* Zeros draw less power than real values, and would flatter some kernels. */
kiln_status kiln_fill_with_noise(kiln_device *device, char *memory, size_t bytes, kiln_dtype dtype,
                                 kiln_error *err)
{
    size_t filled = KILN_MIN(bytes, NOISE_PERIOD * kiln_dtype_size(dtype));
    const kiln_view noise = {malloc(NOISE_PERIOD * sizeof(double)), dtype};
    if (!noise.data) return kiln_out_of_memory(err);
    kiln_random random = kiln_random_stream(1, KILN_FOR_SYNTHETIC_DATA, 0, 0);
    for (size_t i = 0; i * kiln_dtype_size(dtype) < filled; i++)
        kiln_store(&noise, (int64_t)i, kiln_random_uniform(&random, -0.25f, 0.25f));
    kiln_status status = kiln_device_copy(device, memory, noise.data, filled, err);
    free(noise.data);
    for (; !status && filled < bytes; filled *= 2)
        status = kiln_device_copy(device, memory + filled, memory, KILN_MIN(filled, bytes - filled),
                                  err);
    return status;
}

kiln_kernel_label kiln_label_launch(const kiln_launch *launch, int layer)
{
    const kiln_tactic *tactic = &launch->tactic;
    const kiln_view *result = launch->call.out; /* an update has none: it works in place */
    kiln_kernel_label label = {.layer = layer,
                               .output = (kiln_present(result) ? result : launch->call.in)->shape};
    kiln_format(label.op, sizeof label.op, "%s", kiln_op_name(launch->call.op));
    int used = kiln_format(label.kernel, sizeof label.kernel, "%s", tactic->kernel->name);
    for (int i = 0; i < KILN_CONFIG_LENGTH && tactic->config[i] && used < 50; i++)
        used += kiln_format(label.kernel + used, sizeof label.kernel - used, "%c%d", i ? '.' : ' ',
                            tactic->config[i]);
    return label;
}

static double bytes_moved(const kiln_call *call)
{
    double bytes = 0;
    for (int i = 0; i < KILN_MAX_INPUTS + KILN_MAX_OUTPUTS; i++) {
        const kiln_view *view =
            i < KILN_MAX_INPUTS ? &call->in[i] : &call->out[i - KILN_MAX_INPUTS];
        if (kiln_present(view))
            bytes += (double)kiln_count(view) * (double)kiln_dtype_size(view->dtype);
    }
    return bytes;
}

typedef struct laps {
    kiln_plan *plan;
    double (*ms)[MOST_SAMPLES]; /* for each step */
    int count;
} laps;

static kiln_status run_lap(void *argument, kiln_error *err)
{
    laps *l = argument;
    for (size_t s = 0; s < l->plan->steps.count; s++) {
        const kiln_step *step = &l->plan->steps.items[s];
        if (step->constant) continue;
        const double start = kiln_now();
        KILN_TRY(kiln_invoke(l->plan->device, step->launch.tactic.kernel->run, &step->launch, err));
        l->ms[s][l->count] = 1e3 * (kiln_now() - start);
    }
    l->count++;
    return KILN_OK;
}

/* Repeated alone, a CPU kernel would find its filters in the cache, which in a network it does not.
 */
static kiln_status time_in_order(kiln_plan *plan, kiln_kernel_time *times, kiln_error *err)
{
    laps l = {plan, calloc(plan->steps.count + 1, sizeof *l.ms)};
    if (!l.ms) return kiln_out_of_memory(err);
    kiln_status status = KILN_OK;
    for (const double end = kiln_now() + 1;
         !status && l.count < MOST_SAMPLES && (l.count < FEWEST_SAMPLES || kiln_now() < end);)
        status = kiln_device_perform(plan->device, run_lap, &l, err);
    for (size_t s = 0; s < plan->steps.count && !status; s++) {
        if (plan->steps.items[s].constant) continue;
        times->ms = kiln_median(l.ms[s], l.count);
        times++->spread_ms = spread_of(l.ms[s], l.count);
    }
    free(l.ms);
    return status;
}

kiln_status kiln_plan_time_kernels(kiln_plan *plan, kiln_timing *out, kiln_error *err)
{
    kiln_kernel_time *kernels =
        reallocarray(out->kernels, out->kernel_count + plan->steps.count + 1, sizeof *kernels);
    if (!kernels) return kiln_out_of_memory(err);
    out->kernels = kernels;
    kiln_kernel_time *first = kernels + out->kernel_count;
    const bool on_host = plan->device->backend->is_host;
    for (size_t s = 0; s < plan->steps.count; s++) {
        const kiln_step *step = &plan->steps.items[s];
        const kiln_call *call = &step->launch.call;
        if (step->constant) continue;
        const kiln_op *op = kiln_op_of(call->op);
        kiln_kernel_time *time = &kernels[out->kernel_count++];
        *time = (kiln_kernel_time){.label = kiln_label_launch(&step->launch, step->node->layer),
                                   .flops = op->flops ? op->flops(call) : 0,
                                   .bytes = bytes_moved(call)};
        if (!on_host) KILN_TRY(time_launch(plan->device, &step->launch, 1, time, err));
    }
    return on_host ? time_in_order(plan, first, err) : KILN_OK;
}
