#include "support/graphs.h"

#include "graph/definition.h"

#include <stdlib.h>

static kiln_view zeroed_view(const kiln_graph *g, kiln_value value)
{
    const kiln_value_info info = kiln_info_of(g, value);
    kiln_view view = kiln_view_native(nullptr, info.dtype, &info.shape, 0);
    view.data = calloc(1, kiln_view_bytes(&view) + 1);
    assert_that(view.data, "out of memory");
    return view;
}

static test_values zeroed_values(const kiln_graph *g, const kiln_value *values, size_t count)
{
    test_values out = {};
    assert_true(count <= KILN_LENGTH(out.at));
    for (; (size_t)out.count < count; out.count++)
        out.at[out.count] = zeroed_view(g, values[out.count]);
    return out;
}

void test_values_release(test_values *values)
{
    while (values->count > 0)
        free(values->at[--values->count].data);
}

test_values test_inputs_for(const kiln_graph *g, kiln_random *dice)
{
    const test_values inputs = zeroed_values(g, g->inputs.items, g->inputs.count);
    for (const kiln_view *in = inputs.at; in < inputs.at + inputs.count; in++)
        for (int64_t i = 0; in->dtype <= KILN_F64 && i < kiln_count(in); i++)
            kiln_store(in, i, kiln_random_uniform(dice, -1, 1));
    return inputs;
}

kiln_plan *test_plan(const kiln_graph *g, kiln_params *params, kiln_device *device,
                     kiln_plan_options options)
{
    kiln_error err;
    kiln_plan *plan;
    assert_ok(kiln_plan_create(g, params, device, &options, &plan, &err));
    return plan;
}

test_values test_run_plan(kiln_plan *plan, const kiln_graph *g, kiln_device *device,
                          const test_values *inputs)
{
    kiln_error err;
    assert_ok(kiln_plan_allocate(plan, nullptr, &err));
    for (int i = 0; i < inputs->count; i++) {
        const kiln_view input = kiln_plan_input(plan, i);
        if (kiln_present(&inputs->at[i]))
            assert_ok(kiln_device_write(device, &input, &inputs->at[i], &err));
    }
    assert_ok(kiln_plan_run(plan, &err));
    const test_values outputs = zeroed_values(g, g->outputs.items, g->outputs.count);
    for (int i = 0; i < outputs.count; i++) {
        const kiln_view output = kiln_plan_output(plan, i);
        assert_ok(kiln_device_read(device, &outputs.at[i], &output, &err));
    }
    return outputs;
}

test_values test_interpret(const kiln_graph *g, const kiln_params *params,
                           const test_values *inputs)
{
    kiln_view *views = calloc(g->values.count, sizeof *views);
    assert_that(views, "out of memory");
    for (kiln_value v = 1; v < (kiln_value)g->values.count; v++) {
        const kiln_value_info info = kiln_info_of(g, v);
        views[v] = info.origin == KILN_COMPUTED ? zeroed_view(g, v)
                   : info.origin == KILN_INPUT ? inputs->at[info.index]
                                               : kiln_params_view(params, params->host, info.index);
    }
    for (const kiln_node *node = g->nodes.items; node < g->nodes.items + g->nodes.count; node++) {
        kiln_call call = kiln_graph_call(g, node);
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            call.in[i] = views[node->in[i]];
        for (int i = 0; i < KILN_MAX_OUTPUTS; i++)
            call.out[i] = views[node->out[i]];
        kiln_reference(&call, 0, call.items);
    }
    const test_values outputs = zeroed_values(g, g->outputs.items, g->outputs.count);
    for (int i = 0; i < outputs.count; i++)
        kiln_view_copy(&outputs.at[i], &views[g->outputs.items[i]]);
    for (size_t v = 1; v < g->values.count; v++)
        if (g->values.items[v].origin == KILN_COMPUTED) free(views[v].data);
    free(views);
    return outputs;
}
