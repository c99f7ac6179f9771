/* Makes a plan and gives it memory. */
#include "plan/internal.h"
#include "plan/passes.h"

#include <stdlib.h>

/* Until there is memory, an address is the offset from an aligned start. */
static kiln_view view_of(const kiln_plan *plan, kiln_value value)
{
    const kiln_home *home = &plan->homes[value];
    kiln_view view = home->view;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    view.data = (void *)((uintptr_t)plan->homes[home->root].data + home->offset);
    return view;
}

void kiln_address_operands(const kiln_plan *plan, kiln_step *step)
{
    for (int i = 0; i < KILN_MAX_INPUTS; i++)
        step->launch.call.in[i] = view_of(plan, step->node->in[i]);
    for (int i = 0; i < KILN_MAX_OUTPUTS; i++)
        step->launch.call.out[i] = view_of(plan, step->node->out[i]);
}

static kiln_packing packing_of(const kiln_plan *plan, const kiln_node *node)
{
    kiln_packing packing = KILN_PACK_ON_CHANGE;
    for (int i = KILN_CONV_FILTERS; i <= KILN_CONV_SCALE; i++) {
        if (!node->in[i] || plan->homes[node->in[i]].constant) continue;
        if (kiln_producer(&plan->graph, node->in[i]) || !plan->options.learning)
            return KILN_PACK_JUST_BEFORE;
        packing = KILN_PACK_FIRST;
    }
    return packing;
}

static kiln_status make_steps(kiln_plan *plan, kiln_error *err)
{
    const kiln_graph *g = &plan->graph;
    for (size_t n = 0; n < g->nodes.count; n++) {
        const kiln_node *node = &g->nodes.items[n];
        if (plan->is_view[n]) continue;
        kiln_step step = {node,
                          {kiln_graph_call(g, node)},
                          plan->homes[node->out[0]].constant,
                          packing_of(plan, node)};
        step.launch.packed_early = !step.constant && step.packing != KILN_PACK_JUST_BEFORE;
        kiln_address_operands(plan, &step);
        if (!KILN_PUSH(plan->steps, step)) return kiln_out_of_memory(err);
    }
    return KILN_OK;
}

static kiln_status compile(kiln_plan *plan, kiln_error *err)
{
    kiln_graph *g = &plan->graph;
    kiln_fuse_norms(g);
    kiln_fuse_convolutions(g);
    kiln_drop_unread_results(g);
    kiln_keep_c_order(g);
    kiln_chain_pools(g);
    kiln_narrow(g, plan->options.dtype);
    kiln_fuse_moments(g, plan->device);
    kiln_lay_out(plan);
    KILN_TRY(kiln_graph_check(g, err));
    KILN_TRY(make_steps(plan, err));
    KILN_TRY(kiln_choose_kernels(plan, err));
    KILN_TRY(kiln_assign_lanes(plan, err));
    KILN_TRY(kiln_form_chains(plan, err));
    return kiln_place_memory(plan, err);
}

kiln_status kiln_plan_create(const kiln_graph *graph, kiln_params *params, kiln_device *device,
                             const kiln_plan_options *options, kiln_plan **out, kiln_error *err)
{
    *out = nullptr;
    KILN_TRY(kiln_graph_check(graph, err));
    kiln_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return kiln_out_of_memory(err);
    *plan = (kiln_plan){kiln_device_hold(device), params, *options};
    kiln_graph_clone(graph, &plan->graph);
    const kiln_status status = compile(plan, err);
    if (status) {
        kiln_plan_free(plan);
        return status;
    }
    *out = plan;
    return KILN_OK;
}

void kiln_plan_free(kiln_plan *plan)
{
    if (!plan) return;
    kiln_device *device = plan->device;
    kiln_device_finish(device, nullptr);
    if (plan->recording) device->backend->free_recording(device->context, plan->recording);
    for (size_t s = 0; s < plan->steps.count; s++)
        kiln_event_release(&plan->steps.items[s].done);
    for (int lane = 0; lane < KILN_MAX_LANES; lane++)
        kiln_event_release(&plan->joins[lane]);
    kiln_event_release(&plan->fork);
    kiln_buffer_release(&plan->own_arena);
    kiln_buffer_release(&plan->lasting);
    kiln_buffer_release(&plan->exposed);
    kiln_buffer_release(&plan->flag);
    kiln_graph_release(&plan->graph);
    free(plan->steps.items);
    free(plan->homes);
    free(plan->is_view);
    free(plan);
    kiln_device_free(device);
}

/* Gives inputs and outputs that are not bound their place in `memory`, and returns its size. */
static size_t house_exposed(const kiln_plan *plan, char *memory)
{
    size_t used = 0;
    for (size_t v = 1; v < plan->graph.values.count; v++) {
        kiln_home *home = &plan->homes[v];
        if (!home->exposed || home->data) continue;
        if (memory) home->data = memory + used;
        used += KILN_ROUND_UP(kiln_view_bytes(&home->view), KILN_ALIGNMENT);
    }
    return used;
}

size_t kiln_plan_arena_bytes(const kiln_plan *plan)
{
    return plan->arena_bytes;
}

size_t kiln_plan_bytes(const kiln_plan *plan)
{
    return plan->arena_bytes + plan->lasting_bytes + plan->exposed.bytes +
           house_exposed(plan, nullptr);
}

kiln_status kiln_plan_allocate(kiln_plan *plan, void *arena, kiln_error *err)
{
    if (plan->arena) return KILN_OK;
    kiln_device *device = plan->device;
    if (!plan->flag.data)
        KILN_TRY(
            kiln_buffer_zeroed(device, KILN_PINNED_MEMORY, sizeof(uint32_t), &plan->flag, err));
    if (!plan->lasting.data)
        KILN_TRY(kiln_buffer_zeroed(device, KILN_DEVICE_MEMORY, plan->lasting_bytes, &plan->lasting,
                                    err));
    if (!plan->exposed.data)
        KILN_TRY(kiln_buffer_zeroed(device, KILN_DEVICE_MEMORY, house_exposed(plan, nullptr),
                                    &plan->exposed, err));
    house_exposed(plan, plan->exposed.data);
    if (!arena)
        KILN_TRY(kiln_buffer_create(device, KILN_DEVICE_MEMORY, plan->arena_bytes, &plan->own_arena,
                                    err));
    plan->arena = arena ? arena : plan->own_arena.data;
    return KILN_OK;
}

kiln_view kiln_plan_input(const kiln_plan *plan, int index)
{
    return view_of(plan, plan->graph.inputs.items[index]);
}

kiln_view kiln_plan_output(const kiln_plan *plan, int index)
{
    return view_of(plan, plan->graph.outputs.items[index]);
}

static void bind(kiln_plan *plan, kiln_value value, void *data)
{
    plan->addressed &= plan->homes[value].data == data;
    plan->homes[value].data = data;
}

void kiln_plan_bind_input(kiln_plan *plan, int index, void *data)
{
    bind(plan, plan->graph.inputs.items[index], data);
}

void kiln_plan_bind_output(kiln_plan *plan, int index, void *data)
{
    bind(plan, plan->graph.outputs.items[index], data);
}

void kiln_plan_bind_ragged(kiln_plan *plan, int index, const kiln_ragged *ragged)
{
    kiln_plan_bind_input(plan, index, kiln_ragged_bytes(ragged));
    kiln_plan_bind_input(plan, index + 1, kiln_ragged_offsets(ragged));
}
