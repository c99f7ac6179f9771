/* Reads each image and judges its boxes. */
#include "base/cores.h"
#include "base/text.h"
#include "data/dataset/labels.h"
#include "data/image/codec.h"

#include <math.h>
#include <pthreadpool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

static uint64_t identity_of_file(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0) return 0;
    const uint64_t numbers[] = {info.st_dev, info.st_ino};
    return XXH3_64bits(numbers, sizeof numbers);
}

static void read_image(kiln_entry *entry, bool decode)
{
    kiln_error err;
    kiln_image image;
    const kiln_status status =
        (decode ? kiln_image_read : kiln_image_measure)(entry->path, &image, &err);
    if (status && entry->line) kiln_error_prefix(&err, "%s:%d: ", entry->source, entry->line);
    if (status && entry->from_coco) kiln_error_prefix(&err, "%s: ", entry->source);
    if (!kiln_went_well(&entry->faults, "image", status, &err)) return;
    entry->width = image.width;
    entry->height = image.height;
    entry->identity =
        decode ? XXH3_64bits_withSeed(image.pixels, (size_t)image.width * image.height * 3,
                                      image.width)
               : identity_of_file(entry->path);
    kiln_image_free(&image);
}

/* Boxes are fractions of the stated size, so an image that was scaled evenly keeps them. */
static void check_stated_size(kiln_entry *entry)
{
    const double expected_height = entry->stated_height * entry->width / entry->stated_width;
    if (fabs(expected_height - entry->height) <= 1 + 0.01 * entry->height) return;
    const bool turned =
        entry->stated_width == entry->height && entry->stated_height == entry->width;
    kiln_add_error(
        &entry->faults, "image-size", "%s: %s is stated as %gx%g but is %dx%d%s", entry->source,
        entry->path, entry->stated_width, entry->stated_height, entry->width, entry->height,
        turned ? " upright; the boxes may have been drawn without its EXIF rotation" : "");
}

static void box_fault(kiln_entry *entry, const kiln_written_box *box, bool is_error,
                      const char *kind, const char *format, ...) KILN_PRINTF(5);

static void box_fault(kiln_entry *entry, const kiln_written_box *box, bool is_error,
                      const char *kind, const char *format, ...)
{
    kiln_error text;
    va_list args;
    va_start(args, format);
    kiln_vformat(text.message, sizeof text.message, format, args);
    va_end(args);
    if (entry->from_coco)
        kiln_error_prefix(&text, "%s: annotations[%d]: ", entry->source, box->place);
    else
        kiln_error_prefix(&text, "%s:%d: ", entry->label_path, box->place);
    (is_error ? kiln_add_error : kiln_add_warning)(&entry->faults, kind, "%s", text.message);
}

static bool class_is_sound(const kiln_catalog *catalog, kiln_entry *entry,
                           const kiln_written_box *box)
{
    if (box->class_id < 0 || box->class_id != floor(box->class_id))
        box_fault(entry, box, true, "class-range",
                  "the class must be a whole number from 0, not %g", box->class_id);
    else if (catalog->classes && box->class_id >= catalog->classes)
        box_fault(entry, box, true, "class-range",
                  "class %g is out of range: %s gives %d classes, numbered 0 to %d", box->class_id,
                  catalog->classes_source.message, catalog->classes, catalog->classes - 1);
    else if (box->class_id >= KILN_MAX_DATASET_CLASSES)
        box_fault(entry, box, true, "class-range", "class %g is past the limit of %d classes",
                  box->class_id, KILN_MAX_DATASET_CLASSES);
    else
        return true;
    return false;
}

static double overhang(double centre, double size)
{
    return fmax(size / 2 - centre, centre + size / 2 - 1);
}

/* Two decimals put an edge up to 0.0075 out, and tools disagree by a pixel on where edges lie. */
static bool is_inside(double centre, double size, int pixels)
{
    return overhang(centre, size) <= fmax(0.01, pixels ? 1.5 / pixels : 0);
}

static void clip(double *centre, double *size)
{
    if (overhang(*centre, *size) <= 1e-6) return;
    const double low = fmax(*centre - *size / 2, 0), high = fmin(*centre + *size / 2, 1);
    *centre = (low + high) / 2;
    *size = high - low;
}

