/* An image's boxes, as `detector test` and `detector demo` print them and write them as JSON. */
#pragma once

#include "base/list.h"
#include "cli/report.h"
#include "command/commands.h"

typedef struct showing {
    const char *const *names;
    KILN_LIST(kiln_detection) boxes; /* by left edge; a box's classes are together, best first */
    report json;
    size_t json_frames;
} showing;

/* Darknet's overlap, and boxes that are not clipped. */
kiln_detect_options options_to_show(const request *r);

/* `json_path` may be NULL. The caller closes *out, also after a failure. */
kiln_status showing_open(const kiln_model *model, const char *json_path, showing *out,
                         kiln_error *err);

/* Passes `status` on, unless that is KILN_OK and the JSON could not be written. */
kiln_status showing_close(showing *s, kiln_status status, kiln_error *err);

/* Takes the detections but those whose name starts with "dont_show". */
kiln_status showing_take(showing *s, const kiln_detections *found, kiln_error *err);
kiln_detections showing_boxes(const showing *s);

/* `path` is NULL for a frame of a video. */
kiln_status showing_add_json(showing *s, int64_t frame, const char *path, const kiln_image *image,
                             kiln_error *err);

/* These leave the line open. */
void print_text(const char *text);
void print_place(const kiln_detection *found);

/* Says that there is no window, unless none was wanted. */
void excuse_window(const request *r, const char *instead);
