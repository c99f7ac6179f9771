/* What share of the machine the process may use. */
#pragma once

#include <stdint.h>

/* How many threads the process can keep busy. */
int kiln_usable_cores(void);

/* The machine's memory, or a container's limit if that is less. */
uint64_t kiln_usable_memory(void);
