/* What the darknet command and the library share. */
#pragma once

#include "data/dataset/darknet_data.h"

#include <kiln/detect.h>

typedef struct device_name {
    char text[24];
} device_name;

/* Kiln's name for Darknet's GPU number. Scripts pass 0 to builds without a GPU too. */
device_name device_of_gpu(int gpu);

/* As kiln_model_load(), for cfgs alone. */
kiln_status load_cfg(const char *cfg, const kiln_model_options *options, kiln_model **out,
                     kiln_error *err);

/* The layer's LAYER_TYPE. The command does without darknet.h, whose names clash with Kiln's. */
int type_of_layer(const kiln_layer_info *info);
bool is_head(int type);

/* "names", or "labels" if the file has only that. */
const char *names_key(const kiln_data_file *data);

/* Reads a key whose value is a whole number from 1, and leaves *out as it is if there is none. */
kiln_status read_count(const kiln_data_file *data, const char *key, int *out, kiln_error *err);

/* Darknet has one record for a box where Kiln has a detection for each of the box's classes. */
bool same_box(const kiln_detection *a, const kiln_detection *b);
bool is_best_class(const kiln_detections *found, int index);
