#include "train/optimiser.h"

#include "graph/ops/update.h"

#include <stdlib.h>

static kiln_rule rule_of(const kiln_param *p)
{
    if (p->role == KILN_PARAM_CONSTANT) return (kiln_rule){KILN_KEEP};
    if (p->role == KILN_PARAM_STATISTIC)
        return (kiln_rule){p->loaded ? KILN_TRACK : KILN_TRACK_FRESH};
    return (kiln_rule){KILN_LEARN, (uint32_t)p->frozen_until, p->rate,
                       p->role == KILN_PARAM_WEIGHT ? 1 : 0};
}

static size_t block_floats(const kiln_params *params)
{
    return KILN_PARAM_BLOCK * kiln_dtype_size(params->dtype) / sizeof(float);
}

static kiln_status send_rules(kiln_optimiser *o, size_t blocks, kiln_error *err)
{
    KILN_TRY(kiln_buffer_create(o->device, KILN_DEVICE_MEMORY, blocks * sizeof(kiln_rule),
                                &o->rules, err));
    kiln_rule *rules = calloc(blocks, sizeof *rules);
    if (!rules) return kiln_out_of_memory(err);
    for (size_t block = 0, i = 0; block < blocks; block++) {
        if (i + 1 < o->params->list.count &&
            o->params->list.items[i + 1].offset <= block * block_floats(o->params))
            i++;
        rules[block] = rule_of(&o->params->list.items[i]);
    }
    const kiln_status status =
        kiln_device_copy(o->device, o->rules.data, rules, o->rules.bytes, err);
    free(rules);
    return status;
}

static kiln_status make_plan(kiln_optimiser *o, kiln_op_id op, int64_t blocks, void *controls,
                             kiln_error *err)
{
    void *const addresses[] = {o->gradients.data, o->rules.data,    controls,
                               o->weights,        o->velocity.data, o->average.data};
    const int count = KILN_LENGTH(addresses) - !o->average.data;
    kiln_graph g;
    kiln_graph_init(&g);
    kiln_node update = {op};
    const int64_t control_bytes =
        op == KILN_OP_UPDATE ? sizeof(kiln_controls) : sizeof(kiln_descent);
    for (int i = 0; i < count; i++)
        update.in[i] =
            i == KILN_UPDATE_RULES
                ? kiln_graph_input(&g, KILN_U8, KILN_SHAPE(blocks, sizeof(kiln_rule)))
            : i == KILN_UPDATE_CONTROLS
                ? kiln_graph_input(&g, KILN_U8, KILN_SHAPE(control_bytes))
                : kiln_graph_input(&g, o->params->dtype, KILN_SHAPE(blocks, KILN_PARAM_BLOCK));
    kiln_graph_add(&g, &update);
    const kiln_status status = kiln_plan_create(
        &g, NULL, o->device, &(kiln_plan_options){KILN_F32, true, KILN_TUNE_NEVER}, &o->plan, err);
    kiln_graph_release(&g);
    for (int i = 0; !status && i < count; i++)
        kiln_plan_bind_input(o->plan, i, addresses[i]);
    return status;
}

kiln_status kiln_optimiser_init(kiln_optimiser *o, kiln_params *params, kiln_device *device,
                                kiln_op_id op, bool averages, void *controls, kiln_error *err)
{
    *o = (kiln_optimiser){params, device};
    const size_t bytes = o->params->floats * sizeof(float),
                 blocks = o->params->floats / block_floats(params);
    if (!blocks) return kiln_fail(err, KILN_INVALID, "the model has no parameters to train");
    KILN_TRY(kiln_params_send(o->params, device, &o->weights, err));
    KILN_TRY(kiln_buffer_zeroed(device, KILN_DEVICE_MEMORY, bytes, &o->gradients, err));
    KILN_TRY(kiln_buffer_zeroed(device, KILN_DEVICE_MEMORY, bytes, &o->velocity, err));
    if (averages) KILN_TRY(kiln_buffer_zeroed(device, KILN_DEVICE_MEMORY, bytes, &o->average, err));
    KILN_TRY(send_rules(o, blocks, err));
    return make_plan(o, op, (int64_t)blocks, controls, err);
}

void kiln_optimiser_release(kiln_optimiser *o)
{
    kiln_plan_free(o->plan);
    kiln_buffer_release(&o->gradients);
    kiln_buffer_release(&o->velocity);
    kiln_buffer_release(&o->average);
    kiln_buffer_release(&o->rules);
}

kiln_status kiln_optimiser_apply(kiln_optimiser *o, kiln_error *err)
{
    kiln_params_changed(o->params, o->device);
    return kiln_plan_run(o->plan, err);
}

kiln_status kiln_optimiser_adopt_average(kiln_optimiser *o, kiln_error *err)
{
    kiln_params_changed(o->params, o->device);
    return kiln_device_copy(o->device, o->weights, o->average.data, o->average.bytes, err);
}
