/* Takes the steps through a graph, one after the other. */
#include "formats/onnx/lowering.h"

#include <stdlib.h>

/* A file may compute or repeat this many elements, and a few for each that it holds. */
#define FREE_ELEMENTS 0x1p24
enum { ELEMENTS_FOR_EACH_STORED = 16 };

static void check_operands(lowering *l)
{
    const kiln_onnx_op *op = l->step->op;
    for (int i = 0; i < KILN_MAX(l->operands, op->required); i++) {
        const tensor x = kiln_onnx_operand(l, i);
        const bool named = i < l->operands && *l->step->node->input[i];
        if (named && !x.type)
            kiln_graph_fail(l->g, KILN_UNSUPPORTED,
                            "Kiln does not compute the optional output '%.200s'",
                            l->step->node->input[i]);
        kiln_require(l->g, named || i >= op->required, "operand %d is missing", i);
        const bool computed_with = x.value || (i == 0 && !l->folding);
        if (computed_with && !kiln_onnx_can_run(x.type) && op->timing != KILN_ONNX_MEASURES &&
            !(x.value && op->timing == KILN_ONNX_MOVES))
            kiln_graph_fail(l->g, KILN_UNSUPPORTED, "Kiln does not run this op on %s",
                            kiln_onnx_type_name(x.type));
    }
}

static void check_attributes(const lowering *l)
{
    const Onnx__NodeProto *node = l->step->node;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (i >= 64 || !(l->attributes_read >> i & 1))
            kiln_graph_fail(l->g, KILN_UNSUPPORTED, "Kiln does not support the attribute '%.60s'",
                            kiln_onnx_text(node->attribute[i]->name));
}

static void lower_node(lowering *l)
{
    check_operands(l);
    if (l->g->status) return;
    kiln_onnx_set_result(l, 0, l->step->op->lower(l));
    check_attributes(l);
}

static void take_constant(lowering *l, tensor *result, const kiln_view *view)
{
    double *values;
    *result = kiln_onnx_new_constant(l, result->type, result->shape, &values);
    if (!values) return;
    const kiln_view dense = kiln_view_dense(values, KILN_F64, &view->shape);
    kiln_view_copy(&dense, view);
    kiln_onnx_settle(l, result);
}

/* Turns the results of a step that was lowered into a graph of its own into constants. */
static void evaluate(lowering *l, tensor *results, size_t count)
{
    kiln_graph *g = l->g;
    kiln_arena scratch = {};
    kiln_view *views = kiln_arena_take(&scratch, g->values.count, sizeof *views);
    if (!views) kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    for (size_t i = 0; views && i < g->inputs.count; i++)
        views[g->inputs.items[i]] = l->folded.items[i];
    for (size_t n = 0; views && n < g->nodes.count && !g->status; n++) {
        const kiln_node *node = &g->nodes.items[n];
        const kiln_call call = kiln_graph_call(g, node);
        const int64_t read = node->op == KILN_OP_REDUCE ? kiln_count(call.in) : 0;
        if (kiln_onnx_spend(l, (double)(read + kiln_count(call.out))))
            kiln_onnx_evaluate(g, node, views, &scratch);
    }
    for (size_t i = 0; views && i < count && !g->status; i++)
        if (results[i].value) take_constant(l, &results[i], &views[results[i].value]);
    kiln_arena_release(&scratch);
}

static void fold_node(lowering *l)
{
    kiln_graph *g = l->g, own;
    kiln_graph_init(&own);
    l->g = &own;
    l->folded.count = 0;
    lower_node(l);
    tensor *results = &l->tensors[l->step->first_result];
    if (!own.status) evaluate(l, results, l->step->node->n_output);
    if (own.status) kiln_graph_fail(g, own.status, "%s", own.error.message);
    kiln_graph_release(&own);
    l->g = g;

    bool measured = l->step->op->timing == KILN_ONNX_MEASURES;
    for (int i = 0; i < l->operands; i++)
        measured |= kiln_onnx_operand(l, i).measured;
    for (size_t i = 0; i < l->step->node->n_output; i++)
        results[i].measured = measured;
}

