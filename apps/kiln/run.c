#include "base/file.h"
#include "base/view.h"
#include "cli/console.h"
#include "cli/setup.h"
#include "commands.h"
#include "formats/npy.h"

/* An ONNX model's constants, such as a detector's grid, are made for the size it is loaded at. */
static arguments sized_for(const arguments *args, const kiln_shape *input)
{
    arguments sized = *args;
    if (kiln_has_extension(args->operands[0], ".onnx") && input->rank >= 2)
        sized.size =
            (input_size){(int)input->dims[input->rank - 1], (int)input->dims[input->rank - 2]};
    return sized;
}

static kiln_status run_tensor(const arguments *args, report *results, kiln_error *err)
{
    kiln_model *model = nullptr;
    kiln_device *device = nullptr;
    kiln_array input = {}, output = {};
    const kiln_run_options options = run_options(args);

    kiln_status status = kiln_npy_read(args->input, &input, err);
    const arguments sized = sized_for(args, &input.shape);
    if (!status) status = load_model(&sized, KILN_WEIGHTS_REQUIRED, &model, err);
    if (!status) status = kiln_device_open(args->device, args->threads, &device, err);
    if (!status)
        status = kiln_model_run(model, device, &options, &input, args->layer, &output, err);
    if (!status) status = kiln_npy_write(args->output, &output, err);
    if (!status) {
        print_line(stderr, "Wrote %s values to %s", kiln_shape_print(&output.shape).text,
                   args->output);
        status = report_json(results, json_pack("{so}", "shape", json_shape(&output.shape)), err);
    }
    kiln_array_free(&output);
    kiln_array_free(&input);
    kiln_device_free(device);
    kiln_model_free(model);
    return status;
}

const command run_command = {
    .name = "run",
    .operands = {"MODEL"},
    .summary = "run a model on a raw tensor",
    .description = "Runs a model on a NumPy array, with no resizing or scaling. The output has a\n"
                   "batch axis only if the input has one.\n\n" MODEL_HELP,
    .example = "net.cfg --input x.npy --output y.npy --layer 4",
    .options = {{OPTION_INPUT, .required = true},
                {OPTION_OUTPUT, .required = true},
                {OPTION_LAYER},
                {OPTION_WEIGHTS},
                {OPTION_DEVICE},
                {OPTION_THREADS},
                {OPTION_PRECISION},
                {OPTION_TUNE},
                {OPTION_JSON}},
    .run = run_tensor,
};
