/* What concerns the data set as a whole. */
#include "data/dataset/labels.h"

#include <stdlib.h>

typedef struct tally {
    size_t images[KILN_SPLITS], boxes[KILN_SPLITS];
} tally;

static tally count_splits(const kiln_catalog *catalog)
{
    tally counts = {};
    for (size_t i = 0; i < catalog->entries.count; i++) {
        counts.images[catalog->entries.items[i].split]++;
        counts.boxes[catalog->entries.items[i].split] += catalog->entries.items[i].labels.count;
    }
    return counts;
}

/* Puts the entries with the lowest and the highest draw on different sides, if there are two. */
static bool separate_extremes(kiln_catalog *catalog, bool with_boxes)
{
    kiln_entry *lowest = nullptr, *highest = nullptr;
    for (size_t i = 0; i < catalog->entries.count; i++) {
        kiln_entry *entry = &catalog->entries.items[i];
        if (entry->split == KILN_TEST || (with_boxes && entry->labels.count == 0)) continue;
        if (!lowest || entry->draw < lowest->draw) lowest = entry;
        if (!highest || entry->draw >= highest->draw) highest = entry;
    }
    if (highest) highest->split = KILN_TRAIN;
    if (lowest != highest) lowest->split = KILN_VALID;
    return lowest != highest;
}

/* A class that has few images may have lost all of them. */
static void keep_classes_in_training(kiln_catalog *catalog)
{
    bool *trained = calloc(catalog->classes + 1, sizeof *trained);
    if (!kiln_allocated(&catalog->faults, trained)) return;
    for (kiln_split split = KILN_TRAIN; split <= KILN_VALID; split++)
        for (size_t i = 0; i < catalog->entries.count; i++) {
            kiln_entry *entry = &catalog->entries.items[i];
            if (entry->split != split || trained[entry->labels.items->class_id]) continue;
            entry->split = KILN_TRAIN;
            trained[entry->labels.items->class_id] = true;
        }
    free(trained);
}

/* An image's side depends on its name alone, so it stays as others are added. */
static void hold_out(kiln_catalog *catalog)
{
    const uint32_t share = (uint32_t)(0.15 * UINT32_MAX);
    for (size_t i = 0; i < catalog->entries.count; i++) {
        kiln_entry *entry = &catalog->entries.items[i];
        if (entry->split == KILN_TRAIN && entry->draw < share) entry->split = KILN_VALID;
    }
    if (!separate_extremes(catalog, true)) separate_extremes(catalog, false);
    if (catalog->whole_images) keep_classes_in_training(catalog);
    catalog->held_out = count_splits(catalog).images[KILN_VALID];
}

/* A split that is wholly missing stops only the commands that need it. Training without the
 * validation that was asked for, or with part of a split, would be a silent change. */
static void judge_absent_splits(kiln_catalog *catalog, const tally *counts)
{
    for (kiln_split split = 0; split < KILN_SPLITS; split++) {
        const char *reason = catalog->absent[split].message;
        if (!*reason) continue;
        const bool bearable =
            split != KILN_VALID && counts->images[split] == 0 && catalog->entries.count > 0;
        (bearable ? kiln_add_warning : kiln_add_error)(&catalog->faults, "split-missing", "%s",
                                                       reason);
    }
}

static void judge_empty_splits(kiln_catalog *catalog, const tally *counts, const char *path)
{
    kiln_faults *faults = &catalog->faults;
    if (faults->errors) return; /* which explain any emptiness */
    if (catalog->entries.count == 0) {
        kiln_add_error(faults, "no-images", "%s: the data set has no images", path);
        return;
    }
    if (counts->boxes[KILN_TRAIN] + counts->boxes[KILN_VALID] + counts->boxes[KILN_TEST] == 0) {
        kiln_add_error(faults, "no-boxes",
                       "%s: there are no labels at all; an image such as %s needs a .txt file of "
                       "the same name, beside it or in labels/ beside images/, with a line "
                       "\"class x y width height\" for each object; a classifier needs a folder of "
                       "images for each class",
                       path, catalog->entries.items[0].path);
        return;
    }
    for (kiln_split split = 0; split < KILN_SPLITS; split++) {
        if (counts->images[split] == 0 || counts->boxes[split] > 0) continue;
        const bool bearable = split == KILN_TEST || (split == KILN_VALID && catalog->held_out);
        (bearable ? kiln_add_warning : kiln_add_error)(
            faults, "no-boxes", "%s: none of the %zu images of the %s split has a box", path,
            counts->images[split], kiln_split_name(split));
    }
    if (counts->images[KILN_TRAIN] && !counts->images[KILN_VALID] && !catalog->skipped)
        kiln_add_warning(faults, "no-valid", "%s: there is no valid split to measure training by",
                         path);
}

