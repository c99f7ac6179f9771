#include "bench/measurement.h"
#include "cli/console.h"
#include "cli/setup.h"
#include "commands.h"
#include "formats/model.h"

#include <kiln/train.h>

static bool has_yolo_head(const kiln_model *model)
{
    for (int i = 0; i < model->info.layers; i++)
        if (strcmp(model->layers[i].kind, "yolo") == 0) return true;
    return false;
}

static kiln_status time_model(const arguments *args, kiln_run_options options, unsigned extras,
                              measurement *m, kiln_error *err)
{
    kiln_model *model;
    KILN_TRY(load_model(args, KILN_WEIGHTS_OPTIONAL, &model, err));
    kiln_status status;
    if (!args->train) {
        m->work = INFERENCE;
        status = kiln_time_inference(model, m->device, &options, extras, &m->timing, err);
    } else if (has_yolo_head(model)) {
        m->work = TRAINING_STEP;
        if (!options.batch) options.batch = model->recipe.batch;
        status = kiln_time_training(model, m->device, &options, extras, &m->timing, err);
    } else {
        m->work = FORWARD_AND_BACKWARD;
        if (!options.batch)
            options.batch = model->recipe.batch / KILN_MAX(model->recipe.subdivisions, 1);
        status = kiln_time_gradients(model, m->device, &options, extras, &m->timing, err);
    }
    kiln_model_free(model);
    return status;
}

static kiln_status time_dnnmark(const arguments *args, kiln_run_options run, unsigned extras,
                                measurement *m, kiln_error *err)
{
    if (args->weights)
        return kiln_fail(err, KILN_INVALID,
                         "a .dnnmark file takes no --weights; its own are random");
    const kiln_dnnmark_options options = {run, args->size.width, args->size.height, args->train,
                                          printed_notices()};
    m->work = args->train ? FORWARD_AND_BACKWARD : FORWARD;
    return kiln_time_dnnmark(m->source, m->device, &options, extras, &m->timing, err);
}

static kiln_status measure(const arguments *args, bool each_kernel, measurement *m, kiln_error *err)
{
    kiln_run_options options = run_options(args);
    if (!args->no_tune) options.tuning = KILN_TUNE_NOW;
    const unsigned extras =
        (each_kernel ? KILN_TIME_KERNELS : 0) | (args->bench.check ? KILN_CHECK_KERNELS : 0);
    KILN_TRY(kiln_device_open(args->device, args->threads, &m->device, err));
    KILN_TRY((kiln_has_extension(m->source, ".dnnmark") ? time_dnnmark : time_model)(
        args, options, extras, m, err));
    if (!each_kernel) return KILN_OK;
    return kiln_measure_roofline(m->device, m->timing.dtype, options.tuning, &m->roofline, err);
}

static kiln_status present(const arguments *args, const measurement *m, const json_t *old,
                           report *results, kiln_error *err)
{
    KILN_TRY(print_measurement(m, results->text, err));
    json_t *result = measurement_json(m);
    if (!result) return kiln_out_of_memory(err);
    const kiln_status compared =
        old ? compare_results(args->bench.compare, old, result, results->text, err) : KILN_OK;
    KILN_TRY(report_json(results, result, err));
    KILN_TRY(compared);
    if (args->bench.trace) KILN_TRY(save_trace(m, args->bench.trace, err));
    if (args->bench.roofline) KILN_TRY(save_roofline(m, args->bench.roofline, err));
    if (!failed_checks(m)) return KILN_OK;
    return kiln_fail(err, KILN_DEVICE_ERROR, "%s failed the check",
                     count_of(failed_checks(m), "kernel").text);
}

static kiln_status bench(const arguments *args, report *results, kiln_error *err)
{
    measurement m = {.source = args->operands[0]};
    json_t *old = nullptr;
    kiln_status status =
        args->bench.compare ? load_result(args->bench.compare, &old, err) : KILN_OK;
    const bool each_kernel = args->layers || args->bench.roofline || args->bench.trace ||
                             json_object_get(old, "kernels");
    if (!status) status = measure(args, each_kernel, &m, err);
    if (!status) status = present(args, &m, old, results, err);
    json_decref(old);
    kiln_timing_free(&m.timing);
    kiln_device_free(m.device);
    return status;
}

const command bench_command = {
    .name = "bench",
    .operands = {"MODEL"},
    .summary = "time a model, whole or layer by layer",
    .description = "Times a model from an input on the device to its raw heads. A model without\n"
                   "weights gets random ones.\n\n"
                   "MODEL is a Darknet .cfg, a folder that 'kiln train' wrote, a built-in model\n"
                   "(such as nano), an .onnx file, or a .dnnmark file of layers.\n",
    .example = "small --batch 8 --layers",
    .options = {{OPTION_TRAIN, "time training steps, or forward and backward passes"},
                {OPTION_LAYERS},
                {OPTION_ROOFLINE},
                {OPTION_TRACE},
                {OPTION_CHECK},
                {OPTION_COMPARE},
                {OPTION_WEIGHTS},
                {OPTION_SIZE},
                {OPTION_BATCH, "images at once (default: 1; with --train, the model's)"},
                {OPTION_DEVICE},
                {OPTION_THREADS},
                {OPTION_PRECISION},
                {OPTION_TUNE, "time the kernels first, and use the fastest (default)"},
                {OPTION_NO_TUNE},
                {OPTION_JSON}},
    .run = bench,
};
