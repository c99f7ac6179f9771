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

kiln_status kiln_names_read(const char *path, const char ***out, int *count, kiln_error *err)
{
    *out = NULL;
    *count = 0;
    kiln_lines lines;
    KILN_TRY(kiln_lines_open(path, &lines, err));
    KILN_LIST(const char *) names = {0};
    kiln_status status = KILN_OK;
    for (char *line; !status && (line = kiln_lines_next(&lines));) {
        line = kiln_trim(line);
        if (*line) *count = lines.number;
        if (!kiln_is_utf8(line))
            status =
                kiln_fail(err, KILN_BAD_FILE, "%s:%d: this is not UTF-8; save it as UTF-8 text",
                          path, lines.number);
        else if (!KILN_PUSH(names, line))
            status = kiln_out_of_memory(err);
    }
    if (!status) status = kiln_names_copy(names.items, *count, out, err);
    free(names.items);
    kiln_lines_close(&lines);
    return status;
}
