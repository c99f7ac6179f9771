/* Chooses a kernel for each step: the one measured fastest, if that is known or wanted, else the
 * one whose estimate is lowest. */
#include "plan/internal.h"
#include "plan/trials.h"
#include "plan/tuning_cache.h"

#include <stdlib.h>

/* Estimates are rough, but not so rough that the slowest-looking tactics deserve a trial. */
enum { MOST_TRIALS = 40, COST_SPREAD = 4 };

typedef struct chooser {
    kiln_plan *plan;
    kiln_tuning_cache cache;
    kiln_ground ground;
    kiln_finalists *finalists; /* for each step; NULL unless it is to measure */
} chooser;

/* Other ops may not be able to run on noise. */
static bool is_tunable(const kiln_launch *launch)
{
    return kiln_op_of(launch->call.op)->flops;
}

static kiln_status choose(chooser *c, size_t s, kiln_error *err)
{
    kiln_launch *launch = &c->plan->steps.items[s].launch;
    kiln_offers offers;
    kiln_device_offers(c->plan->device, &launch->call, &offers);
    int rivals = 1, choice = 0;
    while (rivals < KILN_MIN(offers.count, MOST_TRIALS) &&
           offers.tactics[rivals].cost < COST_SPREAD * offers.tactics[0].cost)
        rivals++;
    const bool settled = rivals == 1 || !is_tunable(launch) ||
                         kiln_tuning_cache_find(&c->cache, &launch->call, &offers, &choice);
    launch->tactic = offers.tactics[choice];
    if (settled || !c->finalists) return KILN_OK;
    KILN_TRY(kiln_try_alone(c->plan->device, &c->ground, launch, offers.tactics, rivals,
                            &c->finalists[s], err));
    launch->tactic = c->finalists[s].tactics[0];
    kiln_tuning_cache_add(&c->cache, &launch->call, &launch->tactic);
    return KILN_OK;
}

static const kiln_launch *neighbour(const kiln_plan *plan, size_t s, int direction)
{
    do
        s += direction;
    while (s < plan->steps.count && plan->steps.items[s].constant);
    return s < plan->steps.count && is_tunable(&plan->steps.items[s].launch)
               ? &plan->steps.items[s].launch
               : nullptr;
}

/* A step like an earlier one follows that one's choice, through the cache. */
static kiln_status reconsider(chooser *c, size_t s, kiln_error *err)
{
    kiln_launch *launch = &c->plan->steps.items[s].launch;
    if (c->finalists[s].count < 2) return choose(c, s, err);
    KILN_TRY(kiln_try_between(c->plan->device, &c->ground, neighbour(c->plan, s, -1), launch,
                              neighbour(c->plan, s, 1), &c->finalists[s], err));
    kiln_tuning_cache_add(&c->cache, &launch->call, &launch->tactic);
    return KILN_OK;
}

kiln_status kiln_choose_kernels(kiln_plan *plan, kiln_error *err)
{
    /* Alone, a CPU kernel finds its filters in the cache, which in a network it does not; and a
     * choice that depended on timing would make the rounding of a run depend on it too. */
    const kiln_tuning tuning =
        plan->device->backend->is_host ? KILN_TUNE_NEVER : plan->options.tuning;
    const size_t count = plan->steps.count;
    chooser c = {plan};
    if (tuning == KILN_TUNE_NOW && !(c.finalists = calloc(count + 1, sizeof *c.finalists)))
        return kiln_out_of_memory(err);
    if (tuning != KILN_TUNE_NEVER) kiln_tuning_cache_open(&c.cache, plan->device);
    kiln_status status = KILN_OK;
    for (size_t s = 0; s < count && !status; s++)
        status = choose(&c, s, err);
    for (size_t s = 0; c.finalists && s < count && !status && !getenv("KILN_X_ALONE"); s++)
        status = reconsider(&c, s, err);
    free(c.finalists);
    kiln_ground_release(&c.ground);
    kiln_tuning_cache_close(&c.cache);
    return status;
}
