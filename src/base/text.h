/* Lines, numbers and names in the text files that users write. Nothing follows the locale. */
#pragma once

#include "base/error.h"

#include <stdarg.h>

/* As snprintf(). */
int kiln_format(char *buffer, size_t size, const char *format, ...) KILN_PRINTF(3);
int kiln_vformat(char *buffer, size_t size, const char *format, va_list args);

/* As strtod(). */
double kiln_parse_number(const char *text, char **end);

/* A whole text file, read line by line. */
typedef struct kiln_lines {
    char *text, *next;
    int number; /* of the line last returned, from 1 */
} kiln_lines;

/* Drops a UTF-8 byte order mark, and refuses UTF-16 and binary files by name. */
kiln_status kiln_lines_open(const char *path, kiln_lines *out, kiln_error *err);

/* The next line without its ending (LF, CRLF or CR), or NULL. The caller may change it, and it
 * lasts until kiln_lines_close(). */
char *kiln_lines_next(kiln_lines *lines);
void kiln_lines_close(kiln_lines *lines);

/* Cuts spaces, tabs and no-break spaces from both ends, in place. */
char *kiln_trim(char *text);

bool kiln_is_utf8(const char *text);

/* Whether they are equal but for the case of ASCII letters. */
bool kiln_same_word(const char *a, const char *b);

/* The one of `words` that `typed` is most likely a slip for, or NULL if none is close. */
const char *kiln_nearest_word(const char *typed, const char *const *words, int count);
