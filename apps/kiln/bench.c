#include "base/view.h"
#include "cli/console.h"
#include "cli/setup.h"
#include "cli/table.h"
#include "commands.h"
#include "formats/model.h"

#include <kiln/train.h>

enum { MS_DECIMALS = 5 };

typedef struct measurement {
    kiln_model_info model;
    kiln_device *device;
    int batch;
    bool training;
    kiln_timing timing;
} measurement;

static kiln_status print_kernels(const kiln_timing *timing, FILE *stream, kiln_error *err)
{
    static const table_column columns[] = {
        {"Layer", ALIGN_RIGHT},
        {"Op"},
        {"Kernel"},
        {"Output", ALIGN_RIGHT},
        {"ms", ALIGN_RIGHT},
        {"Share", ALIGN_RIGHT},
        {"GFLOP/s", ALIGN_RIGHT},
        {"GB/s", ALIGN_RIGHT},
    };
    double total_ms = 0;
    for (int i = 0; i < timing->kernel_count; i++)
        total_ms += timing->kernels[i].ms;
    table t = table_start(columns, KILN_LENGTH(columns));
    for (int i = 0; i < timing->kernel_count; i++) {
        const kiln_kernel_time *kernel = &timing->kernels[i];
        table_add(&t, kernel->layer >= 0 ? "%d" : "", kernel->layer);
        table_add(&t, "%s", kernel->op);
        table_add(&t, "%s", kernel->kernel);
        table_add(&t, "%s", kiln_shape_print(&kernel->output).text);
        table_add(&t, "%.4f", kernel->ms);
        table_add(&t, "%.1f%%", 100 * kernel->ms / total_ms);
        table_add(&t, kernel->flops > 0 ? "%.1f" : "", kernel->flops / kernel->ms / 1e6);
        table_add(&t, "%.1f", kernel->bytes / kernel->ms / 1e6);
    }
    KILN_TRY(table_finish(&t, stream, err));
    print_blank_line(stream);
    print_line(stream, "Kernels:  %d, which take %.3f ms one by one", timing->kernel_count,
               total_ms);
    return KILN_OK;
}

static double images_per_second(const measurement *m)
{
    return 1000 * m->batch / m->timing.ms;
}

static void print_summary(const measurement *m, FILE *stream)
{
    const kiln_timing *timing = &m->timing;
    print_line(stream, "Device:   %s", label_device(m->device).text);
    print_line(stream, "Work:     %s at %dx%d, batch %d, %s",
               m->training ? "a training step" : "inference", m->model.width, m->model.height,
               m->batch, kiln_dtype_name(timing->dtype));
    print_line(stream, "Memory:   %s", format_bytes(timing->device_bytes).text);
    print_line(stream, "Time:     %.3f ms (median; from %.3f to %.3f), %.1f images/s", timing->ms,
               timing->fastest_ms, timing->slowest_ms, images_per_second(m));
}

static json_t *kernels_json(const kiln_timing *timing)
{
    json_t *kernels = json_array();
    for (int i = 0; i < timing->kernel_count; i++) {
        const kiln_kernel_time *kernel = &timing->kernels[i];
        json_push(
            &kernels,
            json_pack("{so ss ss so so so so}", "layer",
                      kernel->layer >= 0 ? json_integer(kernel->layer) : json_null(), "op",
                      kernel->op, "kernel", kernel->kernel, "output", json_shape(&kernel->output),
                      "ms", json_rounded(kernel->ms, MS_DECIMALS), "flops",
                      json_rounded(kernel->flops, 0), "bytes", json_rounded(kernel->bytes, 0)));
    }
    return kernels;
}

static json_t *measurement_json(const measurement *m)
{
    const kiln_timing *timing = &m->timing;
    return json_pack(
        "{so so so so ss ss si si si sI so*}", "ms", json_rounded(timing->ms, MS_DECIMALS),
        "fastest_ms", json_rounded(timing->fastest_ms, MS_DECIMALS), "slowest_ms",
        json_rounded(timing->slowest_ms, MS_DECIMALS), "images_per_second",
        json_rounded(images_per_second(m), 1), "device", kiln_device_describe(m->device).id,
        "precision", kiln_dtype_name(timing->dtype), "batch", m->batch, "width", m->model.width,
        "height", m->model.height, "device_bytes", (json_int_t)timing->device_bytes, "kernels",
        timing->kernel_count ? kernels_json(timing) : NULL);
}

static kiln_status bench(const arguments *args, report *results, kiln_error *err)
{
    kiln_model *model;
    KILN_TRY(load_model(args, KILN_WEIGHTS_OPTIONAL, &model, err));
    kiln_run_options options = run_options(args);
    if (!args->no_tune) options.tuning = KILN_TUNE_NOW;
    if (!options.batch) options.batch = args->train ? model->recipe.batch : 1;
    measurement m = {
        .model = kiln_model_describe(model), .batch = options.batch, .training = args->train};

    kiln_status status = kiln_device_open(args->device, args->threads, &m.device, err);
    if (!status)
        status = (args->train ? kiln_time_training : kiln_time_inference)(
            model, m.device, &options, args->layers, &m.timing, err);
    if (!status && args->layers) status = print_kernels(&m.timing, results->text, err);
    if (!status) {
        print_summary(&m, results->text);
        status = report_json(results, measurement_json(&m), err);
    }
    kiln_timing_free(&m.timing);
    kiln_device_free(m.device);
    kiln_model_free(model);
    return status;
}

const command bench_command = {
    .name = "bench",
    .operands = {"MODEL"},
    .summary = "time a model, whole or layer by layer",
    .description = "Times a model from an input on the device to its raw heads. A model without\n"
                   "weights gets random ones.\n\n"
                   "MODEL is a Darknet .cfg, a folder that 'kiln train' wrote, or a built-in\n"
                   "model: nano or small.\n",
    .example = "small --batch 8 --layers",
    .options = {{OPTION_TRAIN},
                {OPTION_LAYERS},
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
