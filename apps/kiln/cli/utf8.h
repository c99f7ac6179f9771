/* File and class names are arbitrary bytes, but terminals, JSON and fonts need valid UTF-8. */
#pragma once

/* The caller frees what these return, which is NULL if memory ran out. */

/* Puts U+FFFD for each byte that is not part of a character. */
char *utf8_repair(const char *text);

/* Spells such bytes as \xNN, and control characters too, which a terminal would obey. */
char *utf8_printable(const char *text);

int utf8_characters(const char *valid_text);
