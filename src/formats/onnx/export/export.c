/* From a model to an .onnx file. */
#include "formats/onnx/export/writer.h"

#include "base/text.h"

#include <kiln/export.h>
#include <stdlib.h>

/* The model is traced at two batches. What differs between them is what follows the batch. */
enum { SMALLER_BATCH = 3, LARGER_BATCH = 5 };
enum { IR_VERSION = 8, DETECTION_FIELDS = 7, ANY_LENGTH = -2, NAME_ROOM = 32 };

static bool is_same_work(const kiln_node *a, const kiln_node *b)
{
    if (a->op != b->op || memcmp(a->in, b->in, sizeof a->in) != 0 || a->out[0] != b->out[0])
        return false;
    const kiln_slice_attr *s = &a->attr.slice, *t = &b->attr.slice;
    const kiln_activation *f = &a->attr.activation, *h = &b->attr.activation;
    switch (a->op) {
    case KILN_OP_SLICE:
    case KILN_OP_SPREAD:
        return s->start == t->start && s->step == t->step && s->length == t->length;
    case KILN_OP_ACTIVATION: return f->alpha == h->alpha && f->beta == h->beta;
    case KILN_OP_FILL: return a->attr.result.value == b->attr.result.value;
    default: return true;
    }
}

static bool differ_only_in_batch(const kiln_graph *a, const kiln_graph *b)
{
    bool same = !a->status && !b->status && a->nodes.count == b->nodes.count;
    for (size_t n = 0; same && n < a->nodes.count; n++)
        same = is_same_work(&a->nodes.items[n], &b->nodes.items[n]);
    return same;
}

static void find_constants(writer *w, kiln_params *params, const kiln_onnx_trace *trace)
{
    for (size_t v = 1; v < w->g->values.count; v++) {
        const kiln_value_info *info = &w->g->values.items[v];
        if (info->origin == KILN_PARAMETER)
            w->constants[v] = kiln_params_view(params, params->host, info->index);
        if (info->origin == KILN_INPUT && info->index > 0)
            w->constants[v] = trace->constants.items[info->index - 1];
    }
}

static kiln_onnx_output output_kind(const kiln_model *model, const kiln_export_options *options)
{
    if (model->info.is_detector) return options->nms ? KILN_ONNX_SUPPRESSED_BOXES : KILN_ONNX_BOXES;
    if (!model->info.classes) return KILN_ONNX_RAW;
    return model->gives_logits ? KILN_ONNX_LOGITS : KILN_ONNX_SCORES;
}

static void give_name(writer *w, const char *tensor, const char *name)
{
    EMIT(w, "Identity", tensor);
    kiln_onnx_name_result(w, name);
}

static void declare_output(writer *w, const char *name, kiln_shape shape)
{
    if (!KILN_PUSH(w->outputs, kiln_onnx_declare(w, name, shape)))
        kiln_graph_fail(w->g, KILN_NO_MEMORY, "out of host memory");
}

static kiln_shape declared_shape(const writer *w, kiln_value value)
{
    kiln_shape shape = kiln_onnx_free_shape(w, value, ANY_LENGTH);
    if (shape.dims[0] == ANY_LENGTH && kiln_dim(w->g, value, 0) == SMALLER_BATCH)
        shape.dims[0] = -1;
    return shape;
}

static void write_outputs(writer *w, const kiln_model *model, const kiln_export_options *options)
{
    static const char *const names[] = {[KILN_ONNX_RAW] = "output",
                                        [KILN_ONNX_LOGITS] = "logits",
                                        [KILN_ONNX_SCORES] = "scores",
                                        [KILN_ONNX_BOXES] = KILN_ONNX_PREDICTIONS,
                                        [KILN_ONNX_SUPPRESSED_BOXES] = KILN_ONNX_PREDICTIONS};
    for (size_t i = 0; i < w->g->outputs.count; i++) {
        const kiln_value value = w->g->outputs.items[i];
        char *numbered = kiln_onnx_take(w, NAME_ROOM, 1);
        if (!numbered) return;
        kiln_format(numbered, NAME_ROOM, "output%zu", i);
        const char *name = i ? numbered : names[output_kind(model, options)];
        give_name(w, kiln_onnx_name_as(w, value, KILN_ONNX_TYPE(FLOAT)), name);
        if (!options->nms) declare_output(w, name, declared_shape(w, value));
    }
    if (!options->nms) return;
    give_name(w, kiln_onnx_write_suppression(w, &model->info, options->nms), "detections");
    declare_output(w, "detections", KILN_SHAPE(ANY_LENGTH, DETECTION_FIELDS));
}

