#include "base/view.h"
#include "cli/console.h"
#include "cli/setup.h"
#include "cli/table.h"
#include "commands.h"

static kiln_shape without_batch(const kiln_shape *shape)
{
    if (shape->rank < 2) return *shape;
    kiln_shape rest = {.rank = shape->rank - 1};
    memcpy(rest.dims, shape->dims + 1, rest.rank * sizeof *rest.dims);
    return rest;
}

static double total_flops(const kiln_model_info *info, const kiln_layer_info *layers)
{
    double flops = 0;
    for (int i = 0; i < info->layers; i++)
        flops += layers[i].flops;
    return flops;
}

static kiln_status print_model(const kiln_model_info *info, const kiln_layer_info *layers,
                               FILE *stream, kiln_error *err)
{
    static const table_column columns[] = {
        {"Layer", ALIGN_RIGHT},
        {"Kind"},
        {"Details"},
        {"Output (CxHxW)", ALIGN_RIGHT},
        {"Parameters", ALIGN_RIGHT},
        {"MFLOP", ALIGN_RIGHT},
    };
    table t = table_start(columns, KILN_LENGTH(columns));
    for (int i = 0; i < info->layers; i++) {
        const kiln_layer_info *layer = &layers[i];
        const kiln_shape output = without_batch(&layer->output);
        table_add(&t, "%d", i);
        table_add(&t, "%s", layer->kind);
        table_add(&t, "%s", layer->details);
        table_add(&t, "%s", kiln_shape_print(&output).text);
        table_add(&t, "%s", layer->parameters ? format_count(layer->parameters).text : "");
        table_add(&t, layer->flops > 0 ? "%.1f" : "", layer->flops / 1e6);
    }
    KILN_TRY(table_finish(&t, stream, err));
    print_blank_line(stream);
    print_line(stream, "Input:    %dx%d, %s", info->width, info->height,
               count_of(info->channels, "channel").text);
    if (info->classes)
        print_line(stream, "%s  %s", info->is_detector ? "Detects:" : "Outputs:",
                   count_of(info->classes, "class").text);
    print_line(stream, "Weights:  %s in a file of %s", count_of(info->parameters, "parameter").text,
               count_of(info->weights_bytes, "byte").text);
    print_line(stream, "Work:     %.3f GFLOP an image", total_flops(info, layers) / 1e9);
    return KILN_OK;
}

static json_t *model_json(const kiln_model_info *info, const kiln_layer_info *layers)
{
    json_t *names = json_array(), *by_layer = json_array();
    for (int i = 0; i < info->classes; i++)
        json_push(&names, json_text(info->names[i]));
    for (const kiln_layer_info *layer = layers; layer < layers + info->layers; layer++) {
        const kiln_shape output = without_batch(&layer->output);
        json_push(&by_layer,
                  json_pack("{so so so sI so}", "kind", json_text(layer->kind), "details",
                            json_text(layer->details), "output", json_shape(&output), "parameters",
                            (json_int_t)layer->parameters, "flops", json_rounded(layer->flops, 0)));
    }
    return json_pack("{si sI sI so si si si sb si so so}", "layers", info->layers, "weights_bytes",
                     (json_int_t)info->weights_bytes, "parameters", (json_int_t)info->parameters,
                     "flops", json_rounded(total_flops(info, layers), 0), "width", info->width,
                     "height", info->height, "channels", info->channels, "detector",
                     info->is_detector, "classes", info->classes, "names", names, "by_layer",
                     by_layer);
}

static kiln_status describe(const arguments *args, report *results, kiln_error *err)
{
    kiln_model *model;
    KILN_TRY(load_model(args, KILN_WEIGHTS_NONE, &model, err));
    const kiln_model_info info = kiln_model_describe(model);
    const kiln_layer_info *layers = kiln_model_layers(model);
    kiln_status status = print_model(&info, layers, results->text, err);
    if (!status) status = report_json(results, model_json(&info, layers), err);
    kiln_model_free(model);
    return status;
}

const command info_command = {
    .name = "info",
    .operands = {"MODEL"},
    .summary = "show a model's layers",
    .description =
        "Shows a model's layers with their sizes and work. It needs no weights.\n\n"
        "MODEL is a Darknet .cfg, an .onnx file, a folder that 'kiln train' wrote, or a\n"
        "built-in model: nano, small, classifier or thumbnail.\n",
    .example = "nano --size 640x384",
    .options = {{OPTION_NAMES}, {OPTION_SIZE}, {OPTION_JSON}},
    .run = describe,
};
