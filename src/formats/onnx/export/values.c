/* Gives each value of the trace a name in the file. What derives from constants alone is worked out
 * here, and stored. */
#include "formats/onnx/export/writer.h"

#include "graph/definition.h"

const char *kiln_onnx_name_as(writer *w, kiln_value value, int type)
{
    written *v = &w->values[value];
    if (!value) return "";
    if (v->name && v->type == type) return v->name;
    if (v->converted && v->converted_type == type) return v->converted;
    v->converted_type = type;
    return v->converted = v->name ? kiln_onnx_cast(w, v->name, type)
                                  : kiln_onnx_store(w, type, &w->constants[value]);
}

kiln_shape kiln_onnx_free_shape(const writer *w, kiln_value value, int64_t free)
{
    kiln_shape shape = kiln_shape_of(w->g, value);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] != kiln_dim(w->larger, value, axis)) shape.dims[axis] = free;
    return shape;
}

static bool follows_batch(const writer *w, kiln_value value)
{
    const kiln_shape own = kiln_shape_of(w->g, value), larger = kiln_shape_of(w->larger, value);
    return !kiln_shape_equal(&own, &larger);
}

const char *kiln_onnx_lengths(writer *w, kiln_value value)
{
    kiln_shape fixed = kiln_shape_of(w->g, value), for_each_image = fixed;
    if (!follows_batch(w, value)) return kiln_onnx_store_ints(w, fixed);
    const kiln_value images = w->g->inputs.items[0];
    const int64_t batch = kiln_dim(w->g, images, 0), more = kiln_dim(w->larger, images, 0) - batch;
    for (int axis = 0; axis < fixed.rank; axis++) {
        for_each_image.dims[axis] = (kiln_dim(w->larger, value, axis) - fixed.dims[axis]) / more;
        fixed.dims[axis] -= batch * for_each_image.dims[axis];
    }
    const char *factors = kiln_onnx_store_ints(w, for_each_image);
    const char *varying = EMIT(w, "Mul", kiln_onnx_batch(w), factors);
    return EMIT(w, "Add", varying, kiln_onnx_store_ints(w, fixed));
}

static bool is_constant(const writer *w, const kiln_node *node)
{
    for (int i = 0; i < KILN_MAX_INPUTS; i++)
        if (node->in[i] && !kiln_present(&w->constants[node->in[i]])) return false;
    return !follows_batch(w, node->out[0]);
}

/* Variances and sums of squares soon pass the range of f16. */
static int type_for(const writer *w, const kiln_node *node)
{
    const bool normalises =
        node->op == KILN_OP_BATCH_NORM || node->op == KILN_OP_LAYER_NORM || node->op == KILN_OP_LRN;
    const bool is_wide = kiln_info_of(w->g, node->out[0]).wide && !kiln_op_of(node->op)->flops;
    return w->f16 && !normalises && !is_wide ? KILN_ONNX_TYPE(FLOAT16) : KILN_ONNX_TYPE(FLOAT);
}

void kiln_onnx_write_nodes(writer *w)
{
    kiln_graph *g = w->g;
    w->values[g->inputs.items[0]] = (written){KILN_ONNX_IMAGES, KILN_ONNX_TYPE(FLOAT)};
    for (size_t n = 0; n < g->nodes.count && !g->status; n++) {
        const kiln_node *node = &g->nodes.items[n];
        if (is_constant(w, node)) {
            kiln_onnx_evaluate(g, node, w->constants, &w->arena);
            continue;
        }
        w->layer = node->layer;
        w->type = type_for(w, node);
        const char *name = kiln_onnx_write_node(w, node);
        w->values[node->out[0]] =
            (written){name, node->op == KILN_OP_ARGMAX ? KILN_ONNX_TYPE(INT64) : w->type};
    }
    w->layer = -1;
}
