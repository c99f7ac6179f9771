/* Host memory for large arrays. */
#pragma once

#include <stddef.h>

/* Zeroed, page-aligned, and in huge pages where the system has them, which makes both the first
 * touch and later sweeps faster. NULL if memory ran out. */
void *kiln_pages_allocate(size_t bytes);
void kiln_pages_free(void *pages);
