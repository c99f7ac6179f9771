/* Items of differing sizes in one buffer, behind their offsets: filled on the host and sent to the
 * device in one transfer. */
#pragma once

#include "runtime/device.h"

typedef struct kiln_ragged {
    kiln_buffer host, device; /* the second stays empty if the device is the host */
    int64_t capacity, count;  /* in items */
    size_t used;              /* bytes of items */
} kiln_ragged;

/* Empties the array and makes room for `items` of `bytes` in all. Its addresses change only if it
 * must grow. The last transfer must have finished. */
kiln_status kiln_ragged_reset(kiln_ragged *ragged, kiln_device *device, int64_t items, size_t bytes,
                              kiln_error *err);
void kiln_ragged_release(kiln_ragged *ragged);

/* The host memory of a new last item, which starts where the one before it ends. */
void *kiln_ragged_append(kiln_ragged *ragged, size_t bytes);

kiln_status kiln_ragged_send(kiln_ragged *ragged, kiln_error *err);

/* Addresses on the device: capacity + 1 int64 offsets, and the bytes that they count from. */
void *kiln_ragged_offsets(const kiln_ragged *ragged);
void *kiln_ragged_bytes(const kiln_ragged *ragged);
