/* Chooses a kernel for each step: the one measured fastest, if that is known or wanted, else the
 * one whose estimate is lowest. */
#include "plan/internal.h"
#include "plan/stopwatch.h"
#include "plan/tuning_cache.h"

#include <math.h>

/* Estimates are rough, but not so rough that the slowest-looking tactics deserve a trial. */
enum { MOST_TRIALS = 40, COST_SPREAD = 4 };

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
        KILN_TRY(kiln_fill_with_noise(device, next, room, view->dtype, err));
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
        ms += tactics[t].crowding / 1e3;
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
    kiln_tuning_cache cache = {};
    if (tuning != KILN_TUNE_NEVER) kiln_tuning_cache_open(&cache, device);
    kiln_buffer memory = {};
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
