/* What the CPU's kernels share. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/team.h"

typedef struct kiln_cpu kiln_cpu;

int kiln_cpu_threads(const kiln_cpu *cpu);

/* The same processor as one thread, for running kernels from within a task. */
kiln_cpu *kiln_cpu_alone(kiln_cpu *cpu);

/* As kiln_team_share(). */
void kiln_cpu_parallel(kiln_cpu *cpu, kiln_task *task, const void *job, int64_t count);
