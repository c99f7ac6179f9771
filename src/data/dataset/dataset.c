#include "data/dataset/catalog.h"
#include "data/dataset/darknet_data.h"

#include <stdlib.h>

struct kiln_dataset {
    kiln_catalog catalog; /* owns what the samples point to */
    const char *path;
    KILN_LIST(kiln_sample) splits[KILN_SPLITS];
};

const char *kiln_split_name(kiln_split split)
{
    return split == KILN_TRAIN ? "train" : split == KILN_VALID ? "valid" : "test";
}

static kiln_status fill(kiln_dataset *dataset, const char *path, unsigned splits, bool decode,
                        const kiln_notices *notices, kiln_error *err)
{
    kiln_catalog *catalog = &dataset->catalog;
    KILN_TRY(kiln_catalog_read_except(path, ~splits, decode, 0, catalog, err));
    KILN_TRY(kiln_faults_summarise(&catalog->faults, path, notices, err));
    kiln_faults_free(&catalog->faults);
    kiln_strings_free(&catalog->label_files);
    dataset->path = kiln_keep_source(catalog, path);
    if (!dataset->path) return kiln_out_of_memory(err);
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const kiln_entry *entry = &catalog->entries.items[i];
        const kiln_sample sample = {entry->path, entry->width, entry->height, entry->labels.items,
                                    (int)entry->labels.count};
        if (!KILN_PUSH(dataset->splits[entry->split], sample)) return kiln_out_of_memory(err);
    }
    if (catalog->held_out)
        kiln_notify(notices, "%s has no valid split, so %zu of its %zu images are held out as one",
                    path, catalog->held_out, catalog->entries.count);
    return KILN_OK;
}

kiln_status kiln_dataset_open_splits(const char *path, unsigned splits, bool decode,
                                     const kiln_notices *notices, kiln_dataset **out,
                                     kiln_error *err)
{
    *out = nullptr;
    kiln_dataset *dataset = calloc(1, sizeof *dataset);
    if (!dataset) return kiln_out_of_memory(err);
    const kiln_status status = fill(dataset, path, splits, decode, notices, err);
    if (status)
        kiln_dataset_free(dataset);
    else
        *out = dataset;
    return status;
}

kiln_status kiln_dataset_open(const char *path, const kiln_notices *notices, kiln_dataset **out,
                              kiln_error *err)
{
    return kiln_dataset_open_splits(path, ~0u, false, notices, out, err);
}

kiln_status kiln_dataset_open_checked(const char *path, const kiln_notices *notices,
                                      kiln_dataset **out, kiln_error *err)
{
    return kiln_dataset_open_splits(path, ~0u, true, notices, out, err);
}

void kiln_dataset_free(kiln_dataset *dataset)
{
    if (!dataset) return;
    for (kiln_split split = 0; split < KILN_SPLITS; split++)
        free(dataset->splits[split].items);
    kiln_catalog_free(&dataset->catalog);
    free(dataset);
}

bool kiln_dataset_has_boxes(const kiln_dataset *dataset)
{
    return !dataset->catalog.whole_images;
}

int kiln_dataset_classes(const kiln_dataset *dataset)
{
    return dataset->catalog.classes;
}

const char *const *kiln_dataset_names(const kiln_dataset *dataset)
{
    return (const char *const *)dataset->catalog.names.items;
}

const kiln_sample *kiln_dataset_samples(const kiln_dataset *dataset, kiln_split split,
                                        size_t *count)
{
    const bool known = (unsigned)split < KILN_SPLITS;
    *count = known ? dataset->splits[split].count : 0;
    return known ? dataset->splits[split].items : nullptr;
}

kiln_status kiln_dataset_require(const kiln_dataset *dataset, kiln_split split, kiln_error *err)
{
    if ((unsigned)split >= KILN_SPLITS)
        return kiln_fail(err, KILN_INVALID, "there is no split number %d", split);
    size_t count;
    const kiln_sample *samples = kiln_dataset_samples(dataset, split, &count);
    for (size_t i = 0; i < count; i++)
        if (samples[i].label_count) return KILN_OK;
    const char *reason = dataset->catalog.absent[split].message;
    if (*reason) return kiln_fail(err, KILN_BAD_FILE, "%s", reason);
    return kiln_fail(err, KILN_BAD_FILE,
                     count ? "%s has no boxes in its %s split" : "%s has no %s split",
                     dataset->path, kiln_split_name(split));
}
