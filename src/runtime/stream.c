/* Streams, waiting, and the aids to debugging and profiling. */
#include "runtime/device.h"

#include <kiln/stream.h>
#include <stdlib.h>

struct kiln_stream {
    kiln_device *device;
    void *handle;
};

static kiln_status open_stream(kiln_device *device, bool wraps, void *handle, kiln_stream **out,
                               kiln_error *err)
{
    *out = nullptr;
    kiln_stream *stream = malloc(sizeof *stream);
    if (!stream) return kiln_out_of_memory(err);
    const kiln_backend *backend = device->backend;
    const kiln_status status =
        backend->open_stream ? backend->open_stream(device->context, wraps, &handle, err) : KILN_OK;
    if (status) {
        free(stream);
        return status;
    }
    *stream = (kiln_stream){kiln_device_hold(device), handle};
    *out = stream;
    return KILN_OK;
}

kiln_status kiln_stream_create(kiln_device *device, kiln_stream **out, kiln_error *err)
{
    return open_stream(device, false, nullptr, out, err);
}

kiln_status kiln_stream_wrap(kiln_device *device, void *cuda_stream, kiln_stream **out,
                             kiln_error *err)
{
    return open_stream(device, true, cuda_stream, out, err);
}

void kiln_stream_free(kiln_stream *stream)
{
    if (!stream) return;
    kiln_device *device = stream->device;
    if (device->stream == stream) kiln_device_use(device, nullptr, nullptr);
    if (device->backend->close_stream)
        device->backend->close_stream(device->context, stream->handle);
    kiln_device_free(device);
    free(stream);
}

void *kiln_stream_handle(const kiln_stream *stream)
{
    return stream->handle;
}

kiln_status kiln_device_use(kiln_device *device, kiln_stream *stream, kiln_error *err)
{
    if (stream && stream->device != device)
        return kiln_fail(err, KILN_INVALID, "the stream is of another device");
    device->stream = stream;
    if (device->backend->use_stream)
        device->backend->use_stream(device->context, stream ? &stream->handle : nullptr);
    return KILN_OK;
}

kiln_status kiln_device_wait(kiln_device *device, kiln_error *err)
{
    return kiln_device_finish(device, err);
}

kiln_status kiln_device_follow(kiln_device *device, const kiln_event *event, kiln_error *err)
{
    const kiln_backend *backend = device->backend;
    if (backend != event->device->backend || !backend->lane_awaits)
        return kiln_event_await(event, err);
    return backend->lane_awaits(device->context, 0, event->handle, err);
}

void kiln_device_debug(kiln_device *device, bool on)
{
    device->debugs = on;
}

void kiln_range_begin(kiln_device *device, const char *name)
{
    if (device->backend->range) device->backend->range(name);
}

void kiln_range_end(kiln_device *device)
{
    kiln_range_begin(device, nullptr);
}
