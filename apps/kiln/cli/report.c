#include "cli/report.h"

#include "cli/utf8.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

kiln_status report_open(const char *json_path, report *out, kiln_error *err)
{
    *out = (report){.text = stdout};
    if (!json_path) return KILN_OK;
    if (strcmp(json_path, "-") == 0) {
        *out = (report){.json = stdout};
        return KILN_OK;
    }
    /* The file may belong in a folder that the command has yet to make. */
    kiln_path folder;
    const int folder_length = (int)(kiln_path_name(json_path) - json_path);
    KILN_TRY(kiln_path_format(&folder, err, "%.*s.", folder_length, json_path));
    KILN_TRY(kiln_make_folder(folder.text, err));
    KILN_TRY(kiln_output_open(json_path, &out->json_file, err));
    out->json = out->json_file.stream;
    return KILN_OK;
}

char *json_line(json_t *value)
{
    /* Fifteen digits hide the error of binary fractions; ASCII is safe on any terminal. */
    char *line = value ? json_dumps(value, JSON_REAL_PRECISION(15) | JSON_ENSURE_ASCII) : nullptr;
    json_decref(value);
    return line;
}

void report_json_line(report *results, const char *line)
{
    if (!results->json) return;
    fputs(line, results->json);
    fputc('\n', results->json);
    results->has_json = true;
}

kiln_status report_json(report *results, json_t *value, kiln_error *err)
{
    char *line = json_line(value);
    if (!line) return kiln_out_of_memory(err);
    report_json_line(results, line);
    free(line);
    return KILN_OK;
}

static bool flushed(FILE *stream)
{
    return fflush(stream) == 0 && !ferror(stream);
}

kiln_status report_flush(report *results, kiln_error *err)
{
    if (!flushed(stdout)) return kiln_fail_errno(err, "write", "to standard output");
    if (results->json_file.stream && !flushed(results->json_file.stream))
        return kiln_fail_errno(err, "write", results->json_file.path.text);
    return KILN_OK;
}

kiln_status report_close(report *results, kiln_error *err)
{
    kiln_status status = KILN_OK;
    if (results->json_file.stream && results->has_json)
        status = kiln_output_commit(&results->json_file, err);
    kiln_output_discard(&results->json_file);
    return status ? status : report_flush(results, err);
}

json_t *json_text(const char *text)
{
    char *valid = utf8_repair(text);
    json_t *string = json_string_nocheck(valid);
    free(valid);
    return string;
}

json_t *json_rounded(double value, int decimals)
{
    const double scale = pow(10, decimals), rounded = round(value * scale) / scale;
    return isfinite(rounded) ? json_real(rounded) : json_null();
}

json_t *json_shape(const kiln_shape *shape)
{
    json_t *dims = json_array();
    for (int axis = 0; axis < shape->rank; axis++)
        json_push(&dims, json_integer(shape->dims[axis]));
    return dims;
}

void json_push(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) == 0) return;
    json_decref(*array);
    *array = nullptr;
}
