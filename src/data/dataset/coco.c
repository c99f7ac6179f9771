/* COCO's JSON. A parsed document has no line numbers, so faults give positions in its arrays. */
#include "base/text.h"
#include "data/dataset/catalog.h"
#include "data/dataset/coco_file.h"

#include <stdlib.h>
#include <string.h>

typedef struct reading {
    kiln_catalog *catalog;
    kiln_faults *faults;
    const char *path;
    json_t *entry_of_image, *class_of_category; /* hash tables from ids */
    kiln_coco_file json;
} reading;

typedef struct id_text {
    char text[256];
} id_text;

/* Tools write ids as 7, 7.0 and "7". Empty if there is none. */
static id_text id_of(const json_t *value)
{
    id_text id = {""};
    if (json_is_integer(value))
        kiln_format(id.text, sizeof id.text, "%lld", (long long)json_integer_value(value));
    if (json_is_real(value)) kiln_format(id.text, sizeof id.text, "%.17g", json_real_value(value));
    if (json_is_string(value)) kiln_format(id.text, sizeof id.text, "%s", json_string_value(value));
    return id;
}

static id_text id_in(const json_t *object)
{
    return id_of(json_object_get(object, "id"));
}

static const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void remember(reading *file, json_t *table, const char *key, size_t value)
{
    kiln_allocated(file->faults,
                   json_object_set_new_nocheck(table, key, json_integer((json_int_t)value)) == 0);
}

/* Roboflow lists the project itself as category 0, above the real ones. */
static bool is_project_name(const reading *file, const json_t *category)
{
    if (strcmp(id_in(category).text, "0") != 0 ||
        strcmp(text_in(category, "supercategory"), "none") != 0 ||
        strcmp(text_in(json_array_get(file->json.categories, 1), "supercategory"),
               text_in(category, "name")) != 0)
        return false;
    for (size_t i = 0; i < file->json.annotations.count; i++)
        if (strcmp(id_of(file->json.annotations.items[i].category_id).text, "0") == 0) return false;
    return true;
}

static int by_id(const void *left, const void *right)
{
    const id_text a = id_in(*(json_t *const *)left), b = id_in(*(json_t *const *)right);
    return strverscmp(a.text, b.text);
}

static void name_classes(reading *file, size_t first)
{
    const size_t count = json_array_size(file->json.categories) - first;
    const json_t **sorted = calloc(count + 1, sizeof(json_t *));
    if (!kiln_allocated(file->faults, sorted)) return;
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(file->json.categories, first + i);
    qsort(sorted, count, sizeof(json_t *), by_id);
    for (size_t i = 0; i < count; i++)
        kiln_add_class_name(file->catalog, text_in(sorted[i], "name"));
    kiln_finish_names(file->catalog, file->path);
    free(sorted);
}

/* The first file sets the classes. Others are matched by name, as their ids may differ. */
static void read_categories(reading *file)
{
    const kiln_strings *names = &file->catalog->names;
    const size_t first = is_project_name(file, json_array_get(file->json.categories, 0));
    if (names->count == 0) name_classes(file, first);
    json_t *class_of_name = json_object();
    for (size_t i = 0; i < names->count; i++) {
        if (json_object_get(class_of_name, names->items[i]))
            kiln_add_error(file->faults, "classes", "%s: two categories are named \"%s\"",
                           file->path, names->items[i]);
        remember(file, class_of_name, names->items[i], i);
    }
    for (size_t i = first; i < json_array_size(file->json.categories); i++) {
        const json_t *category = json_array_get(file->json.categories, i);
        const id_text id = id_in(category);
        char *name = kiln_tidy_class_name(text_in(category, "name"));
        if (!kiln_allocated(file->faults, name)) break;
        const json_t *class_id = json_object_get(class_of_name, name);
        if (!id.text[0] || !*name || json_object_get(file->class_of_category, id.text))
            kiln_add_error(file->faults, "classes",
                           "%s: categories[%zu] needs a name and an id of its own", file->path, i);
        else if (class_id)
            remember(file, file->class_of_category, id.text, (size_t)json_integer_value(class_id));
        free(name);
    }
    json_decref(class_of_name);
}

static bool image_path(const char *folder, const json_t *image, kiln_path *out)
{
    const kiln_path name = kiln_portable_path(text_in(image, "file_name"));
    if (!name.text[0] || !kiln_join(out, folder, name.text)) return false;
    kiln_find_spelling(out);
    return true;
}

static int images_found_in(const reading *file, const char *folder)
{
    enum { TRIED = 32 };
    int found = 0;
    kiln_path path;
    for (size_t i = 0; i < KILN_MIN(json_array_size(file->json.images), (size_t)TRIED); i++)
        found += image_path(folder, json_array_get(file->json.images, i), &path) &&
                 kiln_is_file(path.text);
    return found;
}

