/* Gives every value a home. A slice of channels is a view of its source, and the parts of a join
 * are written straight into their places in it, so neither copies anything. */
#include "plan/internal.h"

#include <stdlib.h>

kiln_view kiln_own_view(const kiln_backend *backend, const kiln_value_info *info)
{
    const bool padded = info->shape.rank == 4 && !info->wide;
    return kiln_view_native(nullptr, info->dtype, &info->shape,
                            padded ? backend->pitch(info->shape.dims[1]) : 0);
}

static bool is_output(const kiln_graph *g, kiln_value value, size_t among)
{
    for (size_t i = 0; i < among; i++)
        if (g->outputs.items[i] == value) return true;
    return false;
}

/* Whether the node's result is its first operand's memory, seen another way. */
static bool looks_into_operand(const kiln_plan *plan, const kiln_node *node)
{
    const kiln_graph *g = &plan->graph;
    const kiln_value_info x = kiln_info_of(g, node->in[0]), y = kiln_info_of(g, node->out[0]);
    if (x.dtype != y.dtype || is_output(g, node->out[0], g->outputs.count)) return false;
    if (node->op == KILN_OP_RESHAPE) return x.shape.rank != 4 && y.shape.rank != 4;
    const kiln_slice_attr *slice = &node->attr.slice;
    return node->op == KILN_OP_SLICE && x.shape.rank == 4 && slice->axis == 1 && slice->step == 1 &&
           slice->start % plan->device->backend->channel_group == 0;
}

/* Whether the node reshapes into an output what can just as well be written there. */
static bool fills_output(const kiln_plan *plan, const kiln_node *node)
{
    const kiln_graph *g = &plan->graph;
    const kiln_value_info x = kiln_info_of(g, node->in[0]), y = kiln_info_of(g, node->out[0]);
    const kiln_node *source = kiln_producer(g, node->in[0]);
    const kiln_home *home = &plan->homes[node->in[0]];
    return node->op == KILN_OP_RESHAPE && x.shape.rank != 4 && y.shape.rank != 4 &&
           x.dtype == y.dtype && plan->homes[node->out[0]].exposed && source &&
           !looks_into_operand(plan, source) && !home->exposed && home->root == node->in[0];
}

static bool holds_its_parts(const kiln_plan *plan, const kiln_node *node)
{
    const kiln_graph *g = &plan->graph;
    if (node->op != KILN_OP_CONCAT || node->attr.axis != 1 ||
        kiln_shape_of(g, node->out[0]).rank != 4)
        return false;
    for (int i = 0; i + 1 < KILN_MAX_INPUTS && node->in[i + 1]; i++)
        if (kiln_dim(g, node->in[i], 1) % plan->device->backend->channel_group) return false;
    return true;
}

static kiln_value copy_of(kiln_graph *g, kiln_value value, kiln_dtype dtype)
{
    return kiln_copy(g, value, dtype, kiln_shape_of(g, value));
}

/* A value can live in one place only, so a second claim on it gets a copy. */
static void copy_contested_values(kiln_plan *plan)
{
    kiln_graph *g = &plan->graph;
    for (size_t i = 0; i < g->outputs.count; i++) {
        const kiln_value value = g->outputs.items[i];
        if (!kiln_producer(g, value) || is_output(g, value, i))
            g->outputs.items[i] = copy_of(g, value, kiln_info_of(g, value).dtype);
    }
    bool *claimed = calloc(g->values.count, sizeof *claimed);
    if (!claimed) kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    for (size_t n = 0, count = g->nodes.count; claimed && n < count && !g->status; n++) {
        const kiln_node join = g->nodes.items[n];
        if (!holds_its_parts(plan, &join)) continue;
        const kiln_value_info whole = kiln_info_of(g, join.out[0]);
        g->layer = join.layer;
        for (int i = 0; i < KILN_MAX_INPUTS && join.in[i]; i++) {
            const kiln_value part = join.in[i];
            const kiln_node *source = kiln_producer(g, part);
            const kiln_value_info info = kiln_info_of(g, part);
            const bool movable = source && !claimed[part] && info.dtype == whole.dtype &&
                                 !looks_into_operand(plan, source) &&
                                 !is_output(g, part, g->outputs.count);
            claimed[part] |= movable;
            const kiln_value placed = movable ? part : copy_of(g, part, whole.dtype);
            g->nodes.items[n].in[i] = placed;
        }
    }
    free(claimed);
    kiln_graph_tidy(g);
}

