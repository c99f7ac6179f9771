/* A COCO file in memory. Annotations are most of a file, and would take ten times its size as
 * JSON values, so they are parsed one at a time and only what Kiln uses is kept. */
#pragma once

#include "data/dataset/faults.h"

#include <jansson.h>

typedef struct kiln_coco_annotation {
    json_t *image_id, *category_id; /* NULL if missing */
    double box[4];                  /* left, top, width, height */
    bool has_box, is_crowd;
} kiln_coco_annotation;

typedef struct kiln_coco_file {
    json_t *images, *categories; /* arrays */
    KILN_LIST(kiln_coco_annotation) annotations;
} kiln_coco_file;

/* False, with a fault recorded, if the file is not COCO JSON. Free *out either way. */
bool kiln_coco_file_read(kiln_faults *faults, const char *path, kiln_coco_file *out);
void kiln_coco_file_free(kiln_coco_file *file);

/* Converters write numbers as 7, 7.0 and "7". NAN for anything else. */
double kiln_coco_number(const json_t *value);
