/* Chooses a kernel for each step: the one measured fastest, if that is known or wanted, else the
 * one whose estimate is lowest. */
#include "plan/internal.h"
#include "plan/stopwatch.h"
#include "plan/tuning_cache.h"

#include "math/random.h"

#include <stdlib.h>

/* Estimates are rough, but not so rough that the slowest-looking tactics deserve a trial. */
enum { MOST_TRIALS = 40, COST_SPREAD = 4, NOISE_ELEMENTS = 1 << 16 };

/* Zeros draw less power than real values, and would flatter some tactics. */
static kiln_status fill_with_noise(kiln_device *device, char *memory, size_t bytes,
                                   kiln_dtype dtype, kiln_error *err)
{
    size_t filled = KILN_MIN(bytes, NOISE_ELEMENTS * kiln_dtype_size(dtype));
    const kiln_view noise = {malloc(NOISE_ELEMENTS * sizeof(double)), dtype};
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

static kiln_view *operand(kiln_call *call, int i)
{
    return i < KILN_MAX_INPUTS ? &call->in[i] : &call->out[i - KILN_MAX_INPUTS];
}

/* Its address is still its offset within its home. */
static size_t room_for(const kiln_view *view)
{
    return KILN_ROUND_UP((uintptr_t)view->data + kiln_view_bytes(view), KILN_ALIGNMENT);
}

static kiln_status hold_trials(kiln_device *device, kiln_launch launch, const kiln_tactic *tactics,
                               int count, kiln_buffer *memory, int *winner, kiln_error *err)
{
    size_t scratch = KILN_ALIGNMENT, packed = 0, operands = 0;
    for (int t = 0; t < count; t++) {
        scratch = KILN_MAX(scratch, KILN_ROUND_UP(tactics[t].scratch_bytes, KILN_ALIGNMENT));
        packed = KILN_MAX(packed, KILN_ROUND_UP(tactics[t].packed_bytes, KILN_ALIGNMENT));
    }
    for (int i = 0; i < KILN_MAX_INPUTS + KILN_MAX_OUTPUTS; i++)
        operands += room_for(operand(&launch.call, i));
    const size_t needed = KILN_ALIGNMENT + scratch + packed + operands;
    if (needed > memory->bytes) {
        kiln_buffer_release(memory);
        KILN_TRY(kiln_buffer_create(device, KILN_DEVICE_MEMORY, needed, memory, err));
    }
    char *next = memory->data;
    launch.overflow = (uint32_t *)next;
    launch.scratch = next += KILN_ALIGNMENT;
    launch.packed = next += scratch;
    next += packed;
    for (int i = 0; i < KILN_MAX_INPUTS + KILN_MAX_OUTPUTS; i++) {
        kiln_view *view = operand(&launch.call, i);
        const size_t room = room_for(view);
        if (!room) continue;
        KILN_TRY(fill_with_noise(device, next, room, view->dtype, err));
        view->data = next + (uintptr_t)view->data;
        next += room;
    }

    double best = INFINITY;
    for (int t = 0; t < count; t++) {
        double ms;
        launch.tactic = tactics[t];
        KILN_TRY(
            device->backend->zero(device->context, launch.packed, tactics[t].packed_bytes, err));
        KILN_TRY(kiln_invoke(device, tactics[t].kernel->pack, &launch, err));
        KILN_TRY(kiln_time_launch(device, &launch, 0.2, &ms, err));
        if (ms < best) *winner = t;
        best = KILN_MIN(best, ms);
    }
    return KILN_OK;
}

kiln_status kiln_choose_kernels(kiln_plan *plan, kiln_error *err)
{
    kiln_device *device = plan->device;
    /* Alone, a CPU kernel finds its filters in the cache, which in a network it does not; and a
     * choice that depended on timing would make the rounding of a run depend on it too. */
    const kiln_tuning tuning = device->backend->is_host ? KILN_TUNE_NEVER : plan->options.tuning;
    kiln_tuning_cache cache = {0};
    if (tuning != KILN_TUNE_NEVER) kiln_tuning_cache_open(&cache, device);
    kiln_buffer memory = {0};
    kiln_status status = KILN_OK;
    kiln_offers offers;
    for (size_t s = 0; s < plan->steps.count && !status; s++) {
        kiln_launch *launch = &plan->steps.items[s].launch;
        kiln_device_offers(device, &launch->call, &offers);
        int rivals = 1;
        while (rivals < KILN_MIN(offers.count, MOST_TRIALS) &&
               offers.tactics[rivals].cost < COST_SPREAD * offers.tactics[0].cost)
            rivals++;
        int choice = 0;
        if (rivals > 1 && kiln_op_of(launch->call.op)->flops &&
            !kiln_tuning_cache_find(&cache, &launch->call, &offers, &choice) &&
            tuning == KILN_TUNE_NOW) {
            status = hold_trials(device, *launch, offers.tactics, rivals, &memory, &choice, err);
            if (!status) kiln_tuning_cache_add(&cache, &launch->call, &offers.tactics[choice]);
        }
        launch->tactic = offers.tactics[choice];
    }
    kiln_buffer_release(&memory);
    kiln_tuning_cache_close(&cache);
    return status;
}
