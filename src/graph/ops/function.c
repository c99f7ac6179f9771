/* The functions that need the maths library. */
#include "graph/definition.h"

kiln_value kiln_evaluate_function(kiln_graph *g, kiln_function_kind kind, kiln_value x)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_FUNCTION, {.function = kind}, {x}});
}

kiln_value kiln_power(kiln_graph *g, kiln_value base, kiln_value exponent)
{
    return kiln_add_pair(g,
                         (kiln_node){KILN_OP_POWER, {.power = KILN_POWER_VALUE}, {base, exponent}});
}

static void function_gradient(kiln_graph *g, kiln_backward *b)
{
    if (!kiln_require(g, !b->node.in[1], "a function's gradient cannot be differentiated")) return;
    b->dx[0] =
        kiln_graph_add(g, &(kiln_node){KILN_OP_FUNCTION, b->node.attr, {b->node.in[0], b->dy}});
}

static void power_shape(kiln_graph *g, kiln_call *call)
{
    kiln_broadcast_axes(g, call, call->in[0].shape.rank);
}

static void power_gradient(kiln_graph *g, kiln_backward *b)
{
    if (!kiln_require(g, b->node.attr.power == KILN_POWER_VALUE,
                      "a power's gradient cannot be differentiated"))
        return;
    for (int i = 0; i < 2; i++) {
        if (!b->wanted[i]) continue;
        kiln_node slope = b->node;
        slope.attr.power = i ? KILN_POWER_BY_EXPONENT : KILN_POWER_BY_BASE;
        const kiln_value partial = kiln_binary(g, KILN_MULTIPLY, b->dy, kiln_graph_add(g, &slope));
        b->dx[i] = kiln_unbroadcast(g, partial, kiln_shape_of(g, b->node.in[i]));
    }
}

const kiln_op kiln_op_function = {.required = 1, .gradient = function_gradient};
const kiln_op kiln_op_power = {.required = 2, .shape = power_shape, .gradient = power_gradient};
