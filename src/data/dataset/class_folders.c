/* A classifier's data as a folder of images for each class. */
#include "base/text.h"
#include "data/dataset/catalog.h"

#include <stdlib.h>
#include <string.h>

/* A folder's name within a path. Its text is NULL if there is none. */
typedef struct part {
    const char *text;
    int length;
} part;

/* What the folders above an image say about it. */
typedef struct filing {
    const char *on_disk;
    char *path;       /* composed, so that a class has one spelling */
    kiln_split split; /* KILN_SPLITS if they name none */
    part name, below; /* the class, and the folder under it */
} filing;

typedef KILN_LIST(filing) filings;

static part take_folder(const char **rest)
{
    const char *start = *rest, *slash = strchr(start, '/');
    if (!slash) return (part){};
    *rest = slash + 1;
    return (part){start, (int)(slash - start)};
}

static int compare_parts(part a, part b)
{
    const int shorter = KILN_MIN(a.length, b.length);
    const int order = a.text && b.text ? memcmp(a.text, b.text, shorter) : 0;
    return order ? order : a.length - b.length;
}

static kiln_path text_of(part folder)
{
    kiln_path copy;
    kiln_format(copy.text, sizeof copy.text, "%.*s", folder.length, folder.text);
    return copy;
}

static bool says_nothing(part folder)
{
    const kiln_path name = text_of(folder);
    return kiln_same_word(name.text, "images") || kiln_same_word(name.text, "JPEGImages");
}

/* `rest` is the end of the path. Only its first split word is a split, as "train" is a class too.
 */
static filing file_image(const filing *file, const char *rest, bool has_splits)
{
    filing image = {file->on_disk, file->path, KILN_SPLITS};
    part split = {};
    for (part folder; !image.below.text && (folder = take_folder(&rest)).text;) {
        /* Archives often unpack as train/train/CLASS. */
        const bool repeats = compare_parts(folder, split) == 0 && strchr(rest, '/');
        if (repeats || says_nothing(folder)) continue;
        if (has_splits && !split.text &&
            (image.split = kiln_split_of_word(folder.text, folder.length)) != KILN_SPLITS)
            split = folder;
        else
            *(image.name.text ? &image.below : &image.name) = folder;
    }
    return image;
}

/* The length of the folders that all images in subfolders share, with the last slash. */
static size_t shared_length(const filings *images, size_t root)
{
    const char *first = nullptr;
    size_t length = root;
    for (size_t i = 0; i < images->count; i++) {
        const char *path = images->items[i].path, *slash = strrchr(path + root, '/');
        if (!slash) continue;
        if (!first) first = path, length = slash + 1 - path;
        size_t same = root;
        while (same < length && path[same] == first[same])
            same++;
        for (length = same; length > root && first[length - 1] != '/';)
            length--;
    }
    return length;
}

/* The split that the innermost of the first `length` characters' folders names, or KILN_SPLITS. */
static kiln_split split_around(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length - 1), *name = slash ? slash + 1 : path;
    return kiln_split_of_word(name, path + length - 1 - name);
}

static void file_images(filings *images, size_t root)
{
    const size_t shared = shared_length(images, root);
    bool has_splits = false;
    for (int round = 0; round < 2; round++)
        for (filing *image = images->items; image < images->items + images->count; image++) {
            if (!strchr(image->path + root, '/')) continue;
            *image = file_image(image, image->path + shared, round == 0 || has_splits);
            has_splits |= image->split != KILN_SPLITS && image->name.text;
            if (round == 1 && !has_splits) image->split = split_around(image->path, shared);
        }
}

static void leave_out_strays(filings *images)
{
    bool has_train = false;
    for (size_t i = 0; i < images->count; i++)
        has_train |= images->items[i].split == KILN_TRAIN && images->items[i].name.text;
    for (filing *image = images->items; image < images->items + images->count; image++) {
        if (image->split != KILN_SPLITS) continue;
        if (has_train)
            image->name = image->below = (part){};
        else
            image->split = KILN_TRAIN;
    }
}

static bool is_number(const char *text)
{
    return *text && strlen(text) < 10 && !text[strspn(text, "0123456789")];
}

static int by_value(const void *left, const void *right)
{
    const long a = strtol(*(char *const *)left, nullptr, 10),
               b = strtol(*(char *const *)right, nullptr, 10);
    return a != b ? (a > b) - (a < b) : kiln_compare_strings(left, right);
}

static int by_name(const void *left, const void *right)
{
    const filing *a = left, *b = right;
    const int order = compare_parts(a->name, b->name);
    return order ? order : strcmp(a->path, b->path);
}

/* The images are sorted by name. The order is torchvision's, but numbers go by their values. */
static void gather_names(kiln_catalog *catalog, const filings *images, kiln_strings *out)
{
    bool numbered = true;
    for (size_t i = 0; i < images->count; i++) {
        const part name = images->items[i].name;
        if (!name.text || (i && compare_parts(name, images->items[i - 1].name) == 0)) continue;
        const kiln_path text = text_of(name);
        numbered &= is_number(text.text);
        kiln_allocated(&catalog->faults, !kiln_strings_add(out, text.text, nullptr));
    }
    if (numbered && out->count) qsort(out->items, out->count, sizeof *out->items, by_value);
}

/* By the folder's name or else, if that is a number, by its place among `names`; -1 for neither. */
static int class_of(const kiln_strings *names, const char *folder)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], folder) == 0) return (int)i;
    const size_t place = is_number(folder) ? strtoul(folder, nullptr, 10) : SIZE_MAX;
    return place < names->count ? (int)place : -1;
}

