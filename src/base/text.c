#include "base/text.h"

#include "base/file.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

kiln_status kiln_lines_open(const char *path, kiln_lines *out, kiln_error *err)
{
    *out = (kiln_lines){};
    char *text;
    size_t size;
    KILN_TRY(kiln_file_read(path, &text, &size, err));
    const bool utf16 = strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0;
    if (utf16 || memchr(text, 0, size)) {
        free(text);
        return kiln_fail(err, KILN_BAD_FILE, "%s:1: this is %s; save it as UTF-8 text", path,
                         utf16 ? "UTF-16" : "UTF-16 or a binary file");
    }
    out->text = text;
    out->next = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    return KILN_OK;
}

char *kiln_lines_next(kiln_lines *lines)
{
    char *line = lines->next;
    if (!line || !*line) return nullptr;
    char *end = line + strcspn(line, "\r\n");
    lines->next = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
    *end = 0;
    lines->number++;
    return line;
}

void kiln_lines_close(kiln_lines *lines)
{
    free(lines->text);
    *lines = (kiln_lines){};
}

/* Of the blank that starts the text, in bytes; 0 if none does. */
static size_t blank_length(const char *text)
{
    return *text == ' ' || *text == '\t' ? 1 : strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

char *kiln_trim(char *text)
{
    while (blank_length(text))
        text += blank_length(text);
    char *end = text;
    for (char *at = text; *at;)
        if (blank_length(at))
            at += blank_length(at);
        else
            end = ++at;
    *end = 0;
    return text;
}

bool kiln_is_utf8(const char *text)
{
    json_t *string = json_string(text);
    json_decref(string);
    return string != nullptr;
}

enum { LONGEST_WORD = 63 };

static int edit_distance(const char *a, const char *b)
{
    const int length = (int)strnlen(b, LONGEST_WORD);
    int row[LONGEST_WORD + 1];
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; a[i] && i < LONGEST_WORD; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            const int replaced = diagonal + ((a[i] | 0x20) != (b[j - 1] | 0x20));
            diagonal = row[j];
            row[j] = KILN_MIN(replaced, KILN_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *kiln_nearest_word(const char *typed, const char *const *words, int count)
{
    const char *nearest = nullptr;
    int least = 2 + (int)strnlen(typed, LONGEST_WORD) / 4;
    for (int i = 0; i < count; i++) {
        const int distance = edit_distance(typed, words[i]);
        if (distance < least) {
            least = distance;
            nearest = words[i];
        }
    }
    return nearest;
}
