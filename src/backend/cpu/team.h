/* Threads that share the tasks of one kernel after another, and sleep between plans. */
#pragma once

#include "base/common.h"

typedef struct kiln_team kiln_team;

/* NULL if the threads cannot be started. */
kiln_team *kiln_team_create(int threads);
void kiln_team_free(kiln_team *team);

/* Calls `work` on this thread while the others stand by for what it shares. */
kiln_status kiln_team_lead(kiln_team *team, kiln_status (*work)(void *, kiln_error *),
                           void *argument, kiln_error *err);

/* Calls `task` for each index below `count`. A worker, numbered from 0, runs one task at a time,
 * and mostly neighbouring ones in order. */
typedef void kiln_task(const void *job, int64_t index, int worker);
void kiln_team_share(kiln_team *team, kiln_task *task, const void *job, int64_t count);
