/* A run's folder, which one process at a time may write. */
#pragma once

#include "base/file.h"

#include <dirent.h>

#define KILN_CHECKPOINT_NAME "checkpoint.safetensors"
#define KILN_BEST_NAME "best"

/* A zeroed one is not held. */
typedef struct kiln_run_folder {
    DIR *listing; /* holds the lock */
} kiln_run_folder;

/* For a new run, makes the folder, and fails if it holds the files of another. For a resumed one,
 * removes what a kill left of files being written. Release it even after a failure. */
kiln_status kiln_folder_claim(kiln_run_folder *folder, const char *path, bool resumes,
                              kiln_error *err);
void kiln_folder_release(kiln_run_folder *folder);

/* Removes the files of a first save that failed, so that the run can be started again. */
void kiln_folder_clear(const kiln_run_folder *folder);
