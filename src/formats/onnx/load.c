/* From an .onnx file to a model. */
#include "formats/onnx/lowering.h"

#include "base/text.h"
#include "formats/names.h"

#include <stdlib.h>

enum { MOST_LENGTH = 1 << 24, IMAGENET_SIZE = 224, YOLO_SIZE = 640 };

static void free_description(void *description)
{
    kiln_onnx *onnx = description;
    kiln_arena_release(&onnx->arena);
    free(onnx->steps.items);
    free(onnx->uses.items);
    free(onnx);
}

static kiln_status check_size(const kiln_onnx *onnx, int64_t height, int64_t width, kiln_error *err)
{
    const int64_t *fixed = onnx->input_shape.dims;
    if ((!fixed[2] || fixed[2] == height) && (!fixed[3] || fixed[3] == width)) return KILN_OK;
    return kiln_fail(err, KILN_INVALID,
                     "it takes an input of %lldx%lld, not %lldx%lld; export it for that size, or "
                     "with a free height and width",
                     (long long)(fixed[3] ? fixed[3] : width),
                     (long long)(fixed[2] ? fixed[2] : height), (long long)width,
                     (long long)height);
}

static void build(const kiln_model *model, kiln_graph *g, const kiln_build_request *request,
                  kiln_built *out)
{
    const kiln_onnx *onnx = model->description;
    const kiln_shape input = kiln_shape_of(g, request->input);
    const int64_t batch = onnx->input_shape.dims[0];
    if (kiln_require(g, input.rank == 4 && input.dims[1] == model->info.channels,
                     "it takes an input of shape Nx%dxHxW, not %s", model->info.channels,
                     kiln_shape_print(&input).text))
        g->status = check_size(onnx, input.dims[2], input.dims[3], &g->error);
    if (!g->status)
        (batch && batch != input.dims[0] ? kiln_onnx_lower_rebatched
                                         : kiln_onnx_lower)(model, g, request->input, out);
    kiln_onnx_add_ending(model, g, request->input, out);
    if (g->status) kiln_error_prefix(&g->error, "%s: ", onnx->path.text);
}

static kiln_status save(kiln_model *model, const char *, kiln_error *err)
{
    return kiln_fail(err, KILN_UNSUPPORTED, "%s is an ONNX model, which has no cfg to save",
                     ((const kiln_onnx *)model->description)->path.text);
}

static const kiln_model_format format = {build, save, free_description};

