/* How many classes there are, and their names. */
#include "base/text.h"
#include "data/dataset/catalog.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void kiln_state_classes(kiln_catalog *catalog, const char *count, const char *file, int line)
{
    char *end;
    const double value = kiln_parse_number(count, &end);
    if (*end || !(value >= 1 && value <= KILN_MAX_DATASET_CLASSES) || value != floor(value)) {
        kiln_add_error(&catalog->faults, "classes",
                       "%s:%d: the number of classes must be from 1 to %d, not \"%.40s\"", file,
                       line, KILN_MAX_DATASET_CLASSES, count);
        return;
    }
    catalog->classes = (int)value;
    kiln_error_set(&catalog->classes_source, "%s:%d", file, line);
}

void kiln_add_class_name(kiln_catalog *catalog, const char *name)
{
    char number[24];
    kiln_format(number, sizeof number, "%zu", catalog->names.count);
    kiln_strings *names = &catalog->names;
    if (!kiln_allocated(&catalog->faults, !kiln_strings_add(names, *name ? name : number, NULL)))
        return;
    /* A model's names are saved one a line. */
    for (char *at = names->items[names->count - 1]; (at = strpbrk(at, "\r\n"));)
        *at = ' ';
}

void kiln_finish_names(kiln_catalog *catalog, const char *file)
{
    const size_t count = catalog->names.count;
    if (count == 0 || count > KILN_MAX_DATASET_CLASSES) {
        kiln_add_error(&catalog->faults, "classes",
                       "%s:1: there must be from 1 to %d class names, not %zu", file,
                       KILN_MAX_DATASET_CLASSES, count);
    } else if (catalog->classes == 0) {
        catalog->classes = (int)count;
        kiln_error_set(&catalog->classes_source, "%s", file);
    } else if (count != (size_t)catalog->classes) {
        kiln_add_error(&catalog->faults, "classes", "%s: %d classes are stated, but %s names %zu",
                       catalog->classes_source.message, catalog->classes, file, count);
    }
}

void kiln_read_class_names(kiln_catalog *catalog, const char *path)
{
    kiln_error err;
    kiln_lines lines;
    if (!kiln_went_well(&catalog->faults, "classes", kiln_lines_open(path, &lines, &err), &err))
        return;
    KILN_LIST(const char *) names = {0};
    size_t named = 0, through_last = 0;
    for (char *line; (line = kiln_lines_next(&lines));) {
        line = kiln_trim(line);
        if (!kiln_allocated(&catalog->faults, KILN_PUSH(names, line))) break;
        if (!kiln_is_utf8(line))
            kiln_add_error(&catalog->faults, "classes",
                           "%s:%d: this is not UTF-8; save it as UTF-8 text", path, lines.number);
        named += *line != 0;
        if (*line) through_last = names.count;
    }
    /* Darknet counts a blank line as a class. The stated count tells whether that was meant. */
    const bool blanks_count = through_last == (size_t)catalog->classes;
    for (size_t i = 0; i < through_last; i++) {
        if (*names.items[i] || blanks_count)
            kiln_add_class_name(catalog, names.items[i]);
        else if (catalog->classes == 0)
            kiln_add_warning(&catalog->faults, "blank-name",
                             "%s:%zu: this blank line is not counted, so there are %zu classes",
                             path, i + 1, named);
    }
    kiln_finish_names(catalog, path);
    free(names.items);
    kiln_lines_close(&lines);
}

void kiln_complete_classes(kiln_catalog *catalog)
{
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const kiln_entry *entry = &catalog->entries.items[i];
        for (size_t j = 0; j < entry->labels.count; j++)
            catalog->classes = KILN_MAX(catalog->classes, entry->labels.items[j].class_id + 1);
    }
    while (catalog->names.count < (size_t)catalog->classes && !catalog->faults.out_of_memory)
        kiln_add_class_name(catalog, "");
}
