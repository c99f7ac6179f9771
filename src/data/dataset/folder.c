/* Works out what a folder holds. */
#include "base/text.h"
#include "data/dataset/catalog.h"
#include "data/dataset/labels.h"

#include <stdlib.h>
#include <string.h>

typedef struct contents {
    const char *folder;
    kiln_strings files; /* at any depth; then those of the labels folder that mirrors it, if any */
    size_t own;         /* how many are under `folder` itself */
} contents;

static bool list_contents(kiln_catalog *catalog, contents *all)
{
    kiln_error err;
    kiln_status status = kiln_list_files(all->folder, true, &all->files, &err);
    all->own = all->files.count;
    kiln_path mirror;
    if (!status && kiln_mirror_in_labels(all->folder, "labels", &mirror) &&
        kiln_is_folder(mirror.text))
        status = kiln_list_files(mirror.text, true, &all->files, &err);
    return kiln_went_well(&catalog->faults, "path", status, &err);
}

static const char *relative_name(const contents *all, size_t index)
{
    const char *rest = all->files.items[index] + strlen(all->folder);
    return rest + (*rest == '/');
}

static int depth_of(const char *path)
{
    int depth = 0;
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

static bool file_mentions(const char *path, const char *text)
{
    char *bytes;
    size_t size;
    if (kiln_file_read(path, &bytes, &size, nullptr)) return false;
    const bool found = memmem(bytes, size, text, strlen(text));
    free(bytes);
    return found;
}

/* A model.names is what training wrote, and says nothing of the data. */
static bool is_names_file(const char *path)
{
    const char *name = kiln_path_name(path);
    return (kiln_has_extension(name, ".names") && strcmp(name, "model.names") != 0) ||
           kiln_same_word(name, "classes.txt") || kiln_same_word(name, "_darknet.labels");
}

static bool same_names(const kiln_strings *a, const kiln_strings *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = strcmp(a->items[i], b->items[i]) == 0;
    return same;
}

/* Takes the topmost names file. Those as high up, one in each split say, must agree with it. */
static void find_names(kiln_catalog *catalog, const contents *all)
{
    int top = INT_MAX;
    for (size_t i = 0; i < all->files.count; i++)
        if (is_names_file(all->files.items[i])) top = KILN_MIN(top, depth_of(all->files.items[i]));
    const char *first = nullptr;
    for (size_t i = 0; i < all->files.count; i++) {
        const char *path = all->files.items[i];
        if (!is_names_file(path) || depth_of(path) != top) continue;
        if (!first) {
            kiln_read_class_names(catalog, first = path);
            continue;
        }
        kiln_catalog other = {};
        kiln_read_class_names(&other, path);
        if (!same_names(&catalog->names, &other.names))
            kiln_add_error(&catalog->faults, "classes", "%s: the names differ from those in %s",
                           path, first);
        kiln_catalog_free(&other);
    }
}

static kiln_split split_of_list(const char *path)
{
    const char *name = kiln_path_name(path);
    if (!kiln_has_extension(name, ".txt")) return KILN_SPLITS;
    return kiln_split_of_word(name, kiln_path_extension(name) - name);
}

static void note_label_files(kiln_catalog *catalog, const contents *all)
{
    for (size_t i = 0; i < all->files.count; i++) {
        const char *path = all->files.items[i];
        if (kiln_has_extension(path, ".txt") && !is_names_file(path))
            kiln_allocated(&catalog->faults,
                           !kiln_strings_add(&catalog->label_files, path, nullptr));
    }
}

void kiln_add_image_folder(kiln_catalog *catalog, const char *folder, kiln_split split)
{
    contents all = {folder};
    if (list_contents(catalog, &all)) {
        const size_t before = catalog->entries.count;
        for (size_t i = 0; i < all.own; i++)
            if (kiln_is_image_name(all.files.items[i]))
                kiln_add_image(catalog, all.files.items[i], relative_name(&all, i), split);
        if (catalog->entries.count == before)
            kiln_error_set(&catalog->absent[split], "%s: there are no images for the %s split",
                           folder, kiln_split_name(split));
        note_label_files(catalog, &all);
    }
    kiln_strings_free(&all.files);
}

/* Puts `path` in an empty slot; a second candidate is an error. */
static void choose(kiln_catalog *catalog, const char **slot, const char *path)
{
    if (*slot)
        kiln_add_error(&catalog->faults, "ambiguous",
                       "%s and %s could each be meant; give Kiln one of them, or move the other",
                       *slot, path);
    else
        *slot = path;
}

static bool add_lists(kiln_catalog *catalog, const contents *all)
{
    const char *lists[KILN_SPLITS] = {};
    for (size_t i = 0; i < all->own; i++) {
        const char *path = all->files.items[i];
        const kiln_split split = split_of_list(path);
        /* The file may instead hold the labels of test.jpg. */
        if (split != KILN_SPLITS && depth_of(relative_name(all, i)) == 0 &&
            !kiln_starts_with_box(path))
            choose(catalog, &lists[split], path);
    }
    if (!lists[KILN_TRAIN] && !lists[KILN_VALID]) return false;
    for (kiln_split split = 0; split < KILN_SPLITS; split++)
        if (lists[split]) kiln_add_split(catalog, lists[split], nullptr, split);
    return true;
}

static bool has_label_files(const contents *all)
{
    kiln_path label;
    for (size_t i = 0; i < all->own; i++)
        if (kiln_is_image_name(all->files.items[i]) &&
            kiln_find_label_files(all->files.items[i], &label, nullptr))
            return true;
    return false;
}

static bool is_coco_boxes(const char *path)
{
    const char *name = kiln_path_name(path);
    return kiln_has_extension(name, ".json") && !strstr(name, "captions_") &&
           !strstr(name, "keypoints_") && file_mentions(path, "\"file_name\"");
}

static bool add_coco_files(kiln_catalog *catalog, const contents *all)
{
    const char *files[KILN_SPLITS + 1] = {};
    for (size_t i = 0; i < all->own; i++) {
        const char *name = relative_name(all, i);
        if (depth_of(name) <= 2 && is_coco_boxes(all->files.items[i]))
            choose(catalog, &files[kiln_split_of_coco(name)], all->files.items[i]);
    }
    if (files[KILN_SPLITS] && files[KILN_TRAIN])
        kiln_add_warning(&catalog->faults, "no-split", "%s is left out, as its name gives no split",
                         files[KILN_SPLITS]);
    if (!files[KILN_TRAIN]) files[KILN_TRAIN] = files[KILN_SPLITS];
    for (kiln_split split = 0; split < KILN_SPLITS; split++)
        if (files[split]) kiln_read_coco(catalog, files[split], split);
    return files[KILN_TRAIN] || files[KILN_VALID] || files[KILN_TEST];
}

static kiln_split split_of_subfolder(const char *name)
{
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1) {
        const kiln_split split = kiln_split_of_word(name, slash - name);
        if (split != KILN_SPLITS) return split;
    }
    return KILN_SPLITS;
}

