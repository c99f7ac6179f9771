/* Tapes, their inputs, and gradients. */
#include "graph/tape.h"

#include "graph/autodiff.h"
#include "graph/definition.h"
#include "math/controls.h"

#include <stdlib.h>

kiln_status kiln_tape_create(kiln_tape **out, kiln_error *err)
{
    *out = nullptr;
    kiln_tape *tape = calloc(1, sizeof *tape);
    if (!tape) return kiln_out_of_memory(err);
    kiln_graph_init(&tape->graph);
    tape->controls = kiln_keep_wide(
        &tape->graph, kiln_graph_input(&tape->graph, KILN_U8, KILN_SHAPE(sizeof(kiln_controls))));
    const kiln_status status = kiln_tape_check(tape, err);
    if (status)
        kiln_tape_free(tape);
    else
        *out = tape;
    return status;
}

void kiln_tape_free(kiln_tape *tape)
{
    if (!tape) return;
    kiln_graph_release(&tape->graph);
    free(tape->inputs.items);
    free(tape->gradients.items);
    free(tape);
}

kiln_status kiln_tape_check(const kiln_tape *tape, kiln_error *err)
{
    return kiln_graph_check(&tape->graph, err);
}

kiln_value kiln_value_beside(kiln_var x, kiln_var operand)
{
    kiln_graph *g = KILN_GRAPH_OF(x);
    return kiln_require(g, !operand.tape || operand.tape == x.tape, "an operand is of another tape")
               ? operand.id
               : KILN_NONE;
}

kiln_shape kiln_outer_shape(kiln_shape shape)
{
    return shape.rank == 4 ? KILN_SHAPE(kiln_shape_count(&shape)) : shape;
}

bool kiln_require_tensor_type(kiln_graph *g, kiln_dtype dtype, const kiln_shape *shape)
{
    if (!g->status) g->status = kiln_check_tensor_type(dtype, shape, &g->error);
    return !g->status;
}

kiln_var kiln_tape_input(kiln_tape *tape, kiln_dtype dtype, kiln_shape shape)
{
    kiln_graph *g = &tape->graph;
    if (!kiln_require_tensor_type(g, dtype, &shape)) return (kiln_var){tape};
    const kiln_value x =
        kiln_reshape(g, kiln_graph_input(g, dtype, kiln_outer_shape(shape)), shape);
    if (!KILN_PUSH(tape->inputs, x)) kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    return (kiln_var){tape, x};
}

kiln_shape kiln_var_shape(kiln_var x)
{
    return kiln_shape_of(KILN_GRAPH_OF(x), x.id);
}

kiln_dtype kiln_var_dtype(kiln_var x)
{
    return kiln_info_of(KILN_GRAPH_OF(x), x.id).dtype;
}

/* The ops that gradients are made of have none themselves, and would pass for constants. */
static void refuse_second_order(kiln_tape *tape, kiln_value y)
{
    kiln_graph *g = &tape->graph;
    bool *derived = calloc(g->values.count, sizeof *derived);
    if (!derived) {
        kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
        return;
    }
    for (size_t i = 0; i < tape->gradients.count; i++)
        derived[tape->gradients.items[i]] = true;
    for (size_t n = 0; n < g->nodes.count; n++)
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            derived[g->nodes.items[n].out[0]] |= derived[g->nodes.items[n].in[i]];
    if (derived[y])
        kiln_graph_fail(g, KILN_UNSUPPORTED, "a gradient cannot be differentiated again");
    free(derived);
}

static kiln_value require_real(kiln_graph *g, kiln_value x)
{
    kiln_require(g, x && !kiln_is_whole(kiln_info_of(g, x).dtype),
                 "gradients need variables of a real type");
    return x;
}

static kiln_value fill_like(kiln_graph *g, kiln_value like, double value)
{
    const kiln_value_info info = kiln_info_of(g, like);
    return kiln_fill(g, info.dtype, info.shape, value);
}

void kiln_var_gradients(kiln_var y, const kiln_var *of, int count, kiln_var *gradients)
{
    kiln_graph *g = KILN_GRAPH_OF(y);
    kiln_gradient *wanted = calloc(KILN_MAX(count, 1), sizeof *wanted);
    if (!wanted) kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    for (int i = 0; i < count; i++) {
        if (wanted) wanted[i].value = require_real(g, kiln_value_beside(y, of[i]));
        gradients[i] = (kiln_var){y.tape};
    }
    if (!wanted || !y.tape || g->status) goto done;
    refuse_second_order(y.tape, require_real(g, y.id));
    const kiln_gradient seed = {y.id, fill_like(g, y.id, 1)};
    kiln_differentiate(g, &seed, 1, wanted, count);
    for (int i = 0; i < count && !g->status; i++) {
        gradients[i].id =
            wanted[i].gradient ? wanted[i].gradient : fill_like(g, wanted[i].value, 0);
        if (!KILN_PUSH(y.tape->gradients, gradients[i].id))
            kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    }
done:
    free(wanted);
}
