#include "train/optimiser.h"

#include "graph/ops/update.h"

#include <stdlib.h>

static kiln_rule rule_of(const kiln_param *p, bool all_decay)
{
    if (p->role == KILN_PARAM_CONSTANT) return (kiln_rule){KILN_KEEP};
    if (p->role == KILN_PARAM_STATISTIC)
        return (kiln_rule){p->loaded ? KILN_TRACK : KILN_TRACK_FRESH};
    return (kiln_rule){KILN_LEARN, (uint32_t)p->frozen_until, p->rate,
                       all_decay || p->role == KILN_PARAM_WEIGHT ? 1 : 0};
}

static size_t block_floats(const kiln_params *params)
{
    return KILN_PARAM_BLOCK * kiln_dtype_size(params->dtype) / sizeof(float);
}

static size_t block_count(const kiln_params *params)
{
    return params->floats / block_floats(params);
}

static kiln_status send_rules(kiln_optimiser *o, bool all_decay, kiln_error *err)
{
    const size_t blocks = block_count(o->params);
    KILN_TRY(kiln_buffer_create(o->device, KILN_DEVICE_MEMORY, blocks * sizeof(kiln_rule),
                                &o->rules, err));
    kiln_rule *rules = calloc(blocks, sizeof *rules);
    if (!rules) return kiln_out_of_memory(err);
    for (size_t block = 0, i = 0; block < blocks; block++) {
        if (i + 1 < o->params->list.count &&
            o->params->list.items[i + 1].offset <= block * block_floats(o->params))
            i++;
        rules[block] = rule_of(&o->params->list.items[i], all_decay);
    }
    const kiln_status status =
        kiln_device_copy(o->device, o->rules.data, rules, o->rules.bytes, err);
    free(rules);
    return status;
}

enum { OPERANDS = KILN_UPDATE_SQUARES + 1 };

/* The operands that have no address are left out. */
static kiln_status make_plan(const kiln_optimiser *o, kiln_op_id op, void *const *addresses,
                             kiln_plan **out, kiln_error *err)
{
    const int64_t blocks = (int64_t)block_count(o->params);
    kiln_graph g;
    kiln_graph_init(&g);
    kiln_node update = {op};
    const int64_t control_bytes =
        op == KILN_OP_UPDATE ? sizeof(kiln_controls) : sizeof(kiln_descent);
    for (int i = 0; i < OPERANDS; i++) {
        if (!addresses[i]) continue;
        update.in[i] =
            i == KILN_UPDATE_RULES
                ? kiln_graph_input(&g, KILN_U8, KILN_SHAPE(blocks, sizeof(kiln_rule)))
            : i == KILN_UPDATE_CONTROLS
                ? kiln_graph_input(&g, KILN_U8, KILN_SHAPE(control_bytes))
                : kiln_graph_input(&g, o->params->dtype, KILN_SHAPE(blocks, KILN_PARAM_BLOCK));
    }
    kiln_graph_add(&g, &update);
    const kiln_status status = kiln_plan_create(
        &g, nullptr, o->device, &(kiln_plan_options){KILN_F32, true, KILN_TUNE_NEVER}, out, err);
    kiln_graph_release(&g);
    for (int i = 0, bound = 0; !status && i < OPERANDS; i++)
        if (addresses[i]) kiln_plan_bind_input(*out, bound++, addresses[i]);
    return status;
}

static kiln_status make_buffer(const kiln_optimiser *o, kiln_buffer *out, kiln_error *err)
{
    return kiln_buffer_zeroed(o->device, KILN_DEVICE_MEMORY, o->params->floats * sizeof(float), out,
                              err);
}

kiln_status kiln_optimiser_init(kiln_optimiser *o, kiln_params *params, kiln_device *device,
                                kiln_optimiser_kind kind, void *controls, kiln_error *err)
{
    *o = (kiln_optimiser){params, device};
    if (!params->floats)
        return kiln_fail(err, KILN_INVALID, "the model has no parameters to train");
    KILN_TRY(kiln_params_send(o->params, device, &o->weights, err));
    KILN_TRY(make_buffer(o, &o->gradients, err));
    KILN_TRY(make_buffer(o, &o->velocity, err));
    if (kind.averages) KILN_TRY(make_buffer(o, &o->average, err));
    if (kind.adam) KILN_TRY(make_buffer(o, &o->squares, err));
    KILN_TRY(send_rules(o, kind.adam, err));
    void *const addresses[OPERANDS] = {o->gradients.data, o->rules.data,    controls,
                                       o->weights,        o->velocity.data, o->average.data,
                                       o->squares.data};
    return make_plan(o, kind.op, addresses, &o->plan, err);
}

kiln_status kiln_optimiser_expect_passes(kiln_optimiser *o, kiln_controls *controls,
                                         kiln_error *err)
{
    KILN_TRY(make_buffer(o, &o->total, err));
    kiln_plan_bind_input(o->plan, KILN_UPDATE_GRADIENTS, o->total.data);
    void *const addresses[OPERANDS] = {o->gradients.data, o->rules.data, controls, o->weights,
                                       o->total.data};
    return make_plan(o, KILN_OP_UPDATE, addresses, &o->gathering, err);
}

kiln_status kiln_optimiser_expect_ranks(kiln_optimiser *o, kiln_ranks *ranks,
                                        const kiln_notices *notices, kiln_error *err)
{
    return kiln_adder_init(&o->adder, ranks, o->gathering ? &o->total : &o->gradients,
                           o->params->dtype, notices, err);
}

void kiln_optimiser_release(kiln_optimiser *o)
{
    kiln_adder_release(&o->adder);
    kiln_plan_free(o->plan);
    kiln_plan_free(o->gathering);
    kiln_buffer_release(&o->rules);
    kiln_buffer_release(&o->gradients);
    kiln_buffer_release(&o->velocity);
    kiln_buffer_release(&o->average);
    kiln_buffer_release(&o->squares);
    kiln_buffer_release(&o->total);
}

size_t kiln_optimiser_bytes(const kiln_optimiser *o)
{
    return 3 * o->velocity.bytes + o->average.bytes + o->squares.bytes + o->total.bytes;
}

kiln_status kiln_optimiser_gather(kiln_optimiser *o, kiln_error *err)
{
    return o->gathering ? kiln_plan_run(o->gathering, err) : KILN_OK;
}

kiln_status kiln_optimiser_apply(kiln_optimiser *o, kiln_error *err)
{
    KILN_TRY(kiln_adder_run(&o->adder, err));
    kiln_params_changed(o->params, o->device);
    return kiln_plan_run(o->plan, err);
}

kiln_status kiln_optimiser_adopt_average(kiln_optimiser *o, kiln_error *err)
{
    kiln_params_changed(o->params, o->device);
    return kiln_device_copy(o->device, o->weights, o->average.data, o->average.bytes, err);
}
