/* Finds what has become slower since an earlier result. */
#include "bench/measurement.h"
#include "cli/console.h"
#include "cli/table.h"

#include <math.h>
#include <stdlib.h>

/* Two runs differ by more than the samples of one do, however steady those are. */
static const double LEAST_CHANGE = 0.03;

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

kiln_status load_result(const char *path, json_t **out, kiln_error *err)
{
    char *text;
    size_t size;
    KILN_TRY(kiln_file_read(path, &text, &size, err));
    json_error_t fault;
    *out = json_loadb(text, size, 0, &fault);
    free(text);
    if (!*out) return kiln_fail(err, KILN_BAD_FILE, "%s:%d: %s", path, fault.line, fault.text);
    if (number(*out, "ms") > 0) return KILN_OK;
    return kiln_fail(err, KILN_BAD_FILE,
                     "%s has no \"ms\", so 'kiln bench --json' did not write it", path);
}

/* 1 if `now` is slower by more than chance explains, -1 if it is faster, else 0. */
static int change(const json_t *old, const json_t *now)
{
    const double before = number(old, "ms"), growth = number(now, "ms") - before;
    const double chance =
        fmax(number(old, "spread_ms") + number(now, "spread_ms"), LEAST_CHANGE * before);
    return (growth > chance) - (growth < -chance);
}

static bool agree_on(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool same_step(const json_t *a, const json_t *b)
{
    return agree_on(a, b, "layer") && agree_on(a, b, "op") && agree_on(a, b, "output");
}

/* A layer may have several steps of one kind, which pair up in order. */
static const json_t *counterpart(const json_t *old_kernels, const json_t *kernels, size_t index)
{
    const json_t *kernel = json_array_get(kernels, index);
    int earlier = 0;
    for (size_t i = 0; i < index; i++)
        earlier += same_step(json_array_get(kernels, i), kernel);
    for (size_t i = 0; i < json_array_size(old_kernels); i++) {
        const json_t *old = json_array_get(old_kernels, i);
        if (same_step(old, kernel) && earlier-- == 0) return number(old, "ms") > 0 ? old : nullptr;
    }
    return nullptr;
}

static json_t *regression(const json_t *old, const json_t *now)
{
    return json_pack("{sO* sO* sO* sO* sf sf}", "layer", json_object_get(now, "layer"), "op",
                     json_object_get(now, "op"), "kernel", json_object_get(now, "kernel"),
                     "old_kernel", json_object_get(old, "kernel"), "ms", number(now, "ms"),
                     "old_ms", number(old, "ms"));
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static kiln_status print_regressions(const json_t *regressions, FILE *stream, kiln_error *err)
{
    static const table_column columns[] = {
        {"Layer", ALIGN_RIGHT},  {"Op"},
        {"Old kernel"},          {"Kernel"},
        {"Old ms", ALIGN_RIGHT}, {"ms", ALIGN_RIGHT},
        {"Change", ALIGN_RIGHT},
    };
    table t = table_start(columns, KILN_LENGTH(columns));
    for (size_t i = 0; i < json_array_size(regressions); i++) {
        const json_t *row = json_array_get(regressions, i);
        table_add(&t, json_is_integer(json_object_get(row, "layer")) ? "%.0f" : "",
                  number(row, "layer"));
        table_add(&t, "%s", text_of(row, "op"));
        table_add(&t, "%s", text_of(row, "old_kernel"));
        table_add(&t, "%s", text_of(row, "kernel"));
        table_add(&t, "%.4f", number(row, "old_ms"));
        table_add(&t, "%.4f", number(row, "ms"));
        table_add(&t, "%+.1f%%", 100 * (number(row, "ms") / number(row, "old_ms") - 1));
    }
    print_blank_line(stream);
    return table_finish(&t, stream, err);
}

kiln_status compare_results(const char *old_path, const json_t *old, json_t *now, FILE *stream,
                            kiln_error *err)
{
    static const char *const conditions[] = {"model", "work",  "device", "precision",
                                             "batch", "width", "height"};
    for (int i = 0; i < KILN_LENGTH(conditions); i++)
        if (json_object_get(old, conditions[i]) && !agree_on(old, now, conditions[i]))
            print_line(stderr, "%s was measured with another %s", old_path, conditions[i]);

    const json_t *old_kernels = json_object_get(old, "kernels");
    const json_t *kernels = json_object_get(now, "kernels");
    json_t *regressions = json_array();
    int paired = 0;
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        const json_t *before = counterpart(old_kernels, kernels, i);
        paired += before != nullptr;
        if (before && change(before, kernel) > 0)
            json_push(&regressions, regression(before, kernel));
    }
    static const char *const verdicts[] = {"faster", "unchanged", "slower"};
    const char *verdict = verdicts[change(old, now) + 1];
    if (json_object_set_new(now, "comparison",
                            json_pack("{sf ss so}", "old_ms", number(old, "ms"), "verdict", verdict,
                                      "regressions", regressions)))
        return kiln_out_of_memory(err);

    print_line(stream, "Compared: %s, %+.1f%% on the %.3f ms in %s", verdict,
               100 * (number(now, "ms") / number(old, "ms") - 1), number(old, "ms"), old_path);
    if (!old_kernels) return KILN_OK;
    print_line(stream, "Slower:   %zu of the %d kernels that both runs have",
               json_array_size(regressions), paired);
    return json_array_size(regressions) ? print_regressions(regressions, stream, err) : KILN_OK;
}