static void find_unused_classes(kiln_catalog *catalog, const char *path)
{
    bool *used = calloc(catalog->classes + 1, sizeof *used);
    if (!kiln_allocated(&catalog->faults, used)) return;
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const kiln_entry *entry = &catalog->entries.items[i];
        for (size_t j = 0; entry->split == KILN_TRAIN && j < entry->labels.count; j++)
            used[entry->labels.items[j].class_id] = true;
    }
    for (int i = 0; i < catalog->classes; i++)
        if (!used[i])
            kiln_add_warning(&catalog->faults, "class-unused",
                             "%s: class %d (%s) has no %s in the train split", path, i,
                             catalog->names.items[i], catalog->whole_images ? "image" : "box");
    free(used);
}

static int by_identity(const void *left, const void *right)
{
    const kiln_entry *a = *(kiln_entry *const *)left, *b = *(kiln_entry *const *)right;
    if (a->identity != b->identity) return a->identity < b->identity ? -1 : 1;
    if (a->split != b->split) return a->split < b->split ? -1 : 1;
    return (a > b) - (a < b);
}

static void compare_classes(kiln_catalog *catalog, const kiln_entry *a, const kiln_entry *b)
{
    if (!a->labels.count || !b->labels.count) return;
    const int first = a->labels.items->class_id, second = b->labels.items->class_id;
    if (first != second)
        kiln_add_warning(&catalog->faults, "two-classes",
                         "%s, of the class %s, is the same image as %s, of the class %s", a->path,
                         catalog->names.items[first], b->path, catalog->names.items[second]);
}

static void find_shared_images(kiln_catalog *catalog)
{
    const size_t count = catalog->entries.count;
    const kiln_entry *entries = catalog->entries.items;
    /* The entries by identity; then, for each, the first that is the same image. */
    const kiln_entry **sorted = calloc(2 * count + 1, sizeof(kiln_entry *));
    if (!kiln_allocated(&catalog->faults, sorted)) return;
    const kiln_entry **original = sorted + count;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &entries[i];
    qsort(sorted, count, sizeof(kiln_entry *), by_identity);
    for (size_t i = 0, first = 0; i < count; i++) {
        if (sorted[i]->identity != sorted[first]->identity) first = i;
        original[sorted[i] - entries] = sorted[first];
    }
    for (size_t i = 0; i < count; i++) {
        if (!entries[i].identity) continue;
        if (catalog->whole_images) compare_classes(catalog, &entries[i], original[i]);
        if (original[i]->split == entries[i].split) continue;
        catalog->shared++;
        kiln_add_warning(&catalog->faults, "shared",
                         "%s in %s is the same image as %s in %s, which flatters the score",
                         entries[i].path, kiln_split_name(entries[i].split), original[i]->path,
                         kiln_split_name(original[i]->split));
    }
    free(sorted);
}

/* Such a file is the only trace of an image that a folder has lost. */
static void find_orphan_labels(kiln_catalog *catalog)
{
    const kiln_strings *seen = &catalog->label_files;
    const char **used = calloc(2 * catalog->entries.count + 1, sizeof *used);
    if (!kiln_allocated(&catalog->faults, used)) return;
    size_t count = 0;
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const kiln_entry *entry = &catalog->entries.items[i];
        if (entry->label_path) used[count++] = entry->label_path;
        if (entry->label_copy) used[count++] = entry->label_copy;
    }
    qsort(used, count, sizeof *used, kiln_compare_strings);
    for (size_t i = 0; i < seen->count; i++)
        if (!bsearch(&seen->items[i], used, count, sizeof *used, kiln_compare_strings) &&
            kiln_starts_with_box(seen->items[i]))
            kiln_add_warning(&catalog->faults, "label-unused",
                             "%s: no image of the data set uses these labels", seen->items[i]);
    free(used);
}

void kiln_settle_splits(kiln_catalog *catalog, const char *path)
{
    if (catalog->may_hold_out && count_splits(catalog).images[KILN_VALID] == 0) hold_out(catalog);
    const tally counts = count_splits(catalog);
    judge_absent_splits(catalog, &counts);
    judge_empty_splits(catalog, &counts, path);
    if (counts.boxes[KILN_TRAIN]) find_unused_classes(catalog, path);
    find_shared_images(catalog);
    find_orphan_labels(catalog);
}
