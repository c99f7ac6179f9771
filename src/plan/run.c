/* Runs a plan. */
#include "plan/internal.h"

static kiln_status pack(kiln_plan *plan, const kiln_step *step, kiln_error *err)
{
    return kiln_invoke(plan->device, step->launch.tactic.kernel->pack, &step->launch, err);
}

static kiln_status run(kiln_plan *plan, const kiln_step *step, kiln_error *err)
{
    return kiln_invoke(plan->device, step->launch.tactic.kernel->run, &step->launch, err);
}

static void address(kiln_plan *plan, float *parameters)
{
    char *lasting = plan->lasting.data;
    for (size_t v = 1; v < plan->graph.values.count; v++) {
        const kiln_value_info *info = &plan->graph.values.items[v];
        kiln_home *home = &plan->homes[v];
        if (info->origin == KILN_PARAMETER)
            home->data = kiln_params_view(plan->params, parameters, info->index).data;
        else if (!home->exposed)
            home->data = (home->constant ? lasting : plan->arena) + home->start;
    }
    for (size_t s = 0; s < plan->steps.count; s++) {
        kiln_step *step = &plan->steps.items[s];
        kiln_address_operands(plan, step);
        step->launch.scratch = (step->constant ? lasting : plan->arena) + step->scratch_start;
        step->chain.scratch = plan->arena + step->chain_start;
        step->launch.packed = lasting + step->packed_start;
        step->launch.overflow = plan->flag.data;
    }
    plan->addressed = true;
}

/* Renews all that derives from the parameters alone. */
static kiln_status renew(void *argument, kiln_error *err)
{
    kiln_plan *plan = argument;
    for (size_t s = 0; s < plan->steps.count; s++) {
        kiln_step step = plan->steps.items[s];
        step.launch.lane = 0;
        if (step.packing == KILN_PACK_ON_CHANGE) KILN_TRY(pack(plan, &step, err));
        if (step.constant) KILN_TRY(run(plan, &step, err));
    }
    return KILN_OK;
}

static kiln_status lane_awaits(kiln_plan *plan, int lane, const kiln_event *event, kiln_error *err)
{
    return plan->device->backend->lane_awaits(plan->device->context, lane, event->handle, err);
}

/* One queueing of a plan's steps. Lanes that no step uses pack the filters of a plan that learns,
 * while its first steps make the input. */
typedef struct queue {
    kiln_plan *plan;
    bool started[KILN_MAX_LANES], packs[KILN_MAX_LANES], has_filters[KILN_MAX_LANES];
} queue;

static kiln_status start_lane(queue *q, int lane, kiln_error *err)
{
    if (!q->started[lane]) KILN_TRY(lane_awaits(q->plan, lane, &q->plan->fork, err));
    q->started[lane] = true;
    return KILN_OK;
}

static kiln_status queue_packing(queue *q, kiln_error *err)
{
    kiln_plan *plan = q->plan;
    const int spare = plan->device->backend->lanes - plan->lanes;
    for (int s = 0, count = 0; s < (int)plan->steps.count; s++) {
        kiln_step step = plan->steps.items[s];
        if (step.packing != KILN_PACK_FIRST || !step.launch.tactic.kernel->pack) continue;
        step.launch.lane = spare ? plan->lanes + count++ % spare : 0;
        q->packs[step.launch.lane] = spare;
        KILN_TRY(start_lane(q, step.launch.lane, err));
        KILN_TRY(pack(plan, &step, err));
    }
    for (int lane = 1; lane < KILN_MAX_LANES; lane++)
        if (q->packs[lane]) KILN_TRY(kiln_event_mark(&plan->joins[lane], plan->device, lane, err));
    return KILN_OK;
}

static kiln_status queue_step(queue *q, kiln_step *step, kiln_error *err)
{
    kiln_plan *plan = q->plan;
    const int lane = step->launch.lane;
    if (step->chain_head && !plan->device->debugs) {
        if (step->chain_head == step)
            plan->device->backend->run_chain(plan->device->context, &step->chain);
        return KILN_OK;
    }
    KILN_TRY(start_lane(q, lane, err));
    for (int other = 0; other < plan->lanes; other++)
        if (step->awaits.step[other])
            KILN_TRY(lane_awaits(plan, lane, &plan->steps.items[step->awaits.step[other] - 1].done,
                                 err));
    if (step->packing == KILN_PACK_FIRST && step->launch.tactic.kernel->pack &&
        !q->has_filters[lane]) {
        q->has_filters[lane] = true;
        step->launch.packed_early = false;
        for (int other = 1; other < KILN_MAX_LANES; other++)
            if (q->packs[other]) KILN_TRY(lane_awaits(plan, lane, &plan->joins[other], err));
    }
    if (step->packing == KILN_PACK_JUST_BEFORE) KILN_TRY(pack(plan, step, err));
    KILN_TRY(run(plan, step, err));
    return step->signals ? kiln_event_mark(&step->done, plan->device, lane, err) : KILN_OK;
}

static kiln_status queue_steps(void *argument, kiln_error *err)
{
    kiln_plan *plan = argument;
    queue q = {plan, .started = {true}};
    if (plan->device->backend->lanes > 1)
        KILN_TRY(kiln_event_mark(&plan->fork, plan->device, 0, err));
    KILN_TRY(queue_packing(&q, err));
    for (size_t s = 0; s < plan->steps.count; s++)
        if (!plan->steps.items[s].constant) KILN_TRY(queue_step(&q, &plan->steps.items[s], err));
    for (int lane = 1; lane < plan->lanes; lane++) {
        if (!q.started[lane]) continue;
        KILN_TRY(kiln_event_mark(&plan->joins[lane], plan->device, lane, err));
        KILN_TRY(lane_awaits(plan, 0, &plan->joins[lane], err));
    }
    return KILN_OK;
}

kiln_status kiln_plan_run(kiln_plan *plan, kiln_error *err)
{
    const kiln_backend *backend = plan->device->backend;
    void *context = plan->device->context;
    float *parameters = nullptr;
    KILN_TRY(kiln_plan_allocate(plan, nullptr, err));
    if (plan->params) KILN_TRY(kiln_params_send(plan->params, plan->device, &parameters, err));
    if (!plan->addressed) {
        address(plan, parameters);
        if (plan->recording) backend->free_recording(context, plan->recording);
        plan->recording = nullptr;
    }
    const uint64_t version = plan->params ? plan->params->version : 1;
    if (version != plan->params_version)
        KILN_TRY(kiln_device_perform(plan->device, renew, plan, err));
    plan->params_version = version;

    if (!backend->record || plan->device->debugs)
        return kiln_device_perform(plan->device, queue_steps, plan, err);
    if (!plan->recording)
        KILN_TRY(backend->record(context, queue_steps, plan, &plan->recording, err));
    return backend->replay(context, plan->recording, err);
}

bool kiln_plan_overflowed(const kiln_plan *plan)
{
    return plan->flag.data && *(const volatile uint32_t *)plan->flag.data;
}