/* The format does not say where the images are, so the places that exporters use are tried. */
static kiln_path find_image_folder(const reading *file)
{
    const char *name = kiln_path_name(file->path), *end = kiln_path_extension(name);
    const char *underscore = memrchr(name, '_', end - name);
    const char *subset = underscore ? underscore + 1 : name; /* instances_SUBSET.json */
    const kiln_path home = kiln_folder_of(file->path);
    static const struct {
        const char *folder;
        bool with_subset;
    } places[] = {{"/", true},           {"/images/", true},    {"/../", true},
                  {"/../images/", true}, {"", false},           {"/images", false},
                  {"/data", false},      {"/../images", false}, {"/..", false}};
    kiln_path best = home;
    int most = 0;
    for (int i = 0; i < KILN_LENGTH(places); i++) {
        kiln_path folder;
        if (kiln_path_format(&folder, nullptr, "%s%s%.*s", home.text, places[i].folder,
                             places[i].with_subset ? (int)(end - subset) : 0, subset))
            continue;
        const int found = images_found_in(file, folder.text);
        if (found > most) best = folder;
        most = KILN_MAX(most, found);
    }
    return best;
}

static void read_images(reading *file, kiln_split split)
{
    const kiln_path folder = find_image_folder(file);
    const char *source = kiln_keep_source(file->catalog, file->path);
    for (size_t i = 0; source && i < json_array_size(file->json.images); i++) {
        const json_t *image = json_array_get(file->json.images, i);
        const id_text id = id_in(image);
        const double width = kiln_coco_number(json_object_get(image, "width"));
        const double height = kiln_coco_number(json_object_get(image, "height"));
        kiln_path path;
        if (!image_path(folder.text, image, &path) || !(width >= 1 && height >= 1) || !id.text[0] ||
            json_object_get(file->entry_of_image, id.text)) {
            kiln_add_error(file->faults, "syntax",
                           "%s: images[%zu] needs a file_name, a width, a height and an id of its "
                           "own",
                           file->path, i);
            continue;
        }
        kiln_entry *entry =
            kiln_add_image(file->catalog, path.text, text_in(image, "file_name"), split);
        if (!entry) return;
        entry->source = source;
        entry->from_coco = true;
        entry->stated_width = width;
        entry->stated_height = height;
        remember(file, file->entry_of_image, id.text, file->catalog->entries.count - 1);
    }
}

static void read_annotation(reading *file, size_t index)
{
    const kiln_coco_annotation *annotation = &file->json.annotations.items[index];
    const id_text image = id_of(annotation->image_id), category = id_of(annotation->category_id);
    const json_t *entry_number = json_object_get(file->entry_of_image, image.text);
    const json_t *class_id = json_object_get(file->class_of_category, category.text);
    if (!entry_number) {
        kiln_add_error(file->faults, "syntax", "%s: annotations[%zu]: no image has the id \"%s\"",
                       file->path, index, image.text);
    } else if (!class_id) {
        kiln_add_error(file->faults, "class-range",
                       "%s: annotations[%zu]: category \"%s\" is not among the classes of %s",
                       file->path, index, category.text, file->catalog->classes_source.message);
    } else if (annotation->is_crowd) {
        kiln_add_warning(file->faults, "crowd", "%s: annotations[%zu]: a crowd region is left out",
                         file->path, index);
    } else if (!annotation->has_box) {
        kiln_add_error(file->faults, "syntax",
                       "%s: annotations[%zu]: bbox must be four numbers: left, top, width, height",
                       file->path, index);
    } else {
        kiln_entry *entry = &file->catalog->entries.items[json_integer_value(entry_number)];
        const double left = annotation->box[0], top = annotation->box[1],
                     width = annotation->box[2], height = annotation->box[3];
        const kiln_written_box box = {json_number_value(class_id),
                                      (left + width / 2) / entry->stated_width,
                                      (top + height / 2) / entry->stated_height,
                                      width / entry->stated_width,
                                      height / entry->stated_height,
                                      (int)index};
        kiln_allocated(file->faults, KILN_PUSH(entry->boxes, box));
    }
}

void kiln_read_coco(kiln_catalog *catalog, const char *path, kiln_split split)
{
    reading file = {catalog, &catalog->faults, path, json_object(), json_object()};
    if (kiln_coco_file_read(file.faults, path, &file.json)) {
        read_categories(&file);
        read_images(&file, split);
        for (size_t i = 0; i < file.json.annotations.count; i++)
            read_annotation(&file, i);
    }
    json_decref(file.entry_of_image);
    json_decref(file.class_of_category);
    kiln_coco_file_free(&file.json);
}

kiln_split kiln_split_of_coco(const char *path)
{
    for (const char *word = kiln_path_name(path); *word; word += strspn(word, "_-. ")) {
        const size_t length = strcspn(word, "_-. ");
        const kiln_split split = kiln_split_of_word(word, length);
        if (split != KILN_SPLITS) return split;
        word += length;
    }
    const kiln_path folder = kiln_folder_of(path);
    const char *name = kiln_path_name(folder.text);
    return kiln_split_of_word(name, strlen(name));
}