/* Folders that a names file does not know are more likely a detector's images, not yet labelled. */
static bool look_like_classes(const kiln_catalog *catalog, const filings *images,
                              const kiln_strings *folders)
{
    size_t filed = 0, loose = 0;
    for (const filing *image = images->items; image < images->items + images->count; image++) {
        filed += image->name.text != nullptr;
        loose += !image->name.text && image->split == KILN_TRAIN;
    }
    for (size_t i = 0; catalog->names.count && i < folders->count; i++)
        if (class_of(&catalog->names, folders->items[i]) < 0) return false;
    return folders->count >= 2 && filed > loose;
}

static int by_subfolder(const void *left, const void *right)
{
    const filing *a = left, *b = right;
    const int order = compare_parts(a->below, b->below);
    return order ? order : by_name(left, right);
}

/* As in seg_train/forest and seg_test/forest, whose classes would be seg_train and seg_test. */
static void doubt_levels(kiln_catalog *catalog, filings *images)
{
    qsort(images->items, images->count, sizeof *images->items, by_subfolder);
    for (const filing *b = images->items + 1; b < images->items + images->count; b++) {
        const filing *a = b - 1;
        if (!b->below.text || compare_parts(a->below, b->below) != 0 ||
            compare_parts(a->name, b->name) == 0)
            continue;
        kiln_add_error(&catalog->faults, "ambiguous",
                       "%.*s and %.*s could be classes, or splits that both have the class %.*s; "
                       "name splits train, valid and test, and keep a class's images directly in "
                       "its folder",
                       (int)(a->name.text + a->name.length - a->path), a->path,
                       (int)(b->name.text + b->name.length - b->path), b->path, b->below.length,
                       b->below.text);
        return;
    }
}

static void add_images(kiln_catalog *catalog, const filings *images, const kiln_strings *names)
{
    int class_id = -1;
    for (size_t i = 0; i < images->count; i++) {
        const filing *image = &images->items[i];
        if (!image->name.text) {
            kiln_add_warning(&catalog->faults, "no-class",
                             "%s is left out, as it is not in a class's folder%s", image->path,
                             image->split == KILN_SPLITS ? " under train, valid or test" : "");
            continue;
        }
        if (i == 0 || compare_parts(image->name, image[-1].name) != 0)
            class_id = class_of(names, text_of(image->name).text);
        kiln_entry *entry = kiln_add_image(catalog, image->on_disk, image->name.text, image->split);
        if (entry) kiln_label_whole_image(catalog, entry, class_id);
    }
}

static bool add_filed(kiln_catalog *catalog, const char *folder, filings *images, size_t root)
{
    file_images(images, root);
    leave_out_strays(images);
    qsort(images->items, images->count, sizeof *images->items, by_name);
    kiln_strings folders = {};
    gather_names(catalog, images, &folders);
    catalog->whole_images =
        !catalog->faults.out_of_memory && look_like_classes(catalog, images, &folders);
    if (catalog->whole_images) {
        const bool named = catalog->names.count > 0;
        for (size_t i = 0; !named && i < folders.count; i++)
            kiln_add_class_name(catalog, folders.items[i]);
        if (!named) kiln_finish_names(catalog, folder);
        if (folders.count <= KILN_MAX_DATASET_CLASSES)
            add_images(catalog, images, named ? &catalog->names : &folders);
        doubt_levels(catalog, images);
    }
    kiln_strings_free(&folders);
    return catalog->whole_images;
}

static bool names_an_image(const char *path, const kiln_strings *files)
{
    const char *name = kiln_path_name(path);
    const size_t stem = kiln_path_extension(name) - name;
    for (size_t i = 0; i < files->count; i++) {
        const char *image = kiln_path_name(files->items[i]);
        if (strncmp(image, name, stem) == 0 && kiln_path_extension(image) == image + stem &&
            kiln_is_image_name(image))
            return true;
    }
    return false;
}

/* Pascal VOC's and LabelMe's files show that the images are for a detector. */
static bool have_annotations(const kiln_strings *files)
{
    enum { MOST_TRIED = 20 };
    for (size_t i = 0, tried = 0; i < files->count && tried < MOST_TRIED; i++) {
        const char *path = files->items[i];
        if (!kiln_has_extension(path, ".xml") && !kiln_has_extension(path, ".json")) continue;
        if (names_an_image(path, files)) return true;
        tried++;
    }
    return false;
}

bool kiln_add_class_folders(kiln_catalog *catalog, const char *folder, const kiln_strings *files)
{
    if (have_annotations(files)) return false;
    filings images = {};
    char *top = kiln_composed(folder);
    bool listed = kiln_allocated(&catalog->faults, top && KILN_RESERVE(images, files->count));
    for (size_t i = 0; listed && i < files->count; i++) {
        if (!kiln_is_image_name(files->items[i])) continue;
        char *path = kiln_composed(files->items[i]);
        images.items[images.count++] = (filing){files->items[i], path, KILN_SPLITS};
        listed = kiln_allocated(&catalog->faults, path);
    }
    const bool added =
        listed && images.count &&
        add_filed(catalog, folder, &images, strlen(top) + (top[strlen(top) - 1] != '/'));
    for (size_t i = 0; i < images.count; i++)
        free(images.items[i].path);
    free(images.items);
    free(top);
    return added;
}
