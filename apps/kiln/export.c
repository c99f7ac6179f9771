#include "cli/console.h"
#include "cli/setup.h"
#include "commands.h"

#include <kiln/export.h>
#include <sys/stat.h>

static kiln_status check_arguments(const arguments *args, kiln_error *err)
{
    const char *path = args->operands[1];
    const kiln_detect_options usual = kiln_detect_defaults(), *given = &args->detect;
    if (!kiln_has_extension(path, ".onnx"))
        return kiln_fail(err, KILN_INVALID, "%s does not end in .onnx", path);
    if (kiln_is_same_file(path, args->operands[0]))
        return kiln_fail(err, KILN_INVALID, "%s is the model itself; choose another name", path);
    if (!args->export.nms &&
        (given->threshold != usual.threshold || given->overlap != usual.overlap || given->limit))
        return kiln_fail(err, KILN_INVALID, "--threshold, --overlap and --limit need --nms");
    return KILN_OK;
}

static kiln_status export_model(const arguments *args, report *results, kiln_error *err)
{
    const char *path = args->operands[1];
    KILN_TRY(check_arguments(args, err));
    kiln_model *model;
    KILN_TRY(load_model(args, KILN_WEIGHTS_REQUIRED, &model, err));
    const kiln_model_info info = kiln_model_describe(model);
    const kiln_export_options options = {
        args->export.f16, args->export.nms ? &args->detect : nullptr, printed_notices()};
    const kiln_status status = kiln_model_export(model, path, &options, err);
    kiln_model_free(model);
    KILN_TRY(status);
    struct stat file;
    if (stat(path, &file) != 0) return kiln_fail_errno(err, "read", path);
    print_line(stderr, "Wrote %s (%s) for an input of %dx%d", path, format_bytes(file.st_size).text,
               info.width, info.height);
    return report_json(results,
                       json_pack("{so sI si si}", "file", json_text(path), "bytes",
                                 (json_int_t)file.st_size, "width", info.width, "height",
                                 info.height),
                       err);
}

const command export_command = {
    .name = "export",
    .operands = {"MODEL", "OUT.onnx"},
    .summary = "write a model as ONNX",
    .description =
        "Writes a model as standard ONNX, for any batch. A detector's graph decodes its\n"
        "boxes. The metadata holds the class names and the preprocessing.\n\n" MODEL_HELP,
    .example = "runs/train detector.onnx --nms",
    .options = {{OPTION_NMS},
                {OPTION_THRESHOLD},
                {OPTION_OVERLAP},
                {OPTION_LIMIT},
                {OPTION_F16},
                {OPTION_WEIGHTS},
                {OPTION_NAMES},
                {OPTION_PREPROCESS},
                {OPTION_SIZE},
                {OPTION_JSON}},
    .run = export_model,
};
