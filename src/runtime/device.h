/* An open device, and memory on it. */
#pragma once

#include "backend/backend.h"

#include <stdatomic.h>

struct kiln_device {
    const kiln_backend *backend;
    void *context;
    int index;
    int threads; /* for work on the host */
    atomic_int holders;
    bool debugs;
    const struct kiln_stream *stream; /* the current one; NULL for its own */
    bool (*should_stop)(void *context);
    void *watcher;
};

/* As kiln_device_open(), but where that takes the first GPU, this counts `turn` further, round and
 * round. */
kiln_status kiln_device_open_in_turn(const char *id, int turn, int threads, kiln_device **out,
                                     kiln_error *err);

/* Keeps the device open until a matching kiln_device_free(). */
kiln_device *kiln_device_hold(kiln_device *device);

/* KILN_STOPPED if whoever watches the device asks for that. */
kiln_status kiln_device_may_go_on(kiln_device *device, kiln_error *err);

/* Every tactic for the call, cheapest first. There is always one: the reference. */
void kiln_device_offers(kiln_device *device, const kiln_call *call, kiln_offers *offers);

/* Runs a launch's `pack` (which may be NULL) or `run`, and names the kernel if it fails. */
kiln_status kiln_invoke(kiln_device *device, kiln_kernel_function *function,
                        const kiln_launch *launch, kiln_error *err);

/* The type of feature maps under `precision`. */
kiln_status kiln_device_dtype(const kiln_device *device, kiln_precision precision, bool training,
                              kiln_dtype *out, kiln_error *err);

/* A zeroed buffer is empty. */
typedef struct kiln_buffer {
    void *data;
    size_t bytes;
    kiln_memory kind;
    kiln_device *device;
} kiln_buffer;

kiln_status kiln_buffer_create(kiln_device *device, kiln_memory kind, size_t bytes,
                               kiln_buffer *out, kiln_error *err);
kiln_status kiln_buffer_zeroed(kiln_device *device, kiln_memory kind, size_t bytes,
                               kiln_buffer *out, kiln_error *err);
void kiln_buffer_release(kiln_buffer *buffer);

/* Queued in order with the device's work. */
kiln_status kiln_device_copy(kiln_device *device, void *to, const void *from, size_t bytes,
                             kiln_error *err);
kiln_status kiln_device_finish(kiln_device *device, kiln_error *err);

/* Calls `work`, which runs kernels, with the device kept ready between them. */
kiln_status kiln_device_perform(kiln_device *device, kiln_status (*work)(void *, kiln_error *),
                                void *argument, kiln_error *err);

/* Between a host view of any type and layout and a whole map or tensor on the device. Both wait. */
kiln_status kiln_device_write(kiln_device *device, const kiln_view *to, const kiln_view *host,
                              kiln_error *err);
kiln_status kiln_device_read(kiln_device *device, const kiln_view *host, const kiln_view *from,
                             kiln_error *err);

/* A point in the device's queue of work. A zeroed event has already passed. */
typedef struct kiln_event {
    kiln_device *device;
    void *handle;
} kiln_event;

kiln_status kiln_event_mark(kiln_event *event, kiln_device *device, int lane, kiln_error *err);
kiln_status kiln_event_await(const kiln_event *event, kiln_error *err);
void kiln_event_release(kiln_event *event);
