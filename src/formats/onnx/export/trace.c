#include "formats/onnx/export/trace.h"

#include "graph/ops.h"

#include <stdlib.h>

kiln_value kiln_onnx_trace_constant(kiln_onnx_trace *trace, kiln_shape shape, float **values)
{
    kiln_graph *g = &trace->g;
    const kiln_value value = kiln_keep_wide(g, kiln_graph_input(g, KILN_F32, shape));
    *values =
        value ? kiln_arena_take(&trace->arena, kiln_shape_count(&shape), sizeof **values) : nullptr;
    if (!*values || !KILN_PUSH(trace->constants, kiln_view_dense(*values, KILN_F32, &shape)))
        return kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    return value;
}

/* The new filters and bias derive from constants, so the writer works them out. */
static kiln_value fold_norm(kiln_graph *g, kiln_node conv, kiln_node norm)
{
    norm.op = KILN_OP_NORM_FOLD;
    norm.in[KILN_NORM_X] = conv.in[KILN_CONV_BIAS];
    const kiln_value scales = kiln_graph_add(g, &norm);
    const kiln_value column = kiln_reshape(g, scales, KILN_SHAPE(kiln_dim(g, scales, 0), 1, 1, 1));
    conv.in[KILN_CONV_FILTERS] = kiln_binary(g, KILN_MULTIPLY, conv.in[KILN_CONV_FILTERS], column);
    conv.in[KILN_CONV_BIAS] = norm.out[1];
    return kiln_graph_add(g, &conv);
}

static bool has_stored_moments(const kiln_graph *g, const kiln_node *norm)
{
    for (int i = KILN_NORM_GAMMA; i <= KILN_NORM_VARIANCE; i++) {
        const kiln_node *source = kiln_producer(g, norm->in[i]);
        if (source && source->op != KILN_OP_FILL) return false;
    }
    return true;
}

static void restate_nodes(kiln_onnx_trace *trace)
{
    kiln_graph *g = &trace->g;
    for (size_t n = 0, count = g->nodes.count; n < count && !g->status; n++) {
        const kiln_node node = g->nodes.items[n], *source = kiln_producer(g, node.in[0]);
        g->layer = node.layer;
        if (node.op == KILN_OP_HEAD_OUTPUT)
            kiln_graph_replace(
                g, node.out[0],
                kiln_onnx_trace_head_output(trace, node.in[0], &node.attr.yolo.head));
        else if (node.op == KILN_OP_BATCH_NORM && source && source->op == KILN_OP_CONV &&
                 has_stored_moments(g, &node))
            kiln_graph_replace(g, node.out[0], fold_norm(g, *source, node));
    }
}

static void choose_outputs(kiln_onnx_trace *trace, const kiln_model_info *info,
                           const kiln_built *built)
{
    kiln_graph *g = &trace->g;
    if (info->is_detector) {
        kiln_graph_output(g, kiln_onnx_trace_boxes(trace, built));
        return;
    }
    const kiln_shape scores = KILN_SHAPE(kiln_dim(g, built->output, 0), info->classes);
    kiln_graph_output(g, info->classes ? kiln_keep_wide(g, kiln_reshape(g, built->output, scores))
                                       : built->output);
    for (size_t i = 0; i < built->other_outputs.count; i++)
        kiln_graph_output(g, built->other_outputs.items[i]);
}

void kiln_onnx_trace_model(const kiln_model *model, int64_t batch, kiln_onnx_trace *out)
{
    const kiln_model_info *info = &model->info;
    kiln_graph *g = &out->g;
    *out = (kiln_onnx_trace){};
    kiln_graph_init(g);
    const kiln_shape shape = KILN_SHAPE(batch, info->channels, info->height, info->width);
    kiln_built built;
    const kiln_build_request request = {kiln_graph_input(g, KILN_F32, shape)};
    if (!kiln_model_build(model, g, &request, &built, nullptr)) choose_outputs(out, info, &built);
    kiln_built_release(&built);
    kiln_graph_tidy(g);
    restate_nodes(out);
    kiln_graph_tidy(g);
}

void kiln_onnx_trace_release(kiln_onnx_trace *trace)
{
    kiln_graph_release(&trace->g);
    kiln_arena_release(&trace->arena);
    free(trace->constants.items);
    *trace = (kiln_onnx_trace){};
}
