/* Finds files: those under a folder, and those that a list names. */
#pragma once

#include "base/error.h"
#include "base/list.h"

/* Strings that the list owns. A zeroed one is empty. */
typedef KILN_LIST(char *) kiln_strings;

/* Appends a copy. */
kiln_status kiln_strings_add(kiln_strings *strings, const char *text, kiln_error *err);
void kiln_strings_free(kiln_strings *strings);

/* Whether the extension, in any case, is that of an image. */
bool kiln_is_image_name(const char *path);

/* These append to *out, which the caller frees with kiln_strings_free(), also after a failure. */

/* The files in `folder`, or at any depth under it, sorted, without hidden files and folders.
 * Finding none is not a failure. */
kiln_status kiln_list_files(const char *folder, bool deep, kiln_strings *out, kiln_error *err);

/* The same at any depth, for images alone. */
kiln_status kiln_list_images(const char *folder, kiln_strings *out, kiln_error *err);

/* The paths in a text file of one a line, in order. A relative path may start from the working
 * directory or from the list's folder. A path that leads to no file is kept, so that reading it
 * fails alone; an empty list is a failure. */
kiln_status kiln_read_image_list(const char *path, kiln_strings *out, kiln_error *err);

/* Orders elements of a kiln_strings for qsort() and bsearch(). */
int kiln_compare_strings(const void *left, const void *right);
