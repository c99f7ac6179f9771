/* Labelled images for training and judging a detector. */
#ifndef KILN_DATASET_H
#define KILN_DATASET_H

#include <kiln/types.h>

typedef struct kiln_dataset kiln_dataset;

typedef enum kiln_split { KILN_TRAIN, KILN_VALID, KILN_TEST, KILN_SPLITS } kiln_split;

/* Centre and size, as fractions of the upright image. */
typedef struct kiln_label {
    float x, y, width, height;
    int32_t class_id;
} kiln_label;

typedef struct kiln_sample {
    const char *path;
    int width, height; /* upright, in pixels */
    const kiln_label *labels;
    int label_count;
} kiln_sample;

/* Opens a Darknet .data file or a folder of images and labels, and reads every label and image
 * header. A folder without splits of its own is split the same way on every call.
 * `notices` may be NULL. An open data set never changes, so threads may share it. */
KILN_API kiln_status kiln_dataset_open(const char *path, const kiln_notices *notices,
                                       kiln_dataset **out, kiln_error *err);
KILN_API void kiln_dataset_free(kiln_dataset *dataset);

KILN_API int kiln_dataset_classes(const kiln_dataset *dataset);
KILN_API const char *const *kiln_dataset_names(const kiln_dataset *dataset);

/* The samples of a split, which the data set owns. *count is 0 if it has no such split. */
KILN_API const kiln_sample *kiln_dataset_samples(const kiln_dataset *dataset, kiln_split split,
                                                 size_t *count);

#endif
