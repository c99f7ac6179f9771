/* What a training run's log.jsonl says of its course. */
#pragma once

#include "base/error.h"
#include "base/list.h"

typedef struct point {
    double step, value;
} point;

/* In order of step. */
typedef KILN_LIST(point) series;

typedef struct history {
    series loss, map50, map50_95, top1, top5;
} history;

/* The log may still be growing. The caller frees *out, also after a failure. */
kiln_status history_read(const char *path, history *out, kiln_error *err);
void history_free(history *run);
