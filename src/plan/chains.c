/* Finds the steps that the device would rather run together. Every value keeps its home, so each
 * step can still be run, timed and checked alone. */
#include "plan/internal.h"

#include <stdlib.h>

static bool feeds_only(const kiln_plan *plan, const int *readers, const kiln_step *step,
                       const kiln_step *next)
{
    const kiln_value value = step->node->out[0];
    return value && next->node->in[0] == value && readers[value] == 1 &&
           plan->homes[value].root == value;
}

static bool packs_late(const kiln_step *step)
{
    return step->packing == KILN_PACK_JUST_BEFORE && step->launch.tactic.kernel->pack;
}

/* The best way to run the steps from one on. */
typedef struct option {
    kiln_step *step;
    kiln_chain chain;
    float saving;
} option;

static void weigh_from(const kiln_plan *plan, const int *readers, option *first, const option *end)
{
    const kiln_device *device = plan->device;
    kiln_chain chain = {};
    first->saving = first[1].saving;
    for (const option *o = first; o < end && chain.length < KILN_LONGEST_CHAIN; o++) {
        if (packs_late(o->step) || (o > first && !feeds_only(plan, readers, o[-1].step, o->step)))
            return;
        chain.launches[chain.length++] = &o->step->launch;
        if (chain.length == 1) continue;
        device->backend->weigh_chain(device->context, &chain);
        if (chain.saving <= 0 || chain.saving + o[1].saving <= first->saving) continue;
        first->chain = chain;
        first->saving = chain.saving + o[1].saving;
    }
}

kiln_status kiln_form_chains(kiln_plan *plan, kiln_error *err)
{
    if (!plan->device->backend->weigh_chain || plan->lanes > 1 || plan->options.serial)
        return KILN_OK;
    int *readers = kiln_count_readers(&plan->graph);
    option *options = calloc(plan->steps.count + 1, sizeof *options);
    int count = 0;
    for (size_t s = 0; readers && options && s < plan->steps.count; s++)
        if (!plan->steps.items[s].constant) options[count++].step = &plan->steps.items[s];
    for (int i = count - 1; i >= 0; i--)
        weigh_from(plan, readers, &options[i], options + count);
    for (int i = 0, head = 0; i < count; i++) {
        if (i >= head + options[head].chain.length) head = i;
        if (!options[head].chain.length) continue;
        options[i].step->chain_head = options[head].step;
        if (i == head) options[i].step->chain = options[i].chain;
    }
    const bool failed = !readers || !options;
    free(readers);
    free(options);
    return failed ? kiln_out_of_memory(err) : KILN_OK;
}
