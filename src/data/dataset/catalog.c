#include "data/dataset/catalog.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

kiln_entry *kiln_add_image(kiln_catalog *catalog, const char *path, const char *name,
                           kiln_split split)
{
    char *key = kiln_composed(name);
    const kiln_entry entry = {key ? strdup(path) : nullptr, split,
                              key ? XXH32(key, strlen(key), 0) : 0};
    free(key);
    if (kiln_allocated(&catalog->faults, entry.path && KILN_PUSH(catalog->entries, entry)))
        return &catalog->entries.items[catalog->entries.count - 1];
    free(entry.path);
    return nullptr;
}

void kiln_label_whole_image(kiln_catalog *catalog, kiln_entry *entry, int class_id)
{
    kiln_allocated(&catalog->faults,
                   KILN_PUSH(entry->labels, (kiln_label){0.5f, 0.5f, 1, 1, class_id}));
}

const char *kiln_keep_source(kiln_catalog *catalog, const char *path)
{
    kiln_strings *sources = &catalog->sources;
    const bool kept = kiln_allocated(&catalog->faults, !kiln_strings_add(sources, path, nullptr));
    return kept ? sources->items[sources->count - 1] : nullptr;
}

static void add_list(kiln_catalog *catalog, const char *path, const char *root, kiln_split split)
{
    kiln_error err;
    kiln_list_file list;
    if (kiln_went_well(&catalog->faults, "list", kiln_list_file_read(path, root, &list, &err),
                       &err)) {
        if (list.moved)
            kiln_add_warning(&catalog->faults, "moved",
                             "%s: no path leads to a file as written, so their last parts are "
                             "looked up from the list's folder",
                             path);
        const char *source = kiln_keep_source(catalog, path);
        for (size_t i = 0; source && i < list.images.count; i++) {
            const kiln_listed *image = &list.images.items[i];
            kiln_entry *entry =
                kiln_add_image(catalog, image->path, kiln_path_name(image->path), split);
            if (!entry) break;
            entry->source = source;
            entry->line = image->line;
        }
    }
    kiln_list_file_free(&list);
}

void kiln_add_split(kiln_catalog *catalog, const char *path, const char *root, kiln_split split)
{
    if (catalog->skipped >> split & 1) return;
    if (kiln_is_folder(path))
        kiln_add_image_folder(catalog, path, split);
    else if (kiln_has_extension(path, ".json"))
        kiln_read_coco(catalog, path, split);
    else if (kiln_is_image_name(path))
        kiln_add_image(catalog, path, kiln_path_name(path), split);
    else
        add_list(catalog, path, root, split);
}

void kiln_note_absent(kiln_catalog *catalog, kiln_split split, const char *file, int line,
                      const char *written)
{
    kiln_error_set(&catalog->absent[split], "%s:%d: cannot find the %s split, %s", file, line,
                   kiln_split_name(split), written);
}

kiln_split kiln_split_of_word(const char *word, size_t length)
{
    static const struct {
        const char *word;
        kiln_split split;
    } words[] = {{"train", KILN_TRAIN}, {"training", KILN_TRAIN},   {"valid", KILN_VALID},
                 {"val", KILN_VALID},   {"validation", KILN_VALID}, {"test", KILN_TEST},
                 {"testing", KILN_TEST}};
    const size_t year = 4;
    if (length > year && strspn(word + length - year, "0123456789") >= year) length -= year;
    char copy[16];
    kiln_format(copy, sizeof copy, "%.*s", (int)length, word);
    for (int i = 0; i < KILN_LENGTH(words); i++)
        if (kiln_same_word(copy, words[i].word)) return words[i].split;
    return KILN_SPLITS;
}

static void read_layout(kiln_catalog *catalog, const char *path)
{
    if (kiln_is_folder(path)) {
        kiln_read_folder(catalog, path);
    } else if (kiln_has_extension(path, ".yaml") || kiln_has_extension(path, ".yml")) {
        if (!kiln_read_yaml(catalog, path))
            kiln_read_folder_contents(catalog, kiln_folder_of(path).text);
    } else if (kiln_has_extension(path, ".json")) {
        const kiln_split split = kiln_split_of_coco(path);
        catalog->may_hold_out = true;
        kiln_read_coco(catalog, path, split == KILN_SPLITS ? KILN_TRAIN : split);
    } else {
        kiln_read_darknet_data(catalog, path);
    }
}

kiln_status kiln_catalog_read(const char *path, bool decode, int threads, kiln_catalog *out,
                              kiln_error *err)
{
    return kiln_catalog_read_except(path, 0, decode, threads, out, err);
}

kiln_status kiln_catalog_read_except(const char *path, unsigned skipped, bool decode, int threads,
                                     kiln_catalog *out, kiln_error *err)
{
    *out = (kiln_catalog){.skipped = skipped};
    if (!kiln_exists(path)) return kiln_fail_errno(err, "open", path);
    kiln_path trimmed;
    KILN_TRY(kiln_path_format(&trimmed, err, "%s", path));
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        trimmed.text[end - 1] = 0;

    read_layout(out, trimmed.text);
    kiln_inspect_entries(out, decode, threads);
    kiln_complete_classes(out);
    if (!out->faults.out_of_memory) kiln_settle_splits(out, trimmed.text);
    return out->faults.out_of_memory ? kiln_out_of_memory(err) : KILN_OK;
}

void kiln_catalog_free(kiln_catalog *catalog)
{
    for (size_t i = 0; i < catalog->entries.count; i++) {
        kiln_entry *entry = &catalog->entries.items[i];
        free(entry->path);
        free(entry->label_path);
        free(entry->label_copy);
        free(entry->boxes.items);
        free(entry->labels.items);
        kiln_faults_free(&entry->faults);
    }
    free(catalog->entries.items);
    kiln_strings_free(&catalog->sources);
    kiln_strings_free(&catalog->label_files);
    kiln_strings_free(&catalog->names);
    kiln_faults_free(&catalog->faults);
    *catalog = (kiln_catalog){};
}
