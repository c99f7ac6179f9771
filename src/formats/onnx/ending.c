/* Whether a file's output is the scores of classes, or boxes, and how those are read. */
#include "formats/onnx/onnx.h"

#include "graph/definition.h"

enum { BOX_FIELDS = 4, MOST_CLASSES = 1 << 20 };

static const kiln_node *last_computation(const kiln_graph *g, kiln_value value)
{
    const kiln_node *node = kiln_producer(g, value);
    while (node && node->op == KILN_OP_RESHAPE)
        node = kiln_producer(g, node->in[0]);
    return node;
}

static bool ends_in_probabilities(const kiln_graph *g, kiln_value output)
{
    const kiln_node *last = last_computation(g, output);
    return last && (last->op == KILN_OP_SOFTMAX || (last->op == KILN_OP_ACTIVATION &&
                                                    last->attr.activation.kind == KILN_LOGISTIC));
}

static int64_t classes_in(kiln_onnx_ending ending, const kiln_shape *output)
{
    switch (ending) {
    case KILN_ONNX_CLASSES: {
        const bool flat =
            output->rank == 2 || (output->rank == 4 && output->dims[2] * output->dims[3] == 1);
        return flat ? output->dims[1] : 0;
    }
    case KILN_ONNX_BOX_COLUMNS: return output->rank == 3 ? output->dims[1] - BOX_FIELDS : 0;
    case KILN_ONNX_BOX_ROWS: return output->rank == 3 ? output->dims[2] - BOX_FIELDS - 1 : 0;
    default: return 0;
    }
}

/* A detector ends by joining its heads, or its boxes and its scores. Masks, key points and angles
 * would pass for classes. They show as more fields than names, as a third part of that join, or as
 * a second output that is a map. */
static kiln_onnx_ending layout_of_boxes(const kiln_graph *g, const kiln_built *built, int named)
{
    const kiln_shape shape = kiln_shape_of(g, built->output);
    const kiln_node *last = last_computation(g, built->output);
    const bool joins = last && last->op == KILN_OP_CONCAT;
    const bool joins_fields = joins && last->out[0] == built->output && last->attr.axis == 1 &&
                              kiln_dim(g, last->in[0], 1) == BOX_FIELDS;
    const kiln_onnx_ending layout =
        joins_fields || shape.dims[1] < shape.dims[2] ? KILN_ONNX_BOX_COLUMNS : KILN_ONNX_BOX_ROWS;
    if (named) return classes_in(layout, &shape) == named ? layout : KILN_ONNX_ANYTHING;
    for (size_t i = 0; i < built->other_outputs.count; i++)
        if (kiln_shape_of(g, built->other_outputs.items[i]).rank == 4) return KILN_ONNX_ANYTHING;
    return !joins || (joins_fields && last->in[2]) ? KILN_ONNX_ANYTHING : layout;
}

static kiln_onnx_ending ending_of(const kiln_graph *g, const kiln_built *built,
                                  const kiln_onnx_metadata *metadata)
{
    if (metadata->output == KILN_ONNX_RAW || metadata->other_task) return KILN_ONNX_ANYTHING;
    if (metadata->output >= KILN_ONNX_BOXES) return KILN_ONNX_BOX_COLUMNS;
    return kiln_shape_of(g, built->output).rank == 3 ? layout_of_boxes(g, built, metadata->classes)
                                                     : KILN_ONNX_CLASSES;
}

void kiln_onnx_find_ending(kiln_model *model, const kiln_graph *g, const kiln_built *built,
                           const kiln_onnx_metadata *metadata)
{
    const kiln_shape shape = kiln_shape_of(g, built->output);
    const kiln_onnx_ending ending = ending_of(g, built, metadata);
    const int64_t classes = classes_in(ending, &shape);
    if (classes < 1 || classes > MOST_CLASSES ||
        shape.dims[0] != kiln_dim(g, g->inputs.items[0], 0))
        return;
    ((kiln_onnx *)model->description)->ending = ending;
    model->info.classes = (int)classes;
    model->info.is_detector = ending != KILN_ONNX_CLASSES;
    model->gives_logits =
        !model->info.is_detector && (metadata->output ? metadata->output == KILN_ONNX_LOGITS
                                                      : !ends_in_probabilities(g, built->output));
}

static kiln_value field_range(kiln_graph *g, kiln_value x, int axis, int64_t start, int64_t length)
{
    return kiln_keep_wide(g, kiln_slice(g, x, axis, start, length));
}

static kiln_value boxes_of(kiln_graph *g, kiln_onnx_ending layout, kiln_value output,
                           kiln_value input, int classes)
{
    const bool rows = layout == KILN_ONNX_BOX_ROWS;
    const kiln_value x =
        rows ? output : kiln_keep_wide(g, kiln_transpose(g, output, (const int[]){0, 2, 1}));
    kiln_value parts[BOX_FIELDS + 1];
    for (int field = 0; field < BOX_FIELDS; field++)
        parts[field] = kiln_affine(g, field_range(g, x, 2, field, 1),
                                   1 / (float)kiln_dim(g, input, 3 - field % 2), 0);
    parts[BOX_FIELDS] = field_range(g, x, 2, BOX_FIELDS + rows, classes);
    if (rows)
        parts[BOX_FIELDS] =
            kiln_binary(g, KILN_MULTIPLY, parts[BOX_FIELDS], field_range(g, x, 2, BOX_FIELDS, 1));
    return kiln_concat(g, parts, KILN_LENGTH(parts), 2);
}

void kiln_onnx_add_ending(const kiln_model *model, kiln_graph *g, kiln_value input,
                          kiln_built *built)
{
    const kiln_onnx_ending ending = ((const kiln_onnx *)model->description)->ending;
    const kiln_shape output = kiln_shape_of(g, built->output), images = kiln_shape_of(g, input);
    if (g->status || ending == KILN_ONNX_ANYTHING) return;
    if (output.dims[0] != images.dims[0] || classes_in(ending, &output) != model->info.classes)
        kiln_graph_fail(g, KILN_UNSUPPORTED,
                        "an input of %s gives %s, which is not the same %d classes for each image",
                        kiln_shape_print(&images).text, kiln_shape_print(&output).text,
                        model->info.classes);
    if (ending != KILN_ONNX_CLASSES)
        built->boxes = boxes_of(g, ending, built->output, input, model->info.classes);
}
