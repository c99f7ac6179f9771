/* A run's log.jsonl. */
#pragma once

#include "base/file.h"

#include <kiln/train.h>

typedef struct kiln_log {
    FILE *stream;
    kiln_path path;
} kiln_log;

/* Keeps the lines of the first `steps` steps: a run that was killed logged past its checkpoint. */
kiln_status kiln_log_open(kiln_log *log, const char *folder, int steps, kiln_error *err);
kiln_status kiln_log_append(kiln_log *log, const kiln_progress *progress, kiln_error *err);

/* For a run that logs other things. `line` has its own ending. */
kiln_status kiln_log_write(kiln_log *log, const char *line, kiln_error *err);

/* Call it before a checkpoint, so that the log on the disk never has fewer steps. */
kiln_status kiln_log_sync(kiln_log *log, kiln_error *err);
void kiln_log_close(kiln_log *log);
