/* Tables of numbers as text. */
#include "base/list.h"
#include "base/text.h"
#include "data/arrays/upload.h"

#include <kiln/readers.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct table {
    char separator;
    size_t columns;
    int first_line;           /* which set both */
    KILN_LIST(char *) fields; /* of the line at hand */
    KILN_LIST(double) values;
} table;

/* The first `wanted` outside quotes, or the line's end. */
static char *find_unquoted(char *text, char wanted)
{
    for (bool quoted = false; *text && (quoted || *text != wanted); text++)
        quoted ^= *text == '"';
    return text;
}

static char separator_of(char *line)
{
    return *find_unquoted(line, '\t') ? '\t' : *find_unquoted(line, ';') ? ';' : ',';
}

static char *unquoted(char *field)
{
    field = kiln_trim(field);
    const size_t length = strlen(field);
    if (length < 2 || field[0] != '"' || field[length - 1] != '"') return field;
    field[length - 1] = 0;
    return kiln_trim(field + 1);
}

static bool split(table *t, char *line)
{
    t->fields.count = 0;
    for (bool more = true; more;) {
        char *end = find_unquoted(line, t->separator);
        more = *end;
        *end = 0;
        if (!KILN_PUSH(t->fields, unquoted(line))) return false;
        line = end + 1;
    }
    while (t->fields.count > 1 && !*t->fields.items[t->fields.count - 1])
        t->fields.count--; /* some programs end each row with a separator */
    return true;
}

/* Only decimal notation: strtod() would take hexadecimal, "nan" and "inf" too. */
static bool parse(const char *field, double *value)
{
    char *end;
    *value = kiln_parse_number(field, &end);
    return *field && !*end && !field[strspn(field, "0123456789+-.eE")] && isfinite(*value);
}

/* A row of malformed numbers, such as 1,5;2,5, must not pass for one. */
static bool is_header(const table *t)
{
    for (size_t i = 0; i < t->fields.count; i++) {
        const char *field = t->fields.items[i];
        if (strpbrk(field, "0123456789") && !field[strspn(field, "0123456789+-.,% ")]) return false;
        if (parse(field, &(double){})) return false;
    }
    return true;
}

static kiln_status take_numbers(table *t, kiln_error *err)
{
    if (t->fields.count != t->columns)
        return kiln_fail(err, KILN_BAD_FILE, "it has %zu fields, but line %d has %zu%s",
                         t->fields.count, t->first_line, t->columns,
                         t->values.count                ? ""
                         : t->fields.count > t->columns ? "; skip any lines above the table"
                                                        : "; is a column empty?");
    for (size_t i = 0; i < t->columns; i++) {
        const char *field = t->fields.items[i];
        double value;
        if (!*field) return kiln_fail(err, KILN_BAD_FILE, "column %zu is empty", i + 1);
        if (!parse(field, &value))
            return kiln_fail(
                err, KILN_BAD_FILE, "column %zu has \"%.40s\", which is not a finite number%s",
                i + 1, field,
                strchr(field, ',') ? "; write it with a decimal point and no commas" : "");
        if (!KILN_PUSH(t->values, value)) return kiln_out_of_memory(err);
    }
    return KILN_OK;
}

static kiln_status take_line(table *t, char *line, int number, kiln_error *err)
{
    if (!line[strspn(line, " \t,;\"")]) return KILN_OK;
    if (!t->columns) t->separator = separator_of(line);
    if (!split(t, line)) return kiln_out_of_memory(err);
    if (t->columns) return take_numbers(t, err);
    t->columns = t->fields.count;
    t->first_line = number;
    return is_header(t) ? KILN_OK : take_numbers(t, err);
}

kiln_status kiln_read_csv(const char *path, int skipped_lines, kiln_device *device,
                          kiln_tensor **out, kiln_error *err)
{
    *out = nullptr;
    kiln_lines lines;
    KILN_TRY(kiln_lines_open(path, &lines, err));
    table t = {};
    kiln_status status = KILN_OK;
    for (char *line; !status && (line = kiln_lines_next(&lines));)
        if (lines.number > skipped_lines) status = take_line(&t, line, lines.number, err);
    if (status)
        kiln_error_prefix(err, "%s:%d: ", path, lines.number);
    else if (!t.values.count || !t.columns)
        status = kiln_fail(err, KILN_BAD_FILE, "%s has no rows of numbers", path);
    else
        status = kiln_upload(device, KILN_F64,
                             KILN_SHAPE((int64_t)(t.values.count / t.columns), (int64_t)t.columns),
                             t.values.items, out, err);
    kiln_lines_close(&lines);
    free(t.fields.items);
    free(t.values.items);
    return status;
}
