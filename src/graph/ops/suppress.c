/* Non-maximum suppression of decoded heads. */
#include "graph/ops/suppress.h"

#include "graph/definition.h"

kiln_survivors kiln_suppress_heads(kiln_graph *g, kiln_value sieves, const kiln_decoded *heads,
                                   int count, int capacity)
{
    kiln_node node = {KILN_OP_SUPPRESS, {.capacity = capacity}, {sieves}};
    for (int h = 0; h < count; h++) {
        kiln_value *slot = &node.in[1 + 2 * KILN_MIN(h, KILN_SUPPRESSED_HEADS - 1)];
        const kiln_value parts[] = {heads[h].objectness, heads[h].rows};
        for (int i = 0; i < 2; i++)
            slot[i] = kiln_keep_wide(
                g, slot[i] ? kiln_concat(g, (kiln_value[]){slot[i], parts[i]}, 2, 1) : parts[i]);
    }
    kiln_graph_add(g, &node);
    return (kiln_survivors){node.out[0], node.out[1]};
}

static void shape(kiln_graph *g, kiln_call *call)
{
    const int64_t batch = call->in[1].shape.dims[0];
    if ((int64_t)kiln_all_boxes(call) * kiln_classes_in(call) > KILN_MAX_ELEMENTS)
        kiln_graph_fail(g, KILN_UNSUPPORTED,
                        "%d boxes of %d classes are past the limit of %lld scores",
                        kiln_all_boxes(call), kiln_classes_in(call), (long long)KILN_MAX_ELEMENTS);
    call->out[0] = kiln_result(
        KILN_F32, KILN_SHAPE(batch, call->attr.capacity, sizeof(kiln_survivor) / sizeof(float)));
    call->out[1] = kiln_result(KILN_I32, KILN_SHAPE(batch));
}

static int64_t images(const kiln_call *call)
{
    return kiln_count(&call->out[1]);
}

const kiln_op kiln_op_suppress = {
    .required = 3, .wide_results = 3, .shape = shape, .items = images};
