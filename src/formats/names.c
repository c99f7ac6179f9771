#include "formats/names.h"

#include <stdlib.h>
#include <string.h>

enum { NUMBER_ROOM = 12 };

kiln_status kiln_names_copy(const char *const *names, int count, const char ***out, kiln_error *err)
{
    *out = nullptr;
    size_t bytes = 1 + count * (sizeof *names + NUMBER_ROOM);
    for (int i = 0; names && i < count; i++) {
        if (strpbrk(names[i], "\r\n") || !kiln_is_utf8(names[i]))
            return kiln_fail(err, KILN_INVALID, "the name of class %d is not one line of UTF-8", i);
        bytes += strlen(names[i]);
    }
    const char **copy = malloc(bytes);
    if (!copy) return kiln_out_of_memory(err);
    char *text = (char *)(copy + count);
    for (int i = 0; i < count; i++) {
        copy[i] = text;
        if (names && *names[i])
            text = stpcpy(text, names[i]) + 1;
        else
            text += kiln_format(text, NUMBER_ROOM, "%d", i) + 1;
    }
    *out = copy;
    return KILN_OK;
}

kiln_status kiln_name_lines_open(const char *path, int classes, kiln_name_lines *out,
                                 kiln_error *err)
{
    *out = (kiln_name_lines){};
    KILN_TRY(kiln_lines_open(path, &out->file, err));
    size_t through_last = 0;
    for (char *line; (line = kiln_lines_next(&out->file));) {
        line = kiln_trim(line);
        if (!kiln_is_utf8(line))
            return kiln_fail(err, KILN_BAD_FILE, "%s:%d: this is not UTF-8; save it as UTF-8 text",
                             path, out->file.number);
        if (!KILN_PUSH(out->lines, line)) return kiln_out_of_memory(err);
        if (*line) through_last = out->lines.count;
        out->named += *line != 0;
    }
    out->lines.count = through_last;
    out->blanks_count = through_last == (size_t)classes;
    return KILN_OK;
}

void kiln_name_lines_close(kiln_name_lines *names)
{
    free(names->lines.items);
    kiln_lines_close(&names->file);
}

kiln_status kiln_names_read(const char *path, int classes, const char ***out, kiln_error *err)
{
    *out = nullptr;
    kiln_name_lines names;
    kiln_status status = kiln_name_lines_open(path, classes, &names, err);
    const char **lines = names.lines.items;
    size_t kept = 0;
    for (size_t i = 0; i < names.lines.count; i++)
        if (*lines[i] || names.blanks_count) lines[kept++] = lines[i];
    if (!status && kept != (size_t)classes)
        status = kiln_fail(err, KILN_BAD_FILE, "%s has %zu name%s, but the model has %d class%s",
                           path, kept, kept == 1 ? "" : "s", classes, classes == 1 ? "" : "es");
    if (!status) status = kiln_names_copy(lines, classes, out, err);
    kiln_name_lines_close(&names);
    return status;
}