static kiln_status read_input(kiln_onnx *onnx, kiln_error *err)
{
    const Onnx__TypeProto *type = onnx->declared_input->type;
    if (!type || type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
        return kiln_fail(err, KILN_UNSUPPORTED, "its input is not a tensor");
    if (!kiln_onnx_can_run(type->tensor_type->elem_type))
        return kiln_fail(err, KILN_UNSUPPORTED, "its input is %s, not FLOAT or FLOAT16",
                         kiln_onnx_type_name(type->tensor_type->elem_type));
    const Onnx__TensorShapeProto *shape = type->tensor_type->shape;
    if (!shape || shape->n_dim != 4)
        return kiln_fail(err, KILN_UNSUPPORTED, "its input has %zu axes, not NCHW's four",
                         shape ? shape->n_dim : 0);
    onnx->input_shape.rank = 4;
    for (int axis = 0; axis < 4; axis++) {
        const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
        if (dim->value_case != ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE) continue;
        if (dim->dim_value > MOST_LENGTH)
            return kiln_fail(err, KILN_UNSUPPORTED, "an axis of its input is past the limit of %d",
                             MOST_LENGTH);
        onnx->input_shape.dims[axis] = KILN_MAX(dim->dim_value, 0);
    }
    if (onnx->input_shape.dims[1]) return KILN_OK;
    return kiln_fail(err, KILN_UNSUPPORTED, "it does not say how many channels its input has");
}

static int choose_side(int asked, int64_t fixed, int stated, kiln_preprocess preprocess)
{
    if (asked || fixed || stated) return asked ? asked : fixed ? (int)fixed : stated;
    return preprocess == KILN_PREPROCESS_IMAGENET ? IMAGENET_SIZE
           : preprocess == KILN_PREPROCESS_YOLO   ? YOLO_SIZE
                                                  : 0;
}

static kiln_status choose_size(kiln_model *model, const kiln_model_options *options,
                               const kiln_onnx_metadata *metadata, kiln_error *err)
{
    const kiln_onnx *onnx = model->description;
    const int64_t *fixed = onnx->input_shape.dims;
    kiln_model_info *info = &model->info;
    info->channels = (int)fixed[1];
    info->height = choose_side(options->height, fixed[2], metadata->height, options->preprocess);
    info->width = choose_side(options->width, fixed[3], metadata->width, options->preprocess);
    if (info->height < 1 || info->width < 1)
        return kiln_fail(err, KILN_INVALID, "it takes any input size, so give one with --size");
    return check_size(onnx, info->height, info->width, err);
}

static void choose_preprocessing(kiln_model *model, kiln_preprocess asked,
                                 const kiln_onnx_metadata *metadata)
{
    const double cropped_share = 0.875;
    const int side = KILN_MIN(KILN_MAX(model->info.width, model->info.height), MOST_LENGTH);
    model->preprocessing = metadata->preprocessing;
    model->lacks_preprocessing = !asked && !metadata->has_preprocessing;
    if (asked == KILN_PREPROCESS_IMAGENET)
        model->preprocessing = (kiln_preprocessing){KILN_CENTRE_CROP,
                                                    (int)(side / cropped_share),
                                                    KILN_SMOOTH_BILINEAR,
                                                    {0.485f, 0.456f, 0.406f},
                                                    {0.229f, 0.224f, 0.225f}};
    if (asked == KILN_PREPROCESS_YOLO)
        model->preprocessing =
            (kiln_preprocessing){KILN_LETTERBOX, .resampling = KILN_EDGE_BILINEAR};
}

static void describe_layers(kiln_model *model, const kiln_graph *g, const kiln_built *built)
{
    const kiln_onnx *onnx = model->description;
    const int64_t batch = kiln_dim(g, g->inputs.items[0], 0);
    for (size_t s = 0; s < onnx->steps.count; s++) {
        const kiln_onnx_step *step = &onnx->steps.items[s];
        if (step->layer < 0) continue;
        kiln_layer_info *layer = &model->layers[step->layer];
        kiln_format(layer->kind, sizeof layer->kind, "%s", step->op->name);
        kiln_format(layer->details, sizeof layer->details, "%s", step->node->output[0]);
        layer->output = kiln_shape_of(g, built->layers[step->layer]);
        if (layer->output.dims[0] == batch) layer->output.dims[0] = 1;
    }
    for (size_t n = 0; n < g->nodes.count; n++) {
        const kiln_node *node = &g->nodes.items[n];
        const kiln_op *op = kiln_op_of(node->op);
        if (!op->flops) continue;
        const kiln_call call = kiln_graph_call(g, node);
        model->layers[node->layer].flops += op->flops(&call) / (double)batch;
    }
    for (size_t i = 0; i < model->params.list.count; i++) {
        const kiln_param *param = &model->params.list.items[i];
        if (param->role == KILN_PARAM_CONSTANT || param->layer < 0) continue;
        model->layers[param->layer].parameters += kiln_shape_count(&param->shape);
        model->info.parameters += kiln_shape_count(&param->shape);
    }
    for (int i = 0; i < onnx->tensor_count; i++)
        if (onnx->stored[i].type)
            model->info.weights_bytes +=
                kiln_shape_count(&onnx->stored[i].shape) * kiln_dtype_size(onnx->stored[i].dtype);
}

static kiln_status survey(kiln_model *model, const kiln_model_options *options,
                          const kiln_onnx_metadata *metadata, kiln_error *err)
{
    const kiln_onnx *onnx = model->description;
    kiln_model_info *info = &model->info;
    for (size_t s = 0; s < onnx->steps.count; s++)
        info->layers += onnx->steps.items[s].layer >= 0;
    model->layers = calloc(info->layers + 1, sizeof *model->layers);
    if (!model->layers) return kiln_out_of_memory(err);

    kiln_graph g;
    kiln_built built = {};
    kiln_graph_init(&g);
    const kiln_shape input = KILN_SHAPE(KILN_MAX(onnx->input_shape.dims[0], 1), info->channels,
                                        info->height, info->width);
    kiln_onnx_survey(model, options->policy != KILN_WEIGHTS_NONE, &g,
                     kiln_graph_input(&g, KILN_F32, input), &built);
    const kiln_status status = kiln_graph_check(&g, err);
    if (!status) {
        describe_layers(model, &g, &built);
        kiln_onnx_find_ending(model, &g, &built, metadata);
    }
    kiln_built_release(&built);
    kiln_graph_release(&g);
    return status == KILN_INVALID ? KILN_BAD_FILE : status;
}

static kiln_status read_model(kiln_model *model, const kiln_model_options *options, kiln_error *err)
{
    kiln_onnx *onnx = model->description;
    if (options->weights) return kiln_fail(err, KILN_INVALID, "it holds its own weights");
    kiln_onnx_metadata metadata;
    KILN_TRY(kiln_onnx_read_metadata(onnx->proto, &onnx->arena, &metadata, err));
    KILN_TRY(kiln_onnx_link(
        onnx, metadata.output == KILN_ONNX_SUPPRESSED_BOXES ? KILN_ONNX_PREDICTIONS : nullptr,
        err));
    KILN_TRY(read_input(onnx, err));
    KILN_TRY(choose_size(model, options, &metadata, err));
    KILN_TRY(survey(model, options, &metadata, err));
    choose_preprocessing(model, options->preprocess, &metadata);
    model->suppression = metadata.suppression;

    const int classes = model->info.classes;
    if (options->names || !classes || !metadata.classes) return KILN_OK;
    if (metadata.classes != classes)
        return kiln_fail(err, KILN_BAD_FILE, "its metadata names %d classes, but it has %d",
                         metadata.classes, classes);
    return kiln_names_copy(metadata.names, classes, (const char ***)&model->info.names, err);
}

kiln_status kiln_onnx_load(const char *path, const kiln_model_options *options, kiln_model *model,
                           kiln_error *err)
{
    kiln_onnx *onnx = calloc(1, sizeof *onnx);
    if (!onnx) return kiln_out_of_memory(err);
    model->format = &format;
    model->description = onnx;
    kiln_error_set(&model->recipe.obstacle, "%s: Kiln runs ONNX models, but does not train them",
                   path);
    KILN_TRY(kiln_path_format(&onnx->path, err, "%s", path));
    KILN_TRY(kiln_onnx_read_file(path, &onnx->arena, &onnx->proto, err));
    const kiln_status status = read_model(model, options, err);
    if (status) kiln_error_prefix(err, "%s: ", path);
    return status;
}
