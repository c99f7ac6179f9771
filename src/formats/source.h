/* Finds the files that a model's name stands for. */
#pragma once

#include "base/file.h"

typedef struct kiln_built_in {
    const char *name, *text;
} kiln_built_in;

/* Ends with a NULL name. */
extern const kiln_built_in kiln_built_ins[];

typedef struct kiln_source {
    kiln_path cfg;            /* or the built-in's name */
    const char *text;         /* of a built-in, else NULL */
    kiln_path weights, names; /* where they would be; empty for a built-in */
} kiln_source;

kiln_status kiln_source_find(const char *name, kiln_source *out, kiln_error *err);