static kiln_status write_model(writer *w, const kiln_model *model, const char *path,
                               const kiln_export_options *options, kiln_error *err)
{
    kiln_onnx_write_nodes(w);
    write_outputs(w, model, options);
    Onnx__ValueInfoProto *input =
        kiln_onnx_declare(w, KILN_ONNX_IMAGES, declared_shape(w, w->g->inputs.items[0]));
    KILN_TRY(kiln_graph_check(w->g, err));

    Onnx__GraphProto graph = ONNX__GRAPH_PROTO__INIT;
    graph.name = "kiln";
    graph.n_node = w->nodes.count;
    graph.node = w->nodes.items;
    graph.n_initializer = w->initializers.count;
    graph.initializer = w->initializers.items;
    graph.n_input = 1;
    graph.input = &input;
    graph.n_output = w->outputs.count;
    graph.output = w->outputs.items;
    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT, *opsets = &opset;
    opset.domain = "";
    opset.has_version = true;
    opset.version = KILN_ONNX_WRITTEN_OPSET;
    Onnx__ModelProto file = ONNX__MODEL_PROTO__INIT;
    file.has_ir_version = true;
    file.ir_version = IR_VERSION;
    file.n_opset_import = 1;
    file.opset_import = &opsets;
    file.producer_name = "kiln";
    file.producer_version = (char *)kiln_version();
    file.graph = &graph;
    KILN_TRY(kiln_onnx_write_metadata(model, output_kind(model, options), &w->arena, &file, err));
    return kiln_onnx_write_file(path, &file, err);
}

static kiln_status write_trace(kiln_model *model, kiln_onnx_trace *trace, const kiln_graph *larger,
                               const char *path, const kiln_export_options *options,
                               kiln_error *err)
{
    writer w = {&trace->g, larger, options->f16};
    w.values = kiln_onnx_take(&w, w.g->values.count, sizeof *w.values);
    w.constants = kiln_onnx_take(&w, w.g->values.count, sizeof *w.constants);
    kiln_status status = kiln_graph_check(w.g, err);
    if (!status && w.constants) {
        find_constants(&w, &model->params, trace);
        status = write_model(&w, model, path, options, err);
    }
    kiln_arena_release(&w.arena);
    free((void *)w.nodes.items);
    free((void *)w.initializers.items);
    free((void *)w.outputs.items);
    return status;
}

static kiln_status check_request(const kiln_model *model, const kiln_detect_options *nms,
                                 kiln_error *err)
{
    if (!model->params.host)
        return kiln_fail(err, KILN_INVALID,
                         "a model that was loaded without weights cannot be exported");
    if (nms && !model->info.is_detector)
        return kiln_fail(err, KILN_INVALID,
                         "the model is not a detector, so it has no boxes to suppress");
    return nms ? kiln_check_detect_options(nms, err) : KILN_OK;
}

kiln_status kiln_model_export(kiln_model *model, const char *path,
                              const kiln_export_options *options, kiln_error *err)
{
    const kiln_export_options chosen = options ? *options : (kiln_export_options){};
    KILN_TRY(check_request(model, chosen.nms, err));
    KILN_TRY(kiln_params_fetch(&model->params, err));
    kiln_onnx_trace smaller, larger;
    kiln_onnx_trace_model(model, SMALLER_BATCH, &smaller);
    kiln_onnx_trace_model(model, LARGER_BATCH, &larger);
    const bool any_batch = differ_only_in_batch(&smaller.g, &larger.g);
    if (!any_batch) {
        kiln_onnx_trace_release(&smaller);
        kiln_onnx_trace_model(model, 1, &smaller);
    }
    const kiln_status status =
        write_trace(model, &smaller, any_batch ? &larger.g : &smaller.g, path, &chosen, err);
    kiln_onnx_trace_release(&smaller);
    kiln_onnx_trace_release(&larger);
    if (!status && !any_batch)
        kiln_notify(&chosen.notices,
                    "the network does not keep its images apart, so %s takes a batch of 1", path);
    if (!status && chosen.nms && model->suppression.beta != 0)
        kiln_notify(&chosen.notices, "the model asks for suppression by DIoU, but ONNX has only "
                                     "IoU, which keeps fewer boxes of a crowd");
    return status;
}
