/* Spreads independent branches over the device's lanes, and works out what has finished when. */
#include "plan/internal.h"

#include <stdlib.h>

static void merge(kiln_clock *into, const kiln_clock *other)
{
    for (int lane = 0; lane < KILN_MAX_LANES; lane++)
        into->step[lane] = KILN_MAX(into->step[lane], other->step[lane]);
}

/* A lane whose last step this one needs anyway, the latest if there are several; else the lane
 * that has been idle longest. */
static int choose_lane(const kiln_clock *needs, const kiln_clock *tails, int lanes)
{
    int best = -1, idlest = 0;
    for (int lane = 0; lane < lanes; lane++) {
        if (needs->step[lane] == tails->step[lane] &&
            (best < 0 || tails->step[lane] > tails->step[best]))
            best = lane;
        if (tails->step[lane] < tails->step[idlest]) idlest = lane;
    }
    return best < 0 ? idlest : best;
}

static void add_step(kiln_plan *plan, int number, const kiln_clock *needs, kiln_clock *tails)
{
    kiln_step *steps = plan->steps.items, *step = &steps[number - 1];
    const int lane = step->launch.lane = choose_lane(needs, tails, plan->lanes);
    step->awaits = step->after = (kiln_clock){{}};
    if (tails->step[lane]) step->after = steps[tails->step[lane] - 1].after;
    step->after.step[lane] = tails->step[lane];
    for (int other = 0; other < plan->lanes; other++) {
        const int needed = needs->step[other];
        if (needed <= step->after.step[other]) continue;
        step->awaits.step[other] = step->after.step[other] = needed;
        steps[needed - 1].signals = true;
        merge(&step->after, &steps[needed - 1].after);
    }
    tails->step[lane] = number;
}

kiln_status kiln_assign_lanes(kiln_plan *plan, kiln_error *err)
{
    const kiln_graph *g = &plan->graph;
    /* Training has only the filter gradients to run aside, and each lane keeps more memory in use.
     * A node that changes its inputs has readers that no value connects it to. */
    plan->lanes = plan->options.learning ? KILN_MIN(2, plan->device->backend->lanes)
                                         : plan->device->backend->lanes;
    for (size_t n = 0; n < g->nodes.count; n++)
        if (plan->options.serial || kiln_op_of(g->nodes.items[n].op)->changed_inputs)
            plan->lanes = 1;

    kiln_clock *ready = calloc(g->values.count, sizeof *ready), tails = {{}};
    if (!ready) return kiln_out_of_memory(err);
    int number = 0;
    for (size_t n = 0; n < g->nodes.count; n++) {
        const kiln_node *node = &g->nodes.items[n];
        kiln_clock clock = {{}};
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            merge(&clock, &ready[node->in[i]]);
        if (!plan->is_view[n] && !plan->steps.items[number++].constant) {
            const kiln_step *step = &plan->steps.items[number - 1];
            add_step(plan, number, &clock, &tails);
            clock = step->after;
            clock.step[step->launch.lane] = number;
        }
        for (int i = 0; i < KILN_MAX_OUTPUTS && node->out[i]; i++)
            ready[node->out[i]] = clock;
    }
    free(ready);
    return KILN_OK;
}
