/* Places a plan's memory. Two blocks may share addresses only if every use of one is certain to
 * have finished before any use of the other starts, whichever lanes they are on. */
#include "plan/internal.h"

#include <stdlib.h>

typedef struct block {
    size_t bytes, *start;
    int order;
    kiln_clock last_use;
    kiln_clock before; /* what has finished before any of its uses */
} block;

static void use(block *b, const kiln_step *step, int number)
{
    for (int lane = 0; lane < KILN_MAX_LANES; lane++)
        b->before.step[lane] = b->order ? KILN_MIN(b->before.step[lane], step->after.step[lane])
                                        : step->after.step[lane];
    int *last = &b->last_use.step[step->launch.lane];
    *last = KILN_MAX(*last, number);
    if (!b->order) b->order = number;
}

static bool ends_before(const block *a, const block *b)
{
    for (int lane = 0; lane < KILN_MAX_LANES; lane++)
        if (a->last_use.step[lane] > b->before.step[lane]) return false;
    return true;
}

static int largest_first(const void *left, const void *right)
{
    const block *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : a->order - b->order;
}

/* Each block takes the lowest gap among those placed before it, which are kept in address order. */
static size_t pack_blocks(block *blocks, size_t count, bool reuses)
{
    qsort(blocks, count, sizeof *blocks, largest_first);
    size_t total = 0;
    for (size_t i = 0; i < count && blocks[i].bytes; i++) {
        const block next = blocks[i];
        size_t start = 0, slot = i;
        for (size_t j = 0; j < i && *blocks[j].start < start + next.bytes; j++)
            if (!reuses || (!ends_before(&blocks[j], &next) && !ends_before(&next, &blocks[j])))
                start = KILN_MAX(start, *blocks[j].start + blocks[j].bytes);
        for (; slot > 0 && *blocks[slot - 1].start > start; slot--)
            blocks[slot] = blocks[slot - 1];
        blocks[slot] = next;
        *next.start = start;
        total = KILN_MAX(total, start + next.bytes);
    }
    return total;
}

static size_t take_lasting(kiln_plan *plan, size_t bytes)
{
    const size_t start = plan->lasting_bytes;
    plan->lasting_bytes += KILN_ROUND_UP(bytes, KILN_ALIGNMENT);
    return start;
}

static void use_value(kiln_plan *plan, block *blocks, kiln_value value, const kiln_step *step,
                      int number)
{
    const kiln_value root = plan->homes[value].root;
    kiln_home *home = &plan->homes[root];
    if (!value || home->exposed || home->constant ||
        kiln_info_of(&plan->graph, root).origin != KILN_COMPUTED)
        return;
    blocks[root].bytes = KILN_ROUND_UP(kiln_view_bytes(&home->view), KILN_ALIGNMENT);
    blocks[root].start = &home->start;
    use(&blocks[root], step, number);
}

/* A chain's steps overlap, so its own memory and all that enters or leaves it last throughout. */
static void use_in_chain(kiln_plan *plan, block *blocks, block *scratch, kiln_step *step)
{
    const kiln_step *steps = plan->steps.items, *head = step->chain_head, *tail = step;
    while (&tail->launch != head->chain.launches[head->chain.length - 1])
        tail++;
    if (step == head)
        *scratch =
            (block){KILN_ROUND_UP(head->chain.scratch_bytes, KILN_ALIGNMENT), &step->chain_start};
    for (int end = 0; end < 2; end++) {
        const kiln_step *at = end ? tail : head;
        const int number = (int)(at - steps) + 1;
        for (int i = step == head ? 0 : 1; i < KILN_MAX_INPUTS; i++)
            use_value(plan, blocks, step->node->in[i], at, number);
        if (step == tail) use_value(plan, blocks, step->node->out[0], at, number);
        if (step == head) use(scratch, at, number);
    }
}

kiln_status kiln_place_memory(kiln_plan *plan, kiln_error *err)
{
    const size_t values = plan->graph.values.count, count = values + 2 * plan->steps.count;
    block *blocks = calloc(count, sizeof *blocks);
    if (!blocks) return kiln_out_of_memory(err);
    plan->lasting_bytes = 0;
    for (size_t s = 0; s < plan->steps.count; s++) {
        kiln_step *step = &plan->steps.items[s];
        const kiln_node *node = step->node;
        step->packed_start = take_lasting(plan, step->launch.tactic.packed_bytes);
        if (step->constant) {
            step->scratch_start = take_lasting(plan, step->launch.tactic.scratch_bytes);
            for (int i = 0; i < KILN_MAX_OUTPUTS && node->out[i]; i++)
                plan->homes[node->out[i]].start =
                    take_lasting(plan, kiln_view_bytes(&plan->homes[node->out[i]].view));
            continue;
        }
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            use_value(plan, blocks, node->in[i], step, (int)s + 1);
        for (int i = 0; i < KILN_MAX_OUTPUTS; i++)
            use_value(plan, blocks, node->out[i], step, (int)s + 1);
        blocks[values + s] = (block){
            KILN_ROUND_UP(step->launch.tactic.scratch_bytes, KILN_ALIGNMENT), &step->scratch_start};
        use(&blocks[values + s], step, (int)s + 1);
        if (step->chain_head)
            use_in_chain(plan, blocks, &blocks[values + plan->steps.count + s], step);
    }
    plan->arena_bytes = pack_blocks(blocks, count, !plan->options.serial);
    free(blocks);
    return KILN_OK;
}
