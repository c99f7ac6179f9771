/* The names of classes. Each list is one allocation, which the caller frees. */
#pragma once

#include "base/error.h"

/* A .names file has a name a line, for exactly `classes` classes. A blank line before the last name
 * is a class, as in Darknet, only if the count needs it. */
kiln_status kiln_names_read(const char *path, int classes, const char ***out, kiln_error *err);

/* A class gets its number for a name if `names` is NULL or its name is empty. */
kiln_status kiln_names_copy(const char *const *names, int count, const char ***out,
                            kiln_error *err);
