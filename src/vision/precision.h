/* COCO's mean average precision, gathered image by image. */
#pragma once

#include <kiln/detect.h>

/* COCO's maxDets: the most detections of a class that count in one image. */
enum { KILN_SCORED_BOXES = 300 };

typedef struct kiln_matches kiln_matches;

kiln_status kiln_matches_create(int classes, kiln_matches **out, kiln_error *err);
void kiln_matches_free(kiln_matches *matches);

/* Matches one image's detections with its labels. */
kiln_status kiln_matches_add(kiln_matches *matches, const kiln_sample *sample,
                             const kiln_detections *detections, kiln_error *err);

kiln_status kiln_matches_score(kiln_matches *matches, kiln_score *out, kiln_error *err);
