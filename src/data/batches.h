/* Walks through image files a batch at a time, while threads decode the ones that come next. */
#pragma once

#include "data/reader.h"

typedef struct kiln_batch_walk {
    kiln_path_source path_at;
    void *paths;
    size_t count;
    int batch, threads;
    /* Gets images number `first` onwards, which last until it returns. */
    kiln_status (*visit)(void *context, size_t first, const kiln_image *images, int count,
                         kiln_error *err);
    /* Takes the turn of an unreadable image. If it is NULL, such an image ends the walk. */
    kiln_status (*pass_over)(void *context, size_t index, const kiln_error *why, kiln_error *err);
    void *context;
} kiln_batch_walk;

/* Path sources for an array of kiln_samples and for a kiln_strings. */
const char *kiln_sample_path(void *samples, size_t index);
const char *kiln_listed_path(void *strings, size_t index);

kiln_status kiln_walk_batches(const kiln_batch_walk *walk, kiln_error *err);
