#include "base/cores.h"

#include "base/file.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* A container's share of the processor can be less than the cores that it sees. */
int kiln_usable_cores(void)
{
    cpu_set_t set;
    int cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
    char *limit, *end;
    size_t size;
    if (kiln_file_read("/sys/fs/cgroup/cpu.max", &limit, &size, nullptr)) return cores;
    const long quota = strtol(limit, &end, 10), period = strtol(end, nullptr, 10);
    if (quota > 0 && period > 0) cores = (int)KILN_MIN(cores, KILN_CEIL_DIV(quota, period));
    free(limit);
    return cores;
}

uint64_t kiln_usable_memory(void)
{
    const uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    char *text;
    size_t size;
    if (kiln_file_read("/sys/fs/cgroup/memory.max", &text, &size, nullptr)) return machine;
    const uint64_t limit = strtoull(text, nullptr, 10);
    free(text);
    return limit ? KILN_MIN(limit, machine) : machine;
}
