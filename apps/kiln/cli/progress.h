/* Shows on stderr how far a job is: a bar on a terminal, else a plain line now and then. */
#pragma once

#include <stddef.h>

typedef struct progress {
    const char *unit; /* "step" */
    bool on_terminal;
    size_t first_done; /* the pace is measured from here, as a resumed job does not start at 0 */
    double first_time, next_time;
} progress;

progress progress_start(const char *unit);

/* Whether it is time for progress_show(). Cheap enough to ask at every step. */
bool progress_is_due(progress *bar, size_t done);

/* `note` is ASCII, and may be empty. */
void progress_show(progress *bar, size_t done, size_t total, const char *note);
