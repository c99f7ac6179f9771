/* A tape's plan, and the binding of tensors to it. */
#include "graph/definition.h"
#include "graph/tape.h"
#include "math/controls.h"
#include "plan/plan.h"
#include "runtime/tensor.h"

#include <stdlib.h>

/* An input or an output. */
typedef struct port {
    kiln_dtype dtype;
    kiln_shape shape;
    kiln_tensor *stand_in; /* made when a tensor first cannot be used in place */
    bool staged;           /* in this run */
} port;

struct kiln_program {
    kiln_device *device; /* the plan keeps it alive */
    kiln_plan *plan;
    port *ports; /* the inputs, then the outputs */
    int inputs, outputs;
    bool draws;
    kiln_controls controls;
};

static port port_of(const kiln_graph *g, kiln_value value)
{
    const kiln_value_info info = kiln_info_of(g, value);
    return (port){info.dtype, info.shape};
}

static kiln_status compile(kiln_program *program, const kiln_tape *tape, const kiln_var *outputs,
                           kiln_tuning tuning, kiln_error *err)
{
    kiln_graph g;
    kiln_graph_clone(&tape->graph, &g);
    for (int i = 0; i < program->inputs && !g.status; i++)
        program->ports[i] = port_of(&g, tape->inputs.items[i]);
    for (int i = 0; i < program->outputs && !g.status; i++) {
        const kiln_value y = outputs[i].id;
        if (!kiln_require(&g, outputs[i].tape == tape && y, "output %d is not on this tape", i))
            break;
        program->ports[program->inputs + i] = port_of(&g, y);
        kiln_graph_output(&g, kiln_reshape(&g, y, kiln_outer_shape(kiln_shape_of(&g, y))));
    }
    const kiln_plan_options options = {KILN_F32, .tuning = tuning};
    const kiln_status status =
        kiln_plan_create(&g, nullptr, program->device, &options, &program->plan, err);
    kiln_graph_release(&g);
    KILN_TRY(status);

    /* Any address keeps the plan from taking memory for what every run binds. */
    for (int i = 0; i < program->inputs; i++)
        kiln_plan_bind_input(program->plan, 1 + i, program);
    for (int i = 0; i < program->outputs; i++)
        kiln_plan_bind_output(program->plan, i, program);
    return kiln_plan_allocate(program->plan, nullptr, err);
}

kiln_status kiln_program_create(const kiln_tape *tape, const kiln_var *outputs, int count,
                                kiln_device *device, const kiln_program_options *options,
                                kiln_program **out, kiln_error *err)
{
    *out = nullptr;
    KILN_TRY(kiln_tape_check(tape, err));
    if (count < 1) return kiln_fail(err, KILN_INVALID, "a program needs an output");
    const kiln_program_options chosen = options ? *options : (kiln_program_options){};
    kiln_program *program = calloc(1, sizeof *program);
    if (!program) return kiln_out_of_memory(err);
    *program = (kiln_program){device,
                              .ports = calloc(tape->inputs.count + count, sizeof(port)),
                              .inputs = (int)tape->inputs.count,
                              .outputs = count,
                              .draws = tape->dropouts > 0,
                              .controls = {chosen.seed}};
    const kiln_status status = program->ports ? compile(program, tape, outputs, chosen.tuning, err)
                                              : kiln_out_of_memory(err);
    if (status)
        kiln_program_free(program);
    else
        *out = program;
    return status;
}

void kiln_program_free(kiln_program *program)
{
    if (!program) return;
    kiln_plan_free(program->plan);
    for (int i = 0; program->ports && i < program->inputs + program->outputs; i++)
        kiln_tensor_free(program->ports[i].stand_in);
    free(program->ports);
    free(program);
}

/* Decides whether the plan can use the tensor in place, and gives the address to bind. */
static kiln_status connect(kiln_program *program, port *p, const kiln_tensor *tensor,
                           bool contested, void **address, kiln_error *err)
{
    if (!tensor || !kiln_shape_equal(&tensor->view.shape, &p->shape)) {
        const int index = (int)(p - program->ports), is_input = index < program->inputs;
        return kiln_fail(err, KILN_INVALID, "%s %d must be %s, not %s",
                         is_input ? "input" : "output", is_input ? index : index - program->inputs,
                         KILN_SHAPE_TEXT(*p), tensor ? KILN_SHAPE_TEXT(tensor->view) : "NULL");
    }
    p->staged = contested || tensor->storage->device != program->device ||
                tensor->view.dtype != p->dtype || !kiln_tensor_is_plain(tensor);
    if (p->staged && !p->stand_in)
        KILN_TRY(kiln_tensor_reserve(program->device, p->dtype, p->shape, &p->stand_in, err));
    *address = (p->staged ? p->stand_in : tensor)->view.data;
    return KILN_OK;
}

static bool overlaps_any(const kiln_tensor *tensor, kiln_tensor *const *others, int count)
{
    for (int i = 0; i < count; i++)
        if (kiln_tensors_overlap(tensor, others[i])) return true;
    return false;
}

kiln_status kiln_program_run(kiln_program *program, kiln_tensor *const *inputs, int input_count,
                             kiln_tensor **outputs, int output_count, kiln_error *err)
{
    if (input_count != program->inputs || output_count != program->outputs)
        return kiln_fail(err, KILN_INVALID,
                         "the program has %d inputs and %d outputs, not %d and %d", program->inputs,
                         program->outputs, input_count, output_count);
    port *in = program->ports, *out = in + input_count;
    void *address;
    for (int i = 0; i < input_count; i++) {
        KILN_TRY(connect(program, &in[i], inputs[i], false, &address, err));
        if (in[i].staged) KILN_TRY(kiln_tensor_copy_async(in[i].stand_in, inputs[i], err));
        kiln_plan_bind_input(program->plan, 1 + i, address);
    }
    for (int i = 0; i < output_count; i++) {
        if (!outputs[i])
            KILN_TRY(
                kiln_tensor_reserve(program->device, out[i].dtype, out[i].shape, &outputs[i], err));
        const bool contested =
            overlaps_any(outputs[i], inputs, input_count) || overlaps_any(outputs[i], outputs, i);
        KILN_TRY(connect(program, &out[i], outputs[i], contested, &address, err));
        kiln_plan_bind_output(program->plan, i, address);
    }
    program->controls.step++;
    if (program->draws)
        KILN_TRY(kiln_device_copy(program->device, kiln_plan_input(program->plan, 0).data,
                                  &program->controls, sizeof program->controls, err));
    KILN_TRY(kiln_plan_run(program->plan, err));
    for (int i = 0; i < output_count; i++)
        if (out[i].staged) KILN_TRY(kiln_tensor_copy_async(outputs[i], out[i].stand_in, err));
    return KILN_OK;
}
