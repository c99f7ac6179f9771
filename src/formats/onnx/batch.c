/* Runs a file that was exported for one batch size on another. Its constants may spell out that
 * size, so it is lowered as it is, and the nodes are then copied with a longer first axis. */
#include "formats/onnx/onnx.h"

#include "graph/definition.h"

#include <stdlib.h>

/* A graph that does not keep its images apart is repeated for each. */
enum { MOST_REPEATS = 64 };

typedef struct replay {
    kiln_graph *g, from;
    kiln_built built; /* in `from` */
    int64_t batch;    /* of `from` */
    bool *batched;    /* for each of its values: whether it depends on the input */
    kiln_value *copies;
} replay;

static bool spares_first_axis(const kiln_graph *g, const kiln_node *node)
{
    switch (node->op) {
    case KILN_OP_TRANSPOSE: return node->attr.order[0] == 0;
    case KILN_OP_REDUCE: return !(node->attr.reduce.axes & 1);
    case KILN_OP_SLICE: return node->attr.slice.axis;
    case KILN_OP_GATHER: return node->attr.gather.axis;
    case KILN_OP_LAYER_NORM: return node->attr.layer_norm.axis;
    case KILN_OP_MATMUL: return kiln_shape_of(g, node->in[0]).rank > 2;
    case KILN_OP_ARGMAX:
    case KILN_OP_CONCAT:
    case KILN_OP_LOG_SOFTMAX:
    case KILN_OP_SOFTMAX: return node->attr.axis;
    default: return true;
    }
}

/* Whether the first axis of every operand lines up with the result's. */
static bool takes_peers(const kiln_node *node)
{
    return node->op == KILN_OP_BINARY || node->op == KILN_OP_POWER || node->op == KILN_OP_MATMUL ||
           node->op == KILN_OP_CONCAT || node->op == KILN_OP_LAYER_NORM;
}

/* Whether each image's part of the result depends on that image alone. */
static bool keeps_images_apart(const replay *r, const kiln_node *node)
{
    const bool peers = takes_peers(node);
    for (int i = 0; i < KILN_MAX_INPUTS; i++) {
        const kiln_value x = node->in[i];
        const kiln_node *source = kiln_producer(&r->from, x);
        if (x && !peers && r->batched[x] != (i == 0)) return false;
        if (x && peers && !r->batched[x] && kiln_dim(&r->from, x, 0) != 1 &&
            !(source && source->op == KILN_OP_FILL))
            return false;
    }
    return kiln_dim(&r->from, node->out[0], 0) == r->batch && spares_first_axis(&r->from, node);
}

static bool find_batched(replay *r)
{
    bool apart = true;
    r->batched[r->from.inputs.items[0]] = true;
    for (size_t n = 0; n < r->from.nodes.count; n++) {
        const kiln_node *node = &r->from.nodes.items[n];
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            r->batched[node->out[0]] |= r->batched[node->in[i]];
        apart &= !r->batched[node->out[0]] || keeps_images_apart(r, node);
    }
    return apart;
}

static void lengthen(const replay *r, const kiln_node *old, kiln_node *node, int64_t batch)
{
    kiln_graph *g = r->g;
    if (node->op == KILN_OP_RESHAPE || node->op == KILN_OP_COPY)
        node->attr.result.shape.dims[0] = batch;
    for (int i = 0; i < KILN_MAX_INPUTS && takes_peers(node); i++) {
        if (!old->in[i] || r->batched[old->in[i]]) continue;
        node->in[i] = kiln_slice(g, node->in[i], 0, 0, 1);
        kiln_shape shape = kiln_shape_of(g, node->in[i]);
        shape.dims[0] = batch;
        if (node->op == KILN_OP_CONCAT) node->in[i] = kiln_copy(g, node->in[i], KILN_F32, shape);
    }
}

