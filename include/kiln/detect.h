/* Finds objects in images, and judges how well. */
#ifndef KILN_DETECT_H
#define KILN_DETECT_H

#include <kiln/dataset.h>
#include <kiln/image.h>
#include <kiln/network.h>

typedef struct kiln_detector kiln_detector;

/* In pixels of the image given, clipped to it by default. */
typedef struct kiln_detection {
    float left, top, width, height;
    float score;
    int32_t class_id;
} kiln_detection;

typedef struct kiln_detections {
    const kiln_detection *items; /* best first */
    int count;
} kiln_detections;

typedef struct kiln_detect_options {
    float threshold; /* scores must be above it */
    float overlap;   /* a box that overlaps a better one of its class by more is dropped */
    int limit;       /* the most boxes an image; 0 for no limit */
    bool unclipped;  /* boxes may reach past the image, as Darknet's do */
} kiln_detect_options;

/* Threshold 0.25, overlap 0.45, no limit. */
KILN_API kiln_detect_options kiln_detect_defaults(void);

/* `model` must outlive the detector, which follows changes to its parameters.
 * `options` may be NULL; its batch is how many images run at once. */
KILN_API kiln_status kiln_detector_create(kiln_model *model, kiln_device *device,
                                          const kiln_run_options *options, kiln_detector **out,
                                          kiln_error *err);
KILN_API void kiln_detector_free(kiln_detector *detector);

/* Fills results[i] for images[i], for any count and any sizes; `options` may be NULL.
 * The detector owns the items, which last until its next call. If 16-bit values overflow, this
 * and later calls run in float32. */
KILN_API kiln_status kiln_detect(kiln_detector *detector, const kiln_image *images, int count,
                                 const kiln_detect_options *options, kiln_detections *results,
                                 kiln_error *err);

typedef struct kiln_class_score {
    int truths; /* if 0, the class has no AP and is left out of the means */
    double ap50, ap50_95;
} kiln_class_score;

typedef struct kiln_score {
    double map50, map50_95;
    size_t images;
    int classes;
    kiln_class_score *by_class;
} kiln_score;

KILN_API void kiln_score_free(kiln_score *score);

/* COCO's mAP over a split, from up to 300 boxes an image with scores above 0.001.
 * The caller frees *out with kiln_score_free(). */
KILN_API kiln_status kiln_evaluate(kiln_detector *detector, const kiln_dataset *dataset,
                                   kiln_split split, kiln_score *out, kiln_error *err);

#endif
