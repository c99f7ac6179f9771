#include "base/pages.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

/* The mapping's length is kept in front of the memory. */
enum { HEADER = 4096 };

void *kiln_pages_allocate(size_t bytes)
{
    if (bytes > PTRDIFF_MAX - HEADER) return nullptr;
    const size_t length = bytes + HEADER;
    char *mapping =
        mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    memcpy(mapping, &length, sizeof length);
    madvise(mapping, length, MADV_HUGEPAGE);
    return mapping + HEADER;
}

void kiln_pages_free(void *pages)
{
    if (!pages) return;
    char *mapping = (char *)pages - HEADER;
    size_t length;
    memcpy(&length, mapping, sizeof length);
    munmap(mapping, length);
}
