/* How many classes there are, and their names. */
#include "base/text.h"
#include "data/dataset/catalog.h"
#include "formats/names.h"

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

char *kiln_tidy_class_name(const char *name)
{
    char *copy = kiln_composed(name);
    if (!copy) return nullptr;
    for (char *at = copy; (at = strpbrk(at, "\r\n"));)
        *at = ' ';
    const char *trimmed = kiln_trim(copy);
    return memmove(copy, trimmed, strlen(trimmed) + 1);
}

void kiln_add_class_name(kiln_catalog *catalog, const char *name)
{
    char number[24], *tidy = kiln_tidy_class_name(name);
    kiln_format(number, sizeof number, "%zu", catalog->names.count);
    kiln_allocated(&catalog->faults,
                   tidy && !kiln_strings_add(&catalog->names, *tidy ? tidy : number, nullptr));
    free(tidy);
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
    kiln_name_lines names;
    const kiln_status status = kiln_name_lines_open(path, catalog->classes, &names, &err);
    if (kiln_went_well(&catalog->faults, "classes", status, &err)) {
        for (size_t i = 0; i < names.lines.count; i++) {
            if (*names.lines.items[i] || names.blanks_count)
                kiln_add_class_name(catalog, names.lines.items[i]);
            else if (catalog->classes == 0)
                kiln_add_warning(&catalog->faults, "blank-name",
                                 "%s:%zu: this blank line is not counted, so there are %zu classes",
                                 path, i + 1, names.named);
        }
        kiln_finish_names(catalog, path);
    }
    kiln_name_lines_close(&names);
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
