/* A measurement as JSON: Kiln's own, and Chrome's trace format. */
#include "base/text.h"
#include "bench/measurement.h"
#include "cli/setup.h"

#include <stdlib.h>

enum { MS_DECIMALS = 6 };

/* Takes over `value`. If memory ran out, releases *object and leaves it NULL. */
static void put(json_t **object, const char *key, json_t *value)
{
    if (json_object_set_new(*object, key, value) == 0) return;
    json_decref(*object);
    *object = nullptr;
}

static json_t *label_json(const kiln_kernel_label *label)
{
    return json_pack("{so ss ss so}", "layer",
                     label->layer >= 0 ? json_integer(label->layer) : json_null(), "op", label->op,
                     "kernel", label->kernel, "output", json_shape(&label->output));
}

static json_t *kernel_json(const measurement *m, const kiln_kernel_time *kernel)
{
    json_t *row = label_json(&kernel->label);
    put(&row, "ms", json_rounded(kernel->ms, MS_DECIMALS));
    put(&row, "spread_ms", json_rounded(kernel->spread_ms, MS_DECIMALS));
    put(&row, "flops", json_rounded(kernel->flops, 0));
    put(&row, "bytes", json_rounded(kernel->bytes, 0));
    put(&row, "flops_per_second", json_rounded(1000 * kernel->flops / kernel->ms, 0));
    put(&row, "bytes_per_second", json_rounded(1000 * kernel->bytes / kernel->ms, 0));
    put(&row, "roofline_share", json_rounded(roofline_share(m, kernel), 4));
    put(&row, "bound", json_string(is_compute_bound(m, kernel) ? "compute" : "memory"));
    return row;
}

static void put_kernels(json_t **result, const measurement *m)
{
    json_t *kernels = json_array();
    for (int i = 0; i < m->timing.kernel_count; i++)
        json_push(&kernels, kernel_json(m, &m->timing.kernels[i]));
    put(result, "roofline",
        json_pack("{so so}", "flops_per_second", json_rounded(m->roofline.flops_per_second, 0),
                  "bytes_per_second", json_rounded(m->roofline.bytes_per_second, 0)));
    put(result, "kernels", kernels);
}

static json_t *checks_json(const kiln_timing *timing)
{
    json_t *checks = json_array();
    for (int i = 0; i < timing->check_count; i++) {
        const kiln_kernel_check *check = &timing->checks[i];
        json_t *row = label_json(&check->label);
        put(&row, "passed", json_boolean(check->passed));
        put(&row, "error", json_rounded(check->error, 4));
        put(&row, "wrong", json_integer(check->wrong));
        json_push(&checks, row);
    }
    return checks;
}

json_t *measurement_json(const measurement *m)
{
    const kiln_timing *timing = &m->timing;
    json_t *result = json_object();
    put(&result, "ms", json_rounded(timing->ms, MS_DECIMALS));
    put(&result, "spread_ms", json_rounded(timing->spread_ms, MS_DECIMALS));
    put(&result, "fastest_ms", json_rounded(timing->fastest_ms, MS_DECIMALS));
    put(&result, "slowest_ms", json_rounded(timing->slowest_ms, MS_DECIMALS));
    put(&result, "images_per_second", json_rounded(images_per_second(m), 1));
    put(&result, "model", json_text(m->source));
    put(&result, "work", json_string(work_name(m->work)));
    put(&result, "device", json_string(kiln_device_describe(m->device).id));
    put(&result, "precision", json_string(kiln_dtype_name(timing->dtype)));
    put(&result, "batch", json_integer(timing->input.dims[0]));
    put(&result, "width", json_integer(timing->input.dims[3]));
    put(&result, "height", json_integer(timing->input.dims[2]));
    put(&result, "device_bytes", json_integer((json_int_t)timing->device_bytes));
    if (timing->kernel_count) put_kernels(&result, m);
    if (timing->check_count) put(&result, "checks", checks_json(timing));
    return result;
}

/* The kernels were timed one by one, so the trace lays them end to end. */
static json_t *trace_json(const measurement *m)
{
    json_t *events = json_array();
    json_push(&events, json_pack("{ss ss si s{so}}", "name", "process_name", "ph", "M", "pid", 1,
                                 "args", "name", json_text(label_device(m->device).text)));
    double start_us = 0;
    for (int i = 0; i < m->timing.kernel_count; i++) {
        const kiln_kernel_time *kernel = &m->timing.kernels[i];
        const kiln_kernel_label *label = &kernel->label;
        const double us = 1000 * kernel->ms;
        char name[48];
        kiln_format(name, sizeof name, label->layer >= 0 ? "%s %d" : "%s", label->op, label->layer);
        json_push(&events, json_pack("{ss ss ss si si sf sf so}", "name", name, "cat", label->op,
                                     "ph", "X", "pid", 1, "tid", 1, "ts", start_us, "dur", us,
                                     "args", kernel_json(m, kernel)));
        start_us += us;
    }
    return json_pack("{so ss}", "traceEvents", events, "displayTimeUnit", "ms");
}

kiln_status save_trace(const measurement *m, const char *path, kiln_error *err)
{
    char *line = json_line(trace_json(m));
    if (!line) return kiln_out_of_memory(err);
    kiln_output file;
    kiln_status status = kiln_output_open(path, &file, err);
    if (!status) {
        fprintf(file.stream, "%s\n", line);
        status = kiln_output_commit(&file, err);
    }
    free(line);
    return status;
}
