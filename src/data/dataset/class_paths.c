/* Darknet's data for classifiers: an image's class is the line of the labels file that its path
 * holds. Darknet takes any substring, and so finds "cat" in "location"; here better evidence
 * comes first. */
#include "data/dataset/labels.h"

#include <stdlib.h>
#include <string.h>

typedef struct tag {
    const char *text;
    int class_id;
} tag;

typedef KILN_LIST(tag) tags;

/* Up to two that were found. */
typedef struct finds {
    const tag *first, *second;
} finds;

static int by_text(const void *left, const void *right)
{
    return strcmp(((const tag *)left)->text, ((const tag *)right)->text);
}

static const tag *tag_of_folder(const tags *all, const char *path)
{
    const kiln_path folder = kiln_folder_of(path);
    const tag name = {kiln_path_name(folder.text)};
    if (kiln_split_of_word(name.text, strlen(name.text)) != KILN_SPLITS) return nullptr;
    return bsearch(&name, all->items, all->count, sizeof name, by_text);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (unsigned char)c > 127;
}

static bool continues(char a, char b)
{
    return (is_digit(a) && is_digit(b)) || (is_letter(a) && is_letter(b));
}

/* Whether the tag is at `at` only as a part of a longer one, as "dog" is in "hot_dog". */
static bool is_covered(const tags *all, const char *text, const char *at, size_t length)
{
    for (const tag *other = all->items; other < all->items + all->count; other++) {
        const size_t longer = strlen(other->text);
        for (const char *start = text;
             longer > length && (start = strstr(start, other->text)) && start <= at; start++)
            if (start + longer >= at + length) return true;
    }
    return false;
}

static bool holds(const tags *all, const char *text, const char *wanted, bool as_word)
{
    for (const char *at = text; (at = strstr(at, wanted)); at++) {
        const size_t length = strlen(wanted);
        const bool is_word =
            (at == text || !continues(at[-1], at[0])) && !continues(at[length - 1], at[length]);
        if ((is_word || !as_word) && !is_covered(all, text, at, length)) return true;
    }
    return false;
}

static finds search(const tags *all, const char *text, bool as_word)
{
    finds found = {};
    for (const tag *one = all->items; one < all->items + all->count && !found.second; one++)
        if (holds(all, text, one->text, as_word))
            *(found.first ? &found.second : &found.first) = one;
    return found;
}

static finds find_tags(const tags *all, const char *path)
{
    finds found = {tag_of_folder(all, path)};
    if (!found.first) found = search(all, kiln_path_name(path), true);
    if (!found.first) found = search(all, path, true);
    if (!found.first) found = search(all, path, false);
    return found;
}

/* Where the data set lies says nothing about its images. */
static const char *path_within(const char *home, const char *path)
{
    const size_t length = strlen(home);
    return strncmp(path, home, length) == 0 && path[length] == '/' ? path + length + 1 : path;
}

static void label_entry(kiln_catalog *catalog, kiln_entry *entry, const tags *all, const char *file,
                        const char *home)
{
    char *path = kiln_composed(path_within(home, entry->path));
    if (!kiln_allocated(&catalog->faults, path)) return;
    const finds found = find_tags(all, path);
    free(path);
    if (found.first && !found.second) {
        kiln_label_whole_image(catalog, entry, found.first->class_id);
        return;
    }
    kiln_error why;
    if (found.second)
        kiln_error_set(&why, "%s could be of the class %s or %s; put it in a folder of that name",
                       entry->path, found.first->text, found.second->text);
    else
        kiln_error_set(&why, "%s has no class, as its path holds no line of %s", entry->path, file);
    if (entry->line) kiln_error_prefix(&why, "%s:%d: ", entry->source, entry->line);
    kiln_add_error(&catalog->faults, "no-class", "%s", why.message);
}

void kiln_label_by_paths(kiln_catalog *catalog, const kiln_strings *labels, const char *file,
                         const char *home)
{
    tags all = {};
    catalog->whole_images = true;
    if (!labels->count || !kiln_allocated(&catalog->faults, KILN_RESERVE(all, labels->count)))
        return;
    for (; all.count < labels->count; all.count++)
        all.items[all.count] = (tag){labels->items[all.count], (int)all.count};
    qsort(all.items, all.count, sizeof *all.items, by_text);
    const size_t errors = catalog->faults.errors;
    for (size_t i = 1; i < all.count; i++)
        if (by_text(&all.items[i - 1], &all.items[i]) == 0)
            kiln_add_error(&catalog->faults, "classes", "%s: the label %s comes twice", file,
                           all.items[i].text);
    const bool distinct = catalog->faults.errors == errors;
    for (size_t i = 0; distinct && i < catalog->entries.count; i++)
        label_entry(catalog, &catalog->entries.items[i], &all, file, home);
    free(all.items);
}

bool kiln_entries_have_boxes(const kiln_catalog *catalog)
{
    enum { MOST_TRIED = 200 };
    const size_t count = catalog->entries.count;
    kiln_path label;
    for (size_t i = 0; i < count; i += count / MOST_TRIED + 1) {
        const kiln_entry *entry = &catalog->entries.items[i];
        if (entry->from_coco || (kiln_find_label_files(entry->path, &label, nullptr) &&
                                 kiln_starts_with_box(label.text)))
            return true;
    }
    return false;
}
