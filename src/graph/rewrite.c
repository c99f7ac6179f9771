/* Changes to a graph that is already built. */
#include "graph/definition.h"

#include <stdlib.h>

int *kiln_count_readers(const kiln_graph *g)
{
    int *readers = calloc(g->values.count, sizeof *readers);
    if (!readers) return nullptr;
    for (size_t n = 0; n < g->nodes.count; n++)
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            readers[g->nodes.items[n].in[i]]++;
    for (size_t i = 0; i < g->outputs.count; i++)
        readers[g->outputs.items[i]]++;
    return readers;
}

void kiln_graph_replace(kiln_graph *g, kiln_value from, kiln_value to)
{
    for (size_t n = 0; n < g->nodes.count; n++)
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            if (g->nodes.items[n].in[i] == from) g->nodes.items[n].in[i] = to;
    for (size_t i = 0; i < g->outputs.count; i++)
        if (g->outputs.items[i] == from) g->outputs.items[i] = to;
}

typedef struct walk {
    const kiln_graph *g;
    bool *seen;
    int *stack, *order;
    int count;
} walk;

/* Appends the node to `order`, after every node that it needs and that is not there yet. */
static void visit(walk *w, int root)
{
    if (w->seen[root]) return;
    int depth = 0;
    w->stack[depth++] = root;
    w->seen[root] = true;
    while (depth) {
        const kiln_node *node = &w->g->nodes.items[w->stack[depth - 1]];
        int next = -1;
        for (int i = 0; i < KILN_MAX_INPUTS && next < 0; i++) {
            const kiln_value_info in = kiln_info_of(w->g, node->in[i]);
            if (in.origin == KILN_COMPUTED && !w->seen[in.index]) next = in.index;
        }
        if (next < 0) {
            w->order[w->count++] = w->stack[--depth];
        } else {
            w->seen[next] = true;
            w->stack[depth++] = next;
        }
    }
}

void kiln_graph_tidy(kiln_graph *g)
{
    if (g->status) return;
    const size_t count = g->nodes.count;
    bool *needed = calloc(2 * count + 1, sizeof *needed);
    int *indices = calloc(2 * count + 1, sizeof *indices);
    kiln_node *nodes = calloc(count + 1, sizeof *nodes);
    if (!needed || !indices || !nodes) {
        kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
        goto done;
    }

    walk w = {g, needed, indices, indices + count, 0};
    for (size_t i = 0; i < g->outputs.count; i++)
        if (kiln_producer(g, g->outputs.items[i]))
            visit(&w, kiln_info_of(g, g->outputs.items[i]).index);
    for (size_t n = 0; n < count; n++)
        if (kiln_op_of(g->nodes.items[n].op)->changed_inputs) visit(&w, (int)n);

    w.seen = needed + count;
    w.count = 0;
    for (size_t n = 0; n < count; n++)
        if (needed[n]) visit(&w, (int)n);

    for (size_t v = 1; v < g->values.count; v++)
        if (g->values.items[v].origin == KILN_COMPUTED) g->values.items[v].index = -1;
    for (int n = 0; n < w.count; n++) {
        nodes[n] = g->nodes.items[w.order[n]];
        for (int i = 0; i < KILN_MAX_OUTPUTS; i++)
            if (nodes[n].out[i]) g->values.items[nodes[n].out[i]].index = n;
    }
    if (w.count) memcpy(g->nodes.items, nodes, w.count * sizeof *nodes);
    g->nodes.count = w.count;
done:
    free(needed);
    free(indices);
    free(nodes);
}
