/* What the CPU's kernels share. */
#pragma once

#include "backend/backend.h"

typedef struct kiln_cpu kiln_cpu;

int kiln_cpu_threads(const kiln_cpu *cpu);

/* Calls `task` for each index below `count`. A worker, numbered from 0, runs one task at a time,
 * and mostly neighbouring ones in order. */
typedef void kiln_task(const void *job, int64_t index, int worker);
void kiln_cpu_parallel(kiln_cpu *cpu, kiln_task *task, const void *job, int64_t count);
