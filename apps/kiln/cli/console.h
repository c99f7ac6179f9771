/* Text for people. Whatever holds a user's words goes through here, to be made safe to show. */
#pragma once

#include "base/file.h"

#include <stdarg.h>

/* The formatted text as utf8_printable() gives it. */
char *format_printable(const char *format, va_list args);

/* Adds the line's end. Does nothing if `stream` is NULL. */
void print_line(FILE *stream, const char *format, ...) KILN_PRINTF(2);
void print_blank_line(FILE *stream);
void print_error(const kiln_error *err);

/* Prints the library's remarks to stderr. */
kiln_notices printed_notices(void);

bool is_terminal(FILE *stream);
int terminal_columns(void);

/* A line on stderr, which must be a terminal, that stays until the next one replaces it. */
void show_status(const char *text);
void clear_status(void);

typedef struct short_text {
    char text[32];
} short_text;

short_text format_duration(double seconds);            /* "4.2 s", "3 min 05 s" */
short_text format_bytes(uint64_t bytes);               /* "23.1 MiB" */
short_text format_count(uint64_t count);               /* "1,234,567" */
short_text count_of(uint64_t count, const char *noun); /* "1 image", "2 images", "3 classes" */

/* Quoted, if a shell needs that to read it as one word. */
kiln_path shell_word(const char *text);