static void move_into(kiln_plan *plan, kiln_value value, kiln_value host, int64_t channel)
{
    kiln_home *home = &plan->homes[value];
    const kiln_home *outer = &plan->homes[host];
    home->root = outer->root;
    home->offset = outer->offset + (size_t)channel * kiln_dtype_size(home->view.dtype);
    if (home->view.shape.rank == 4)
        memcpy(home->view.strides, outer->view.strides, sizeof home->view.strides);
}

/* What is written into a join or an output is written on every run. */
static void find_constants(kiln_plan *plan)
{
    const kiln_graph *g = &plan->graph;
    for (size_t n = 0; n < g->nodes.count; n++) {
        const kiln_node *node = &g->nodes.items[n];
        const bool looks = looks_into_operand(plan, node);
        bool constant = !plan->options.learning && !kiln_op_of(node->op)->changed_inputs &&
                        (looks || !plan->is_view[n]);
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            constant &= !node->in[i] || plan->homes[node->in[i]].constant;
        for (int i = 0; i < KILN_MAX_OUTPUTS && node->out[i]; i++) {
            const kiln_home *home = &plan->homes[node->out[i]];
            constant &= looks || (home->root == node->out[i] && !home->exposed);
        }
        for (int i = 0; i < KILN_MAX_OUTPUTS && node->out[i]; i++)
            plan->homes[node->out[i]].constant = constant;
    }
}

void kiln_lay_out(kiln_plan *plan)
{
    kiln_graph *g = &plan->graph;
    copy_contested_values(plan);
    if (g->status) return;
    plan->homes = calloc(g->values.count, sizeof *plan->homes);
    plan->is_view = calloc(g->nodes.count + 1, sizeof *plan->is_view);
    if (!plan->homes || !plan->is_view) {
        kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
        return;
    }
    for (kiln_value v = 1; v < (kiln_value)g->values.count; v++) {
        const kiln_value_info *info = &g->values.items[v];
        plan->homes[v] =
            (kiln_home){.root = v,
                        .view = kiln_own_view(plan->device->backend, info),
                        .constant = info->origin == KILN_PARAMETER && !plan->options.learning,
                        .exposed = info->origin == KILN_INPUT};
    }
    for (size_t i = 0; i < g->outputs.count; i++)
        plan->homes[g->outputs.items[i]].exposed = true;

    /* Outer joins come later in the graph, and sources of slices earlier. */
    for (size_t n = g->nodes.count; n-- > 0;) {
        const kiln_node *node = &g->nodes.items[n];
        plan->is_view[n] = holds_its_parts(plan, node);
        int64_t channel = 0;
        for (int i = 0; plan->is_view[n] && i < KILN_MAX_INPUTS && node->in[i]; i++) {
            move_into(plan, node->in[i], node->out[0], channel);
            channel += kiln_dim(g, node->in[i], 1);
        }
        if (!fills_output(plan, node)) continue;
        plan->is_view[n] = true;
        move_into(plan, node->in[0], node->out[0], 0);
    }
    for (size_t n = 0; n < g->nodes.count; n++) {
        const kiln_node *node = &g->nodes.items[n];
        if (!looks_into_operand(plan, node)) continue;
        plan->is_view[n] = true;
        move_into(plan, node->out[0], node->in[0],
                  node->op == KILN_OP_SLICE ? node->attr.slice.start : 0);
    }
    find_constants(plan);
}