static bool place_is_sound(kiln_entry *entry, kiln_written_box *box)
{
    if (box->width < 0 || box->height < 0) {
        box_fault(entry, box, true, "box-size", "the box has a negative width or height");
        return false;
    }
    if (!is_inside(box->x, box->width, entry->width) ||
        !is_inside(box->y, box->height, entry->height)) {
        const bool in_pixels = !entry->from_coco && fmax(box->x, box->y) > 2;
        box_fault(entry, box, true, "box-outside",
                  "the box is outside the image: it spans %.4g to %.4g of the width and %.4g to "
                  "%.4g of the height%s",
                  box->x - box->width / 2, box->x + box->width / 2, box->y - box->height / 2,
                  box->y + box->height / 2,
                  in_pixels ? "; write fractions of the image, not pixels" : "");
        return false;
    }
    clip(&box->x, &box->width);
    clip(&box->y, &box->height);
    if (box->width > 1e-9 && box->height > 1e-9) return true;
    box_fault(entry, box, false, "box-empty", "a box without area is left out");
    return false;
}

static int compare_values(const kiln_written_box *a, const kiln_written_box *b)
{
    const double differences[] = {a->class_id - b->class_id, a->x - b->x, a->y - b->y,
                                  a->width - b->width, a->height - b->height};
    for (int i = 0; i < KILN_LENGTH(differences); i++)
        if (differences[i] != 0) return differences[i] < 0 ? -1 : 1;
    return 0;
}

static int by_values(const void *left, const void *right)
{
    const kiln_written_box *a = left, *b = right;
    const int order = compare_values(a, b);
    return order ? order : a->place - b->place;
}

static void find_repeats(kiln_entry *entry, kiln_written_box *boxes, size_t count)
{
    if (count > 1) qsort(boxes, count, sizeof *boxes, by_values);
    for (size_t i = 1; i < count; i++)
        if (compare_values(&boxes[i - 1], &boxes[i]) == 0)
            box_fault(entry, &boxes[i], false, "box-repeated", "the box repeats an earlier one");
}

static void accept_boxes(const kiln_catalog *catalog, kiln_entry *entry)
{
    kiln_written_box *boxes = entry->boxes.items;
    if (entry->boxes.count > KILN_MAX_IMAGE_LABELS) {
        box_fault(entry, &boxes[KILN_MAX_IMAGE_LABELS], true, "box-count",
                  "%zu boxes are past the limit of %d an image", entry->boxes.count,
                  KILN_MAX_IMAGE_LABELS);
        return;
    }
    if (!kiln_allocated(&entry->faults, KILN_RESERVE(entry->labels, entry->boxes.count))) return;
    for (size_t i = 0; i < entry->boxes.count; i++) {
        kiln_written_box box = boxes[i];
        const bool has_class = class_is_sound(catalog, entry, &box);
        if (!place_is_sound(entry, &box) || !has_class) continue;
        boxes[entry->labels.count] = box;
        entry->labels.items[entry->labels.count++] = (kiln_label){
            (float)box.x, (float)box.y, (float)box.width, (float)box.height, (int32_t)box.class_id};
    }
    find_repeats(entry, boxes, entry->labels.count);
}

typedef struct inspection {
    const kiln_catalog *catalog;
    bool decode;
} inspection;

static void inspect(void *context, size_t index)
{
    const inspection *job = context;
    kiln_entry *entry = &job->catalog->entries.items[index];
    read_image(entry, job->decode);
    if (job->catalog->whole_images) return;
    if (!entry->from_coco) kiln_read_label_file(entry);
    if (entry->width && entry->from_coco) check_stated_size(entry);
    if (entry->width && !entry->from_coco && !entry->label_path)
        kiln_add_warning(&entry->faults, "no-label",
                         "%s has no label file, so it counts as having no objects", entry->path);
    accept_boxes(job->catalog, entry);
    free(entry->boxes.items);
    memset(&entry->boxes, 0, sizeof entry->boxes);
}

void kiln_inspect_entries(kiln_catalog *catalog, bool decode, int threads)
{
    enum { MOST_THREADS = 32, FILES_A_THREAD = 16 };
    if (threads < 1) threads = KILN_MIN(kiln_usable_cores(), MOST_THREADS);
    const size_t wanted = KILN_MIN((size_t)threads, catalog->entries.count / FILES_A_THREAD);
    /* Without a pool, the work runs on this thread. */
    pthreadpool_t pool = wanted > 1 ? pthreadpool_create(wanted) : nullptr;
    pthreadpool_parallelize_1d(pool, inspect, &(inspection){catalog, decode},
                               catalog->entries.count, 0);
    pthreadpool_destroy(pool);
    for (size_t i = 0; i < catalog->entries.count; i++)
        kiln_faults_move(&catalog->faults, &catalog->entries.items[i].faults);
}
