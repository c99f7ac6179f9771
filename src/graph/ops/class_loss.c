/* The loss of a Darknet classifier. */
#include "graph/definition.h"

kiln_head_loss kiln_class_loss_of(kiln_graph *g, kiln_value outputs, kiln_truth truth,
                                  const kiln_class_loss *loss)
{
    kiln_node node = {
        KILN_OP_CLASS_LOSS, {.class_loss = *loss}, {outputs, truth.labels, truth.counts}};
    kiln_graph_add(g, &node);
    const kiln_value by_class = kiln_keep_wide(g, kiln_reduce(g, KILN_SUM, node.out[1], 0xd));
    const kiln_value sum = kiln_keep_wide(g, kiln_reduce(g, KILN_SUM, by_class, 0x2));
    return (kiln_head_loss){node.out[0], sum};
}

static void loss_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_view *outputs = &call->in[0];
    if (kiln_require_map(g, outputs) &&
        kiln_require(g, kiln_pixels(outputs) == outputs->shape.dims[0],
                     "expected one output for each class, not %s", KILN_SHAPE_TEXT(*outputs)))
        call->out[1] = kiln_result(KILN_F32, outputs->shape);
}

const kiln_op kiln_op_class_loss = {.required = 3, .wide_results = 2, .shape = loss_shape};
