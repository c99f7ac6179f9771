#include "graph/autodiff.h"

#include "graph/definition.h"

#include <stdlib.h>

static void accumulate(kiln_graph *g, kiln_value *sum, kiln_value part)
{
    if (!part) return;
    if (!*sum) {
        *sum = part;
        return;
    }
    /* A slice's gradient is mostly zeros: add it only where it is not. */
    for (int turn = 0; turn < 2; turn++) {
        const kiln_value whole = turn ? part : *sum;
        const kiln_node *spread = kiln_producer(g, turn ? *sum : part);
        if (!spread || spread->op != KILN_OP_SPREAD || spread->attr.slice.step != 1) continue;
        const kiln_slice_attr at = spread->attr.slice;
        const kiln_value piece = spread->in[0];
        const int64_t length = kiln_dim(g, piece, at.axis), end = at.start + length;
        kiln_value parts[3];
        int count = 0;
        if (at.start) parts[count++] = kiln_slice(g, whole, at.axis, 0, at.start);
        parts[count++] =
            kiln_binary(g, KILN_ADD, piece, kiln_slice(g, whole, at.axis, at.start, length));
        if (end < at.length) parts[count++] = kiln_slice(g, whole, at.axis, end, at.length - end);
        *sum = kiln_concat(g, parts, count, at.axis);
        return;
    }
    *sum = kiln_binary(g, KILN_ADD, part, *sum);
}

void kiln_differentiate(kiln_graph *g, const kiln_gradient *seeds, int seed_count,
                        kiln_gradient *wanted, int wanted_count)
{
    const int nodes = (int)g->nodes.count, layer = g->layer;
    bool *varies = calloc(g->values.count + 1, sizeof *varies);
    kiln_value *gradients = calloc(g->values.count + 1, sizeof *gradients);
    if (!varies || !gradients) kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    if (!varies || !gradients || g->status) goto done;

    for (int i = 0; i < wanted_count; i++)
        varies[wanted[i].value] = wanted[i].value != KILN_NONE;
    for (int n = 0; n < nodes; n++) {
        const kiln_node *node = &g->nodes.items[n];
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            if (varies[node->in[i]] && kiln_op_of(node->op)->gradient) varies[node->out[0]] = true;
    }
    for (int i = 0; i < seed_count; i++)
        accumulate(g, &gradients[seeds[i].value], seeds[i].gradient);

    for (int n = nodes - 1; n >= 0 && !g->status; n--) {
        kiln_backward b = {g->nodes.items[n]};
        const kiln_op *op = kiln_op_of(b.node.op);
        b.dy = gradients[b.node.out[0]];
        if (!b.dy || !varies[b.node.out[0]] || !op->gradient) continue;
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            b.wanted[i] = varies[b.node.in[i]];
        g->layer = b.node.layer;
        op->gradient(g, &b);
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            if (b.wanted[i]) accumulate(g, &gradients[b.node.in[i]], b.dx[i]);
    }
    for (int i = 0; i < wanted_count; i++)
        wanted[i].gradient = gradients[wanted[i].value];
done:
    g->layer = layer;
    free(varies);
    free(gradients);
}
