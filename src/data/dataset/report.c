/* kiln_dataset_check(): the faults of a data set, and a census of it. */
#include "data/agreement.h"
#include "data/dataset/catalog.h"

#include <stdlib.h>
#include <string.h>

static kiln_status check_classes(const kiln_catalog *catalog, const kiln_model_info *model,
                                 kiln_error *err)
{
    const char *const *names = (const char *const *)catalog->names.items;
    KILN_TRY(kiln_dataset_suits(!catalog->whole_images, model->is_detector, err));
    if (!model->classes || !catalog->classes) return KILN_OK;
    if (model->is_detector) return kiln_classes_agree(model, catalog->classes, names, err);
    int *numbers = calloc(catalog->classes, sizeof *numbers);
    if (!numbers) return kiln_out_of_memory(err);
    const kiln_status status = kiln_match_classes(model, catalog->classes, names, numbers, err);
    free(numbers);
    return status;
}

static void check_against_model(kiln_catalog *catalog, const kiln_model_info *model,
                                const char *path)
{
    kiln_error err;
    kiln_went_well(&catalog->faults, "model", check_classes(catalog, model, &err), &err);

    const float least_pixels = 2;
    size_t tiny = 0;
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const kiln_entry *entry = &catalog->entries.items[i];
        for (size_t j = 0; j < entry->labels.count; j++)
            tiny += entry->labels.items[j].width * (float)model->width < least_pixels ||
                    entry->labels.items[j].height * (float)model->height < least_pixels;
    }
    if (tiny)
        kiln_add_warning(&catalog->faults, "box-tiny",
                         "%s: %zu boxes are under %g pixels across at the model's size, %dx%d",
                         path, tiny, least_pixels, model->width, model->height);
}

/* Opening bears a lost train split for the sake of evaluation. To a check it is an error, and
 * one that was never named is a warning. */
static void insist_on_train(kiln_catalog *catalog, const char *path)
{
    for (size_t i = 0; i < catalog->entries.count; i++)
        if (catalog->entries.items[i].split == KILN_TRAIN) return;
    for (size_t i = 0; i < catalog->faults.list.count; i++) {
        kiln_fault *fault = &catalog->faults.list.items[i];
        if (fault->is_error || strcmp(fault->message, catalog->absent[KILN_TRAIN].message) != 0)
            continue;
        fault->is_error = true;
        catalog->faults.errors++;
    }
    if (catalog->faults.errors == 0)
        kiln_add_warning(&catalog->faults, "no-train",
                         "%s: there is no train split, so this serves only for evaluation", path);
}

/* The value with `below` others under it, found a byte at a time, as floats that are not negative
 * are in the order of their bits. */
static float value_of_rank(const float *values, size_t count, size_t below)
{
    uint32_t found = 0, known = 0;
    for (int shift = 24; shift >= 0; known |= 255u << shift, shift -= 8) {
        size_t tally[256] = {};
        for (size_t i = 0; i < count; i++) {
            uint32_t bits;
            memcpy(&bits, &values[i], sizeof bits);
            if ((bits & known) == found) tally[bits >> shift & 255]++;
        }
        uint32_t byte = 0;
        while (tally[byte] <= below)
            below -= tally[byte++];
        found |= byte << shift;
    }
    float value;
    memcpy(&value, &found, sizeof value);
    return value;
}

static void take_quantiles(const float *values, size_t count, float out[KILN_QUANTILES])
{
    static const double shares[KILN_QUANTILES] = {0, 0.05, 0.5, 0.95, 1};
    for (int i = 0; count && i < KILN_QUANTILES; i++)
        out[i] = value_of_rank(values, count, (size_t)(shares[i] * (double)(count - 1) + 0.5));
}

static bool measure_boxes(const kiln_catalog *catalog, kiln_dataset_report *out)
{
    const size_t most = out->boxes[KILN_TRAIN] + out->boxes[KILN_VALID] + out->boxes[KILN_TEST];
    float *widths = calloc(2 * most + 1, sizeof *widths);
    if (!widths) return false;
    float *heights = widths + most;
    size_t count = 0;
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const kiln_entry *entry = &catalog->entries.items[i];
        for (size_t j = 0; entry->width && j < entry->labels.count; j++, count++) {
            widths[count] = entry->labels.items[j].width * (float)entry->width;
            heights[count] = entry->labels.items[j].height * (float)entry->height;
        }
    }
    take_quantiles(widths, count, out->box_widths);
    take_quantiles(heights, count, out->box_heights);
    free(widths);
    return true;
}

/* Takes the names and the faults from the catalog. False if memory ran out. */
static bool take_census(kiln_catalog *catalog, kiln_dataset_report *out)
{
    out->by_class = calloc(catalog->classes + 1, sizeof *out->by_class);
    if (!out->by_class || catalog->faults.out_of_memory) return false;
    out->classes = catalog->classes;
    for (int i = 0; i < catalog->classes; i++) {
        out->by_class[i].name = catalog->names.items[i];
        catalog->names.items[i] = nullptr;
    }
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const kiln_entry *entry = &catalog->entries.items[i];
        out->images[entry->split]++;
        out->boxes[entry->split] += entry->labels.count;
        out->backgrounds[entry->split] += entry->labels.count == 0;
        for (size_t j = 0; j < entry->labels.count; j++)
            out->by_class[entry->labels.items[j].class_id].boxes[entry->split]++;
    }
    out->shared = catalog->shared;
    out->whole_images = catalog->whole_images;
    out->errors = catalog->faults.errors;
    out->warnings = catalog->faults.list.count - out->errors;
    out->faults = catalog->faults.list.items;
    catalog->faults = (kiln_faults){};
    return measure_boxes(catalog, out);
}

kiln_status kiln_dataset_check(const char *path, const kiln_model_info *model, int threads,
                               kiln_dataset_report *out, kiln_error *err)
{
    *out = (kiln_dataset_report){};
    kiln_catalog catalog;
    kiln_status status = kiln_catalog_read(path, true, threads, &catalog, err);
    if (!status) {
        insist_on_train(&catalog, path);
        if (model) check_against_model(&catalog, model, path);
        if (!take_census(&catalog, out)) status = kiln_out_of_memory(err);
    }
    if (status) kiln_dataset_report_free(out);
    kiln_catalog_free(&catalog);
    return status;
}

void kiln_dataset_report_free(kiln_dataset_report *report)
{
    if (!report) return;
    for (int i = 0; i < report->classes; i++)
        free(report->by_class[i].name);
    for (size_t i = 0; i < report->errors + report->warnings; i++)
        free(report->faults[i].message);
    free(report->by_class);
    free(report->faults);
    *report = (kiln_dataset_report){};
}
