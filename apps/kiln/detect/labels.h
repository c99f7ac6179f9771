/* Saves detections as YOLO label files. No file that exists is ever replaced. */
#pragma once

#include "base/file.h"
#include "cli/options.h"
#include "data/listing.h"

#include <stdatomic.h>

typedef struct label_store {
    const char *folder;
    const kiln_strings *inputs;
    kiln_strings paths; /* for each input: an image's label file, or a video's folder */
    size_t *owners;     /* for each input: the first one that has the same path */
    atomic_size_t written, kept;
} label_store;

/* Makes the folder with its classes.txt. The caller closes *out, also after a failure. */
kiln_status labels_open(const arguments *args, const kiln_strings *inputs, const kiln_model *model,
                        label_store *out, kiln_error *err);
void labels_close(label_store *store);

kiln_status labels_make_frame_folder(const label_store *store, size_t input, kiln_path *out,
                                     kiln_error *err);

/* Any thread may call these. A frame is saved too, as its labels are of no use without it. */
kiln_status labels_save(label_store *store, size_t input, const kiln_image *image,
                        kiln_detections found, kiln_error *err);
kiln_status labels_save_frame(label_store *store, const char *folder, int64_t frame,
                              const kiln_image *image, kiln_detections found, kiln_error *err);
