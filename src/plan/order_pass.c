/* Maps are channels last and other tensors are in C order, so a reshape between the two moves every
 * element. This pass keeps in C order what has no need to be a map. */
#include "plan/passes.h"

#include "graph/ops.h"

static bool is_map(const kiln_graph *g, kiln_value value)
{
    return kiln_shape_of(g, value).rank == 4;
}

/* What a map was reshaped from, or KILN_NONE. */
static kiln_value before_reshape(const kiln_graph *g, kiln_value map)
{
    const kiln_node *source = kiln_producer(g, map);
    return source && source->op == KILN_OP_RESHAPE && is_map(g, map) ? source->in[0] : KILN_NONE;
}

/* Ops whose meaning stays the same with a fifth axis of length 1. */
static bool takes_any_rank(kiln_op_id op)
{
    const uint64_t ops = KILN_OP_BIT(ACTIVATION) | KILN_OP_BIT(ACTIVATION_GRAD) |
                         KILN_OP_BIT(BINARY) | KILN_OP_BIT(FUNCTION) | KILN_OP_BIT(POWER) |
                         KILN_OP_BIT(MATMUL) | KILN_OP_BIT(REDUCE) | KILN_OP_BIT(SOFTMAX) |
                         KILN_OP_BIT(LOG_SOFTMAX) | KILN_OP_BIT(LAYER_NORM) | KILN_OP_BIT(ARGMAX) |
                         KILN_OP_BIT(TRANSPOSE) | KILN_OP_BIT(SLICE) | KILN_OP_BIT(CONCAT);
    return ops >> op & 1;
}

static bool reads_only_c_order(const kiln_graph *g, const kiln_node *node)
{
    for (int i = 0; i < KILN_MAX_INPUTS; i++) {
        const kiln_value source = before_reshape(g, node->in[i]);
        if (node->in[i] && (!source || is_map(g, source))) return false;
    }
    return node->in[0];
}

static kiln_shape with_fifth_axis(kiln_shape map, bool leading)
{
    const int64_t *d = map.dims;
    return leading ? KILN_SHAPE(1, d[0], d[1], d[2], d[3]) : KILN_SHAPE(d[0], d[1], d[2], d[3], 1);
}

/* Leaves in the node's place the reshape of its result to a map. */
static void do_in_c_order(kiln_graph *g, size_t n)
{
    const kiln_node old = g->nodes.items[n];
    kiln_node node = old;
    g->layer = old.layer;
    for (int i = 0; i < KILN_MAX_INPUTS; i++)
        if (old.in[i])
            node.in[i] = kiln_reshape(
                g, before_reshape(g, old.in[i]),
                with_fifth_axis(kiln_shape_of(g, old.in[i]), old.op == KILN_OP_MATMUL));
    if (node.op == KILN_OP_TRANSPOSE) node.attr.order[4] = 4;
    const kiln_value result = kiln_graph_add(g, &node);
    if (!result) return;
    const kiln_value_info info = kiln_info_of(g, old.out[0]);
    g->values.items[result].wide = info.wide;
    g->values.items[result].precise = info.precise;
    g->nodes.items[n] =
        (kiln_node){KILN_OP_RESHAPE, {.result = {info.shape}}, {result}, {old.out[0]}, old.layer};
}

void kiln_keep_c_order(kiln_graph *g)
{
    kiln_graph_tidy(g);
    for (size_t n = 0, count = g->nodes.count; n < count && !g->status; n++) {
        kiln_node *node = &g->nodes.items[n];
        if (node->op == KILN_OP_RESHAPE && before_reshape(g, node->in[0]))
            node->in[0] = before_reshape(g, node->in[0]);
        else if (takes_any_rank(node->op) && !node->out[1] && reads_only_c_order(g, node))
            do_in_c_order(g, n);
    }
    kiln_graph_tidy(g);
}
