#include "formats/names.h"

#include "base/list.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { NUMBER_ROOM = 12 };

kiln_status kiln_names_copy(const char *const *names, int count, const char ***out, kiln_error *err)
{
    *out = NULL;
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

typedef KILN_LIST(const char *) name_list;

/* Leaves out the blank lines at the end, and counts the lines that are not blank. */
static kiln_status read_lines(kiln_lines *lines, const char *path, name_list *out, int *named,
                              kiln_error *err)
{
    size_t through_last = 0;
    for (char *line; (line = kiln_lines_next(lines));) {
        line = kiln_trim(line);
        if (!kiln_is_utf8(line))
            return kiln_fail(err, KILN_BAD_FILE, "%s:%d: this is not UTF-8; save it as UTF-8 text",
                             path, lines->number);
        if (!KILN_PUSH(*out, line)) return kiln_out_of_memory(err);
        if (*line) through_last = out->count;
        *named += *line != 0;
    }
    out->count = through_last;
    return KILN_OK;
}

kiln_status kiln_names_read(const char *path, int classes, const char ***out, kiln_error *err)
{
    *out = NULL;
    kiln_lines lines;
    KILN_TRY(kiln_lines_open(path, &lines, err));
    name_list names = {0};
    int named = 0;
    kiln_status status = read_lines(&lines, path, &names, &named, err);
    if (!status && named == classes) {
        for (size_t i = 0, kept = 0; i < names.count; i++)
            if (*names.items[i]) names.items[kept++] = names.items[i];
    } else if (!status && names.count != (size_t)classes) {
        status = kiln_fail(err, KILN_BAD_FILE, "%s has %d name%s, but the model has %d class%s", path,
                           named, named == 1 ? "" : "s", classes, classes == 1 ? "" : "es");
    }
    if (!status) status = kiln_names_copy(names.items, classes, out, err);
    free(names.items);
    kiln_lines_close(&lines);
    return status;
}
