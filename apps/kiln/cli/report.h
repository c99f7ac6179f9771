/* Where a command's results go: text for people, JSON for programs, or both. */
#pragma once

#include "base/file.h"

#include <jansson.h>

typedef struct report {
    FILE *text; /* stdout, or NULL if the JSON goes there */
    FILE *json; /* NULL unless it was asked for */
    kiln_output json_file;
    bool has_json;
} report;

/* `json_path` may be "-" for stdout, or NULL. */
kiln_status report_open(const char *json_path, report *out, kiln_error *err);

/* Writes `value` as one line if JSON was asked for, and releases it. NULL stands for a value that
 * there was no memory for. */
kiln_status report_json(report *results, json_t *value, kiln_error *err);

/* The same in two halves, of which any thread may run the first. The caller frees the line. */
char *json_line(json_t *value);
void report_json_line(report *results, const char *line);

/* Hands on what was written so far, and fails if any of it was lost. */
kiln_status report_flush(report *results, kiln_error *err);

/* An older JSON file is replaced only if there is something to replace it with. */
kiln_status report_close(report *results, kiln_error *err);

/* A string of any bytes. */
json_t *json_text(const char *text);

/* A number that prints with no more decimals than asked for, or null if it is not finite. */
json_t *json_rounded(double value, int decimals);

json_t *json_shape(const kiln_shape *shape);

/* Takes over `item`. If memory ran out, releases *array and leaves it NULL. */
void json_push(json_t **array, json_t *item);