static void copy_nodes(replay *r, kiln_value input)
{
    kiln_graph *g = r->g;
    const int64_t batch = kiln_dim(g, input, 0);
    for (size_t v = 1; v < r->from.values.count; v++) {
        const kiln_value_info *info = &r->from.values.items[v];
        if (info->origin == KILN_INPUT) r->copies[v] = input;
        if (info->origin == KILN_PARAMETER)
            r->copies[v] = kiln_graph_parameter(g, info->index, info->shape);
    }
    for (size_t n = 0; n < r->from.nodes.count; n++) {
        const kiln_node *old = &r->from.nodes.items[n];
        kiln_node node = *old;
        g->layer = old->layer;
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            node.in[i] = r->copies[old->in[i]];
        if (batch != r->batch && r->batched[old->out[0]]) lengthen(r, old, &node, batch);
        r->copies[old->out[0]] = kiln_graph_add(g, &node);
        if (kiln_info_of(&r->from, old->out[0]).wide) kiln_keep_wide(g, node.out[0]);
    }
}

/* Puts the copy of `value` after the images that *joined already has. */
static void join(const replay *r, kiln_value value, kiln_value *joined)
{
    const kiln_value parts[] = {*joined, r->copies[value]};
    *joined = *joined && r->batched[value] ? kiln_concat(r->g, parts, 2, 0) : parts[1];
}

static void add_images(replay *r, kiln_value images, int layers, kiln_built *out)
{
    copy_nodes(r, images);
    for (int i = 0; i < layers; i++)
        join(r, r->built.layers[i], &out->layers[i]);
    join(r, r->built.output, &out->output);
    for (size_t i = 0; i < r->built.other_outputs.count; i++) {
        if (i == out->other_outputs.count && !KILN_PUSH(out->other_outputs, KILN_NONE)) {
            kiln_graph_fail(r->g, KILN_NO_MEMORY, "out of host memory");
            return;
        }
        join(r, r->built.other_outputs.items[i], &out->other_outputs.items[i]);
    }
}

static void add_batch(replay *r, kiln_value input, int layers, kiln_built *out)
{
    kiln_graph *g = r->g;
    const int64_t batch = kiln_dim(g, input, 0);
    if (find_batched(r)) {
        add_images(r, input, layers, out);
        return;
    }
    if (r->batch > 1 || batch > MOST_REPEATS || kiln_dim(&r->from, r->built.output, 0) != 1)
        kiln_graph_fail(g, KILN_UNSUPPORTED,
                        "it takes a batch of %lld, not %lld; export it with a free batch axis",
                        (long long)r->batch, (long long)batch);
    for (int64_t i = 0; i < batch && !g->status; i++)
        add_images(r, kiln_slice(g, input, 0, i, 1), layers, out);
}

void kiln_onnx_lower_rebatched(const kiln_model *model, kiln_graph *g, kiln_value input,
                               kiln_built *out)
{
    const int callers_layer = g->layer;
    replay r = {g, .batch = ((const kiln_onnx *)model->description)->input_shape.dims[0]};
    kiln_shape shape = kiln_shape_of(g, input);
    shape.dims[0] = r.batch;
    kiln_graph_init(&r.from);
    kiln_onnx_lower(model, &r.from, kiln_graph_input(&r.from, KILN_F32, shape), &r.built);
    r.batched = calloc(r.from.values.count + 1, sizeof *r.batched);
    r.copies = calloc(r.from.values.count + 1, sizeof *r.copies);
    out->layers = calloc(model->info.layers + 1, sizeof *out->layers);
    if (r.from.status)
        kiln_graph_fail(g, r.from.status, "%s", r.from.error.message);
    else if (!r.batched || !r.copies || !out->layers)
        kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    else
        add_batch(&r, input, model->info.layers, out);
    g->layer = callers_layer;
    free(r.batched);
    free(r.copies);
    kiln_built_release(&r.built);
    kiln_graph_release(&r.from);
}
