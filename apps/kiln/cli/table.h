/* Text in aligned columns. */
#pragma once

#include "base/error.h"
#include "data/listing.h"

#include <stdio.h>

typedef struct table_column {
    const char *heading;
    enum { ALIGN_LEFT, ALIGN_RIGHT } alignment;
} table_column;

typedef struct table {
    const table_column *columns;
    int column_count;
    kiln_strings cells;
    bool out_of_memory;
} table;

table table_start(const table_column *columns, int count);

/* Fills the next cell, row by row. table_finish() reports any failure. */
void table_add(table *t, const char *format, ...) KILN_PRINTF(2);

/* Prints the table, unless `stream` is NULL, and frees it. */
kiln_status table_finish(table *t, FILE *stream, kiln_error *err);
