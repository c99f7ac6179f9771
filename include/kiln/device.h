/* Where work runs: the CPU's cores or one GPU. */
#ifndef KILN_DEVICE_H
#define KILN_DEVICE_H

#include <kiln/types.h>

typedef struct kiln_device kiln_device;

typedef struct kiln_device_info {
    char id[16];       /* "cpu" or "cuda:N", as kiln_device_open() takes it */
    char name[128];    /* the maker's name for it */
    char details[128]; /* instruction set, or compute capability and library versions */
    int cores;         /* threads in use, or multiprocessors */
    uint64_t total_bytes, free_bytes;
    int compute_capability; /* ten times a GPU's, such as 86; 0 for the CPU */
} kiln_device_info;

/* Describes up to `capacity` devices, the CPU first, and returns how many it described.
 * If there is no GPU among them, `why_no_gpu` says what is missing. */
KILN_API int kiln_device_list(kiln_device_info *out, int capacity, kiln_error *why_no_gpu);

/* `id` is "cpu", "cuda", "cuda:N", or "auto" (also NULL): the first GPU that works, else the CPU.
 * `threads` is for work on the host; 0 means every core that the process may use.
 * One thread at a time may use a device and what was made on it; open one for each thread. */
KILN_API kiln_status kiln_device_open(const char *id, int threads, kiln_device **out,
                                      kiln_error *err);

/* What was made on the device keeps it alive, so the order of frees does not matter. */
KILN_API void kiln_device_free(kiln_device *device);

KILN_API kiln_device_info kiln_device_describe(kiln_device *device);

/* Detection, classification and their scoring ask `should_stop` before each batch, on the caller's
 * thread, and end with KILN_STOPPED if it says so. NULL stops the asking. */
KILN_API void kiln_device_watch(kiln_device *device, bool (*should_stop)(void *context),
                                void *context);

#endif
