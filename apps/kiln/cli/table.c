#include "cli/table.h"

#include "cli/console.h"
#include "cli/utf8.h"

#include <stdlib.h>

enum { GAP = 2 };

table table_start(const table_column *columns, int count)
{
    table t = {.columns = columns, .column_count = count};
    for (int i = 0; i < count; i++)
        table_add(&t, "%s", columns[i].heading);
    return t;
}

void table_add(table *t, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *cell = format_printable(format, args);
    va_end(args);
    if (cell && KILN_PUSH(t->cells, cell)) return;
    free(cell);
    t->out_of_memory = true;
}

static void print_row(const table *t, char *const *cells, const int *widths, FILE *stream)
{
    int owed = 0; /* spaces are written only before text, so that no line ends in them */
    for (int i = 0; i < t->column_count; i++) {
        const int padding = widths[i] - utf8_characters(cells[i]);
        const int before = t->columns[i].alignment == ALIGN_RIGHT ? padding : 0;
        owed += before;
        if (*cells[i]) {
            fprintf(stream, "%*s%s", owed, "", cells[i]);
            owed = 0;
        }
        owed += padding - before + GAP;
    }
    fputc('\n', stream);
}

kiln_status table_finish(table *t, FILE *stream, kiln_error *err)
{
    const size_t columns = t->column_count;
    int *widths = t->out_of_memory ? nullptr : calloc(columns, sizeof *widths);
    const kiln_status status = widths ? KILN_OK : kiln_out_of_memory(err);
    if (widths && stream) {
        for (size_t i = 0; i < t->cells.count; i++)
            widths[i % columns] = KILN_MAX(widths[i % columns], utf8_characters(t->cells.items[i]));
        for (size_t first = 0; first + columns <= t->cells.count; first += columns)
            print_row(t, &t->cells.items[first], widths, stream);
    }
    free(widths);
    kiln_strings_free(&t->cells);
    return status;
}