static void add_step(lowering *l, const kiln_onnx_step *step, kiln_built *out)
{
    const Onnx__NodeProto *node = step->node;
    l->step = step;
    l->first_use = step->first_use;
    l->operands = (int)node->n_input;
    l->attributes_read = 0;
    l->folding = step->layer < 0;
    l->g->layer = step->layer;
    (l->folding ? fold_node : lower_node)(l);
    if (!l->folding) out->layers[step->layer] = l->tensors[step->first_result].value;
    if (l->g->status)
        kiln_error_prefix(&l->g->error, "%s '%.200s': ", step->op->name,
                          *kiln_onnx_text(node->name) ? node->name : node->output[0]);
}

static void add_outputs(lowering *l, kiln_built *out)
{
    kiln_graph *g = l->g;
    l->first_use = l->onnx->first_output;
    l->operands = (int)l->onnx->uses.count - l->first_use;
    l->folding = false;
    g->layer = -1;
    for (int i = 0; i < l->operands && !g->status; i++) {
        const kiln_value value = kiln_onnx_value(l, i);
        if (!value)
            kiln_graph_fail(g, KILN_UNSUPPORTED,
                            "output %d is an optional one that Kiln does not compute", i);
        if (i == 0)
            out->output = value;
        else if (!KILN_PUSH(out->other_outputs, value))
            kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    }
}

/* What follows the last convolutions decodes their maps, into pixels that 16 bits cannot count. */
static void widen_decoding(kiln_graph *g, size_t first_node, kiln_arena *arena)
{
    bool *convolved = kiln_arena_take(arena, g->values.count, sizeof *convolved);
    if (!convolved) {
        kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
        return;
    }
    for (size_t n = g->nodes.count; n-- > first_node;) {
        const kiln_node *node = &g->nodes.items[n];
        const bool multiplies = kiln_op_of(node->op)->flops;
        for (int i = 0; i < KILN_MAX_INPUTS; i++)
            convolved[node->in[i]] |= multiplies || convolved[node->out[0]];
    }
    for (size_t n = first_node; n < g->nodes.count; n++) {
        const kiln_node *node = &g->nodes.items[n];
        if (convolved[node->out[0]] || kiln_op_of(node->op)->flops) continue;
        if (node->op == KILN_OP_RESHAPE || node->op == KILN_OP_TRANSPOSE ||
            kiln_shape_of(g, node->out[0]).rank != 4 || kiln_info_of(g, node->in[0]).wide)
            kiln_keep_wide(g, node->out[0]);
    }
}

static void fill_params(lowering *l)
{
    kiln_params *params = &l->surveyed->params;
    l->g->status = kiln_params_allocate(params, &l->g->error);
    for (size_t i = 0; i < l->param_values.count && !l->g->status; i++) {
        const kiln_view param = kiln_params_view(params, params->host, (int)i);
        kiln_view_copy(&param, &l->param_values.items[i]);
    }
    kiln_params_changed(params, nullptr);
}

static void lower_all(lowering *l, bool fills_params, kiln_value input, kiln_built *out)
{
    kiln_graph *g = l->g;
    const kiln_onnx *onnx = l->onnx = l->model->description;
    const int callers_layer = g->layer;
    const size_t first_node = g->nodes.count;
    l->budget = FREE_ELEMENTS + ELEMENTS_FOR_EACH_STORED * (double)onnx->stored_elements;
    l->tensors = kiln_arena_take(&l->arena, onnx->tensor_count, sizeof *l->tensors);
    out->layers = calloc(l->model->info.layers + 1, sizeof *out->layers);
    if (l->tensors && out->layers) {
        memcpy(l->tensors, onnx->stored, onnx->tensor_count * sizeof *l->tensors);
        l->tensors[onnx->input] = (tensor){onnx->declared_input->type->tensor_type->elem_type,
                                           kiln_shape_of(g, input), input};
        for (size_t s = 0; s < onnx->steps.count && !g->status; s++)
            add_step(l, &onnx->steps.items[s], out);
        add_outputs(l, out);
    } else {
        kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    }
    if (!g->status) widen_decoding(g, first_node, &l->arena);
    if (!g->status && fills_params) fill_params(l);
    g->layer = callers_layer;
    kiln_arena_release(&l->arena);
    free(l->param_values.items);
    free(l->folded.items);
}

void kiln_onnx_lower(const kiln_model *model, kiln_graph *g, kiln_value input, kiln_built *out)
{
    lower_all(&(lowering){g, model}, false, input, out);
}

void kiln_onnx_survey(kiln_model *model, bool with_weights, kiln_graph *g, kiln_value input,
                      kiln_built *out)
{
    lower_all(&(lowering){g, model, .surveyed = model}, with_weights, input, out);
}
