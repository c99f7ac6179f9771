/* The names of classes. Each list is one allocation, which the caller frees. */
#pragma once

#include "base/error.h"

/* A .names file: a name a line. Blank lines count, as in Darknet, except at the end. */
kiln_status kiln_names_read(const char *path, const char ***out, int *count, kiln_error *err);

/* A class gets its number for a name if `names` is NULL or its name is empty. */
kiln_status kiln_names_copy(const char *const *names, int count, const char ***out,
                            kiln_error *err);
