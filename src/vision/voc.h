/* Mean average precision as PASCAL VOC defines it and Darknet's `detector map` reports it. Unlike
 * in COCO's, a detection has no second choice of truth, and a class without truths counts as 0. */
#pragma once

#include "data/listing.h"

#include <kiln/detect.h>

typedef struct kiln_voc_options {
    float iou;       /* a hit overlaps its truth by more */
    float threshold; /* the tallies count only scores above it; AP counts all */
    int points;      /* of recall, at which AP samples the precision; 0 for the whole area */
} kiln_voc_options;

typedef struct kiln_voc_tally {
    size_t detections, truths;
    size_t hits, false_alarms;
    double iou_sum; /* over the hits */
    double ap;
} kiln_voc_tally;

typedef struct kiln_voc_score {
    kiln_voc_tally all; /* sums over the classes, but for `ap`, which is their mean */
    kiln_voc_tally *by_class;
} kiln_voc_score;

typedef struct kiln_voc kiln_voc;

kiln_status kiln_voc_create(int classes, const kiln_voc_options *options, kiln_voc **out,
                            kiln_error *err);
void kiln_voc_free(kiln_voc *voc);

/* Matches one image's detections, which come best first. One that misses the labels but hits one of
 * the `difficult` ones does not count. All classes must be in range. */
kiln_status kiln_voc_add(kiln_voc *voc, const kiln_sample *sample, const kiln_label *difficult,
                         int difficult_count, const kiln_detections *found, kiln_error *err);

/* Adds what the detector finds in the samples, with Darknet's threshold and overlap. `difficult` is
 * NULL, or has for each sample an image's name, whose label file holds the difficult boxes. */
kiln_status kiln_voc_survey(kiln_voc *voc, kiln_detector *detector, const kiln_sample *samples,
                            size_t count, const kiln_strings *difficult, kiln_error *err);

/* The score lasts as long as `voc`. */
kiln_voc_score kiln_voc_finish(kiln_voc *voc);
