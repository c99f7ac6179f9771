/* Turns the options that commands share into the library's objects and settings. */
#pragma once

#include "cli/options.h"

#include <kiln/classify.h>

/* The model that the first operand names. */
kiln_status load_model(const arguments *args, kiln_weights_policy policy, kiln_model **out,
                       kiln_error *err);

kiln_run_options run_options(const arguments *args);

typedef struct device_label {
    char text[192];
} device_label;

device_label label_device(kiln_device *device); /* "cuda:0 (NVIDIA H100)" */

/* A detector, or else a classifier, with what it stands on. */
typedef struct detector_setup {
    kiln_model *model;
    kiln_device *device;
    kiln_detector *detector;
    int batch;
    kiln_classifier *classifier;
} detector_setup;

enum { GPU_BATCH = 32 };

/* Chooses the batch to suit `image_count`. The caller closes *out, also after a failure. */
kiln_status detector_setup_open(const arguments *args, size_t image_count, detector_setup *out,
                                kiln_error *err);
/* The same for a setup that has its model already. */
kiln_status detector_setup_start(const arguments *args, size_t image_count, detector_setup *out,
                                 kiln_error *err);
kiln_status classifier_setup_start(const arguments *args, size_t image_count, detector_setup *out,
                                   kiln_error *err);
void detector_setup_close(detector_setup *setup);
