#include "plan/trials.h"

#include "plan/stopwatch.h"

#include <math.h>

/* Neighbours change a kernel's time by at most about this. */
static const double SWAY_MS = 0.002, LONG_MS = 10 * 0.002;

void kiln_ground_release(kiln_ground *ground)
{
    for (int i = 0; i < KILN_CONTEXT; i++)
        kiln_buffer_release(&ground->memory[i]);
}

static kiln_view *operand(kiln_call *call, int i)
{
    return i < KILN_MAX_INPUTS ? &call->in[i] : &call->out[i - KILN_MAX_INPUTS];
}

static size_t room_for(const kiln_view *view)
{
    return KILN_ROUND_UP((uintptr_t)view->data + kiln_view_bytes(view), KILN_ALIGNMENT);
}

/* Gives the launch operands in `memory`, and room for any of the tactics. */
static kiln_status stage(kiln_device *device, kiln_buffer *memory, kiln_launch *launch,
                         const kiln_tactic *tactics, int count, kiln_error *err)
{
    size_t scratch = KILN_ALIGNMENT, packed = 0, operands = 0;
    for (int t = 0; t < count; t++) {
        scratch = KILN_MAX(scratch, KILN_ROUND_UP(tactics[t].scratch_bytes, KILN_ALIGNMENT));
        packed = KILN_MAX(packed, KILN_ROUND_UP(tactics[t].packed_bytes, KILN_ALIGNMENT));
    }
    for (int i = 0; i < KILN_MAX_INPUTS + KILN_MAX_OUTPUTS; i++)
        operands += room_for(operand(&launch->call, i));
    const size_t needed = KILN_ALIGNMENT + scratch + packed + operands;
    if (needed > memory->bytes) {
        kiln_buffer_release(memory);
        KILN_TRY(kiln_buffer_create(device, KILN_DEVICE_MEMORY, needed, memory, err));
    }
    char *next = memory->data;
    launch->overflow = (uint32_t *)next;
    launch->scratch = next += KILN_ALIGNMENT;
    launch->packed = next += scratch;
    next += packed;
    for (int i = 0; i < KILN_MAX_INPUTS + KILN_MAX_OUTPUTS; i++) {
        kiln_view *view = operand(&launch->call, i);
        const size_t room = room_for(view);
        if (!room) continue;
        if (i < KILN_MAX_INPUTS)
            KILN_TRY(kiln_fill_with_noise(device, next, room, view->dtype, err));
        view->data = next + (uintptr_t)view->data;
        next += room;
    }
    return KILN_OK;
}

static kiln_status adopt(kiln_device *device, kiln_launch *launch, const kiln_tactic *tactic,
                         kiln_error *err)
{
    launch->tactic = *tactic;
    KILN_TRY(device->backend->zero(device->context, launch->packed, tactic->packed_bytes, err));
    return kiln_invoke(device, tactic->kernel->pack, launch, err);
}

kiln_status kiln_try_alone(kiln_device *device, kiln_ground *ground, const kiln_launch *launch,
                           const kiln_tactic *tactics, int count, kiln_finalists *out,
                           kiln_error *err)
{
    kiln_launch staged = *launch;
    KILN_TRY(stage(device, ground->memory, &staged, tactics, count, err));
    double ms[KILN_FINALISTS] = {};
    out->count = 0;
    for (int t = 0; t < count; t++) {
        kiln_kernel_time time;
        KILN_TRY(adopt(device, &staged, &tactics[t], err));
        KILN_TRY(kiln_time_launches(device, &staged, 1, 0.2, &time, err));
        if (out->count == KILN_FINALISTS && time.ms >= ms[KILN_FINALISTS - 1]) continue;
        out->count = KILN_MIN(out->count + 1, KILN_FINALISTS);
        int place = out->count - 1;
        for (; place > 0 && time.ms < ms[place - 1]; place--)
            ms[place] = ms[place - 1], out->tactics[place] = out->tactics[place - 1];
        ms[place] = time.ms, out->tactics[place] = tactics[t];
    }
    while (out->count > 1 && ms[out->count - 1] > KILN_MIN(ms[0] + SWAY_MS, LONG_MS))
        out->count--;
    return KILN_OK;
}

kiln_status kiln_try_between(kiln_device *device, kiln_ground *ground, const kiln_launch *before,
                             kiln_launch *launch, const kiln_launch *after,
                             const kiln_finalists *finalists, kiln_error *err)
{
    /* They run in a ring, so `before` comes last. */
    const kiln_launch *neighbours[] = {after, before};
    kiln_launch staged[KILN_CONTEXT] = {*launch};
    KILN_TRY(stage(device, ground->memory, staged, finalists->tactics, finalists->count, err));
    int length = 1;
    for (int i = 0; i < KILN_LENGTH(neighbours); i++) {
        if (!neighbours[i]) continue;
        staged[length] = *neighbours[i];
        KILN_TRY(stage(device, &ground->memory[length], &staged[length], &neighbours[i]->tactic, 1,
                       err));
        KILN_TRY(adopt(device, &staged[length++], &neighbours[i]->tactic, err));
    }
    double best = INFINITY;
    for (int t = 0; t < finalists->count; t++) {
        kiln_kernel_time time;
        KILN_TRY(adopt(device, staged, &finalists->tactics[t], err));
        KILN_TRY(kiln_time_launches(device, staged, length, 0.5, &time, err));
        if (time.ms < best) best = time.ms, launch->tactic = finalists->tactics[t];
    }
    return KILN_OK;
}
