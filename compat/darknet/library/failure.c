/* Darknet's calls return no status, and its clients check no result. */
#include "base/text.h"
#include "library/library.h"

void complain(const char *message)
{
    fprintf(stderr, "libdarknet: %s\n", message);
}

void give_up(const char *format, ...)
{
    kiln_error err;
    va_list args;
    va_start(args, format);
    kiln_vformat(err.message, sizeof err.message, format, args);
    va_end(args);
    complain(err.message);
    exit(EXIT_FAILURE);
}

void require(kiln_status status, const kiln_error *err)
{
    if (status) give_up("%s", err->message);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(KILN_MAX(count, 1), size);
    if (!memory) give_up("out of host memory");
    return memory;
}
