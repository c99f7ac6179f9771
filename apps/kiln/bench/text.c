/* A measurement as text. */
#include "base/view.h"
#include "bench/measurement.h"
#include "cli/console.h"
#include "cli/setup.h"
#include "cli/table.h"

static void add_label(table *t, const kiln_kernel_label *label)
{
    table_add(t, label->layer >= 0 ? "%d" : "", label->layer);
    table_add(t, "%s", label->op);
    table_add(t, "%s", label->kernel);
    table_add(t, "%s", kiln_shape_print(&label->output).text);
}

static kiln_status print_kernels(const measurement *m, FILE *stream, kiln_error *err)
{
    static const table_column columns[] = {
        {"Layer", ALIGN_RIGHT},
        {"Op"},
        {"Kernel"},
        {"Output", ALIGN_RIGHT},
        {"ms", ALIGN_RIGHT},
        {"Spread", ALIGN_RIGHT},
        {"Share", ALIGN_RIGHT},
        {"GFLOP/s", ALIGN_RIGHT},
        {"GB/s", ALIGN_RIGHT},
        {"Roofline", ALIGN_RIGHT},
        {"Bound"},
    };
    const double total_ms = kernels_ms(m);
    table t = table_start(columns, KILN_LENGTH(columns));
    for (int i = 0; i < m->timing.kernel_count; i++) {
        const kiln_kernel_time *kernel = &m->timing.kernels[i];
        add_label(&t, &kernel->label);
        table_add(&t, "%.4f", kernel->ms);
        table_add(&t, "%.1f%%", 100 * kernel->spread_ms / kernel->ms);
        table_add(&t, "%.1f%%", 100 * kernel->ms / total_ms);
        table_add(&t, kernel->flops > 0 ? "%.1f" : "", kernel->flops / kernel->ms / 1e6);
        table_add(&t, "%.1f", kernel->bytes / kernel->ms / 1e6);
        table_add(&t, "%.0f%%", 100 * roofline_share(m, kernel));
        table_add(&t, is_compute_bound(m, kernel) ? "compute" : "memory");
    }
    KILN_TRY(table_finish(&t, stream, err));
    print_blank_line(stream);
    print_line(stream, "Kernels:  %d, which take %.3f ms one by one", m->timing.kernel_count,
               total_ms);
    print_line(stream, "Roofline: %.1f GFLOP/s and %.1f GB/s, as measured now",
               m->roofline.flops_per_second / 1e9, m->roofline.bytes_per_second / 1e9);
    return KILN_OK;
}

static kiln_status print_failures(const kiln_timing *timing, FILE *stream, kiln_error *err)
{
    static const table_column columns[] = {
        {"Layer", ALIGN_RIGHT},
        {"Op"},
        {"Kernel"},
        {"Output", ALIGN_RIGHT},
        {"Wrong values", ALIGN_RIGHT},
        {"Error / tolerance", ALIGN_RIGHT},
    };
    table t = table_start(columns, KILN_LENGTH(columns));
    for (int i = 0; i < timing->check_count; i++) {
        const kiln_kernel_check *check = &timing->checks[i];
        if (check->passed) continue;
        add_label(&t, &check->label);
        table_add(&t, "%s", format_count((uint64_t)check->wrong).text);
        table_add(&t, "%.3g", check->error);
    }
    print_blank_line(stream);
    return table_finish(&t, stream, err);
}

kiln_status print_measurement(const measurement *m, FILE *stream, kiln_error *err)
{
    const kiln_timing *timing = &m->timing;
    const int64_t *input = timing->input.dims;
    if (timing->kernel_count) KILN_TRY(print_kernels(m, stream, err));
    print_line(stream, "Device:   %s", label_device(m->device).text);
    print_line(stream, "Work:     %s at %dx%d, batch %d, %s", work_name(m->work), (int)input[3],
               (int)input[2], (int)input[0], kiln_dtype_name(timing->dtype));
    print_line(stream, "Memory:   %s", format_bytes(timing->device_bytes).text);
    print_line(stream, "Time:     %.3f ms (median; from %.3f to %.3f), %.1f images/s", timing->ms,
               timing->fastest_ms, timing->slowest_ms, images_per_second(m));
    if (!timing->check_count) return KILN_OK;
    const int failed = failed_checks(m);
    print_line(stream, "Check:    %d of %d kernels agree with their references",
               timing->check_count - failed, timing->check_count);
    return failed ? print_failures(timing, stream, err) : KILN_OK;
}
