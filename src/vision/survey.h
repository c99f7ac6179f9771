/* Runs a detector over many image files, which are decoded meanwhile. */
#pragma once

#include "data/batches.h"

#include <kiln/detect.h>

typedef struct kiln_survey {
    kiln_path_source path_at;
    void *paths;
    size_t count;
    kiln_detect_options options;
    /* Gets each image in order. Its arguments last until it returns. */
    kiln_status (*visit)(void *context, size_t index, const kiln_image *image,
                         const kiln_detections *found, kiln_error *err);
    /* Takes the turn of an unreadable image. If it is NULL, such an image ends the survey. */
    kiln_status (*pass_over)(void *context, size_t index, const kiln_error *why, kiln_error *err);
    void *context;
} kiln_survey;

kiln_status kiln_survey_run(kiln_detector *detector, const kiln_survey *survey, kiln_error *err);
