/* Labelled images for training and judging a detector or a classifier. */
#ifndef KILN_DATASET_H
#define KILN_DATASET_H

#include <kiln/model.h>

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

enum { KILN_MAX_DATASET_CLASSES = 30000, KILN_MAX_IMAGE_LABELS = 100000 };

/* Opens a Darknet .data file, an Ultralytics data.yaml, a COCO .json or a folder, and reads every
 * label and image header. A folder without splits of its own is split the same way on every call.
 * Any error fails the call, which names the first few; warnings go, summarised, to `notices`, which
 * may be NULL. An open data set never changes, so threads may share it. */
KILN_API kiln_status kiln_dataset_open(const char *path, const kiln_notices *notices,
                                       kiln_dataset **out, kiln_error *err);

/* The same, but decodes every image in full, so that a long run meets no cut or corrupt one. */
KILN_API kiln_status kiln_dataset_open_checked(const char *path, const kiln_notices *notices,
                                               kiln_dataset **out, kiln_error *err);
KILN_API void kiln_dataset_free(kiln_dataset *dataset);

/* False for a classifier's data, each of whose samples has one label that covers the image. */
KILN_API bool kiln_dataset_has_boxes(const kiln_dataset *dataset);

KILN_API int kiln_dataset_classes(const kiln_dataset *dataset);
KILN_API const char *const *kiln_dataset_names(const kiln_dataset *dataset);

/* The samples of a split, which the data set owns. *count is 0 if it has no such split. */
KILN_API const kiln_sample *kiln_dataset_samples(const kiln_dataset *dataset, kiln_split split,
                                                 size_t *count);

/* Fails, saying why, if the split has no images or no boxes. */
KILN_API kiln_status kiln_dataset_require(const kiln_dataset *dataset, kiln_split split,
                                          kiln_error *err);

KILN_API const char *kiln_split_name(kiln_split split); /* "train", "valid" or "test" */

typedef struct kiln_fault {
    bool is_error;    /* or else a warning */
    const char *kind; /* a fixed word, such as "class-range" */
    char *message;    /* file, line and cause */
} kiln_fault;

typedef struct kiln_class_census {
    char *name;
    size_t boxes[KILN_SPLITS];
} kiln_class_census;

enum { KILN_QUANTILES = 5 }; /* the least, 5%, the median, 95% and the most */

typedef struct kiln_dataset_report {
    size_t images[KILN_SPLITS], boxes[KILN_SPLITS];
    size_t backgrounds[KILN_SPLITS]; /* images without boxes */
    size_t shared;                   /* images that an earlier split has too, by path or pixels */
    int classes;
    kiln_class_census *by_class;
    float box_widths[KILN_QUANTILES], box_heights[KILN_QUANTILES]; /* in pixels of the images */
    size_t errors, warnings;
    kiln_fault *faults; /* errors + warnings of them, in the order of the files */
    bool whole_images;  /* a classifier's data, in which each image counts as one box */
} kiln_dataset_report;

/* Finds every fault in a data set, decoding each image in full on `threads` threads (0: one a
 * core). If `model` is not NULL, the data must suit its size and, unless it has 0, its classes.
 * Faults do not fail the call. The caller frees *out with kiln_dataset_report_free(). */
KILN_API kiln_status kiln_dataset_check(const char *path, const kiln_model_info *model, int threads,
                                        kiln_dataset_report *out, kiln_error *err);
KILN_API void kiln_dataset_report_free(kiln_dataset_report *report);

#endif
