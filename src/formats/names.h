/* The names of classes. Each list of names is one allocation, which the caller frees. */
#pragma once

#include "base/list.h"
#include "base/text.h"

/* A .names file's trimmed lines, without the blank ones at its end. */
typedef struct kiln_name_lines {
    kiln_lines file;
    KILN_LIST(const char *) lines;
    size_t named; /* lines that are not blank */
    /* Darknet counts a blank line as a class. The stated count tells whether that was meant. */
    bool blanks_count;
} kiln_name_lines;

/* `classes` is the stated count, or 0. The caller closes *out, also after a failure. */
kiln_status kiln_name_lines_open(const char *path, int classes, kiln_name_lines *out,
                                 kiln_error *err);
void kiln_name_lines_close(kiln_name_lines *names);

/* A .names file has a name a line, for exactly `classes` classes. A blank line before the last name
 * is a class, as in Darknet, only if the count needs it. */
kiln_status kiln_names_read(const char *path, int classes, const char ***out, kiln_error *err);

/* A class gets its number for a name if `names` is NULL or its name is empty. */
kiln_status kiln_names_copy(const char *const *names, int count, const char ***out,
                            kiln_error *err);
