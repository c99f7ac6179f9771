/* A run of `kiln detect`. Images and frames collect in a batch, whose results are then written. */
#pragma once

#include "cli/inputs.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/setup.h"
#include "detect/labels.h"

#include <kiln/tiling.h>
#include <kiln/video.h>
#include <pthreadpool.h>

/* What becomes of one image of a batch. */
typedef struct outcome {
    size_t input;
    int64_t frame; /* this and the time are for videos */
    double seconds;
    char *json;
    kiln_status saved;
    kiln_error why_not_saved;
} outcome;

/* The video whose frames the batch holds. */
typedef struct clip {
    kiln_path name, label_folder;
    kiln_video_writer *writer;
    kiln_status saved; /* once this is a failure, the video goes no further */
    kiln_error why_not_saved;
} clip;

typedef struct job {
    const arguments *args;
    report *results;
    input_list inputs;
    kiln_strings picture_paths;
    label_store labels;
    detector_setup setup;
    kiln_tiler *tiler;
    const char *const *names;
    pthreadpool_t writers; /* NULL does their work on this thread */

    int count; /* in the batch */
    int64_t pixels;
    kiln_image *images;
    kiln_detections *found;
    outcome *outcomes;
    clip *clip;

    size_t images_done, objects;
} job;

/* Takes over the image. */
void batch_add(job *j, kiln_image image, outcome origin);
bool batch_is_full(const job *j);

/* Detects, writes all results, and empties the batch. */
kiln_status batch_run(job *j, kiln_error *err);
void batch_empty(job *j);

/* Runs all of an input that is a video. The batch must be empty. */
kiln_status run_video(job *j, size_t input, kiln_error *err);
