/* A Darknet command line, read. */
#pragma once

#include "base/error.h"

typedef struct request {
    const char *data, *cfg, *weights, *input; /* NULL where they are optional and missing */
    const char *output, *layers;              /* of `partial` */

    bool classifies;

    int gpu, gpu_count;
    const char *gpus, *out, *out_filename, *json_file_output, *prefix;
    float thresh, iou_thresh;
    int points, map_epochs, camera, time_limit, clusters, width, height, top;
    bool cpu, map, topk, clear, dont_show, show, ext_output, save_labels, letter_box, benchmark,
        dontdraw_bbox;
} request;

/* Takes the flags out of `words`, wherever they stand, and leaves the *count other words. */
kiln_status read_flags(int *count, char **words, request *out, kiln_error *err);
