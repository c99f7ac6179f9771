/* Whole files and paths. */
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdio.h>

typedef struct kiln_path {
    char text[PATH_MAX];
} kiln_path;

/* Builds a path as printf() would, and fails if it is too long. */
kiln_status kiln_path_format(kiln_path *out, kiln_error *err, const char *format, ...)
    KILN_PRINTF(3);

const char *kiln_path_name(const char *path);      /* after the last slash */
const char *kiln_path_extension(const char *path); /* from the name's last dot, else its end */
bool kiln_has_extension(const char *path, const char *extension); /* in any case */

bool kiln_is_file(const char *path);
bool kiln_is_folder(const char *path);
bool kiln_is_same_file(const char *path, const char *other); /* false if either is missing */

/* Creates the folder and those above it, as far as they are missing. */
kiln_status kiln_make_folder(const char *path, kiln_error *err);

/* The caller frees *out, which has a zero byte after its *size bytes. */
kiln_status kiln_file_read(const char *path, char **out, size_t *size, kiln_error *err);

/* A file that takes its name only once it is whole and on the disk. Write to `stream` without
 * checking: kiln_output_commit() reports any failure. */
typedef struct kiln_output {
    FILE *stream;
    kiln_path path, temporary;
    bool expendable; /* set it for a file that is easy to make again, to skip the wait for the disk
                      */
} kiln_output;

kiln_status kiln_output_open(const char *path, kiln_output *out, kiln_error *err);

/* Both close the stream. Unless the commit succeeds, an older file of that name stays as it was. */
kiln_status kiln_output_commit(kiln_output *output, kiln_error *err);
void kiln_output_discard(kiln_output *output);