/* Images outside the subfolders of splits are for training, unless train has a subfolder too. */
static void add_images(kiln_catalog *catalog, const contents *all)
{
    bool has_train = false;
    for (size_t i = 0; i < all->own; i++)
        has_train |= kiln_is_image_name(all->files.items[i]) &&
                     split_of_subfolder(relative_name(all, i)) == KILN_TRAIN;
    for (size_t i = 0; i < all->own; i++) {
        const char *path = all->files.items[i], *name = relative_name(all, i);
        if (!kiln_is_image_name(path)) continue;
        const kiln_split split = split_of_subfolder(name);
        if (split == KILN_SPLITS && has_train)
            kiln_add_warning(&catalog->faults, "no-split",
                             "%s is left out, as it is not under train, valid or test", path);
        else
            kiln_add_image(catalog, path, name, split == KILN_SPLITS ? KILN_TRAIN : split);
    }
    note_label_files(catalog, all);
}

static bool add_without_label_files(kiln_catalog *catalog, const contents *all)
{
    return add_coco_files(catalog, all) ||
           kiln_add_class_folders(catalog, all->folder,
                                  &(kiln_strings){all->files.items, all->own});
}

void kiln_read_folder_contents(kiln_catalog *catalog, const char *folder)
{
    contents all = {folder};
    catalog->may_hold_out = true;
    if (list_contents(catalog, &all)) {
        if (catalog->names.count == 0) find_names(catalog, &all);
        if (!add_lists(catalog, &all) &&
            (has_label_files(&all) || !add_without_label_files(catalog, &all)))
            add_images(catalog, &all);
    }
    kiln_strings_free(&all.files);
}

static bool is_data_yaml(const char *path)
{
    return (kiln_has_extension(path, ".yaml") || kiln_has_extension(path, ".yml")) &&
           (kiln_same_word(kiln_path_name(path), "data.yaml") || file_mentions(path, "names:"));
}

void kiln_read_folder(kiln_catalog *catalog, const char *folder)
{
    kiln_error err;
    kiln_strings files = {};
    const char *description = nullptr;
    kiln_went_well(&catalog->faults, "path", kiln_list_files(folder, false, &files, &err), &err);
    for (size_t i = 0; i < files.count; i++)
        if (kiln_has_extension(files.items[i], ".data") || is_data_yaml(files.items[i]))
            choose(catalog, &description, files.items[i]);
    if (catalog->faults.errors == 0) {
        if (description && kiln_has_extension(description, ".data"))
            kiln_read_darknet_data(catalog, description);
        else if (!description || !kiln_read_yaml(catalog, description))
            kiln_read_folder_contents(catalog, folder);
    }
    kiln_strings_free(&files);
}
