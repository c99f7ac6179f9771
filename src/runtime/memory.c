/* Buffers, copies and events on a device. */
#include "runtime/device.h"

#include <stdlib.h>

kiln_status kiln_buffer_create(kiln_device *device, kiln_memory kind, size_t bytes,
                               kiln_buffer *out, kiln_error *err)
{
    *out = (kiln_buffer){};
    void *data;
    KILN_TRY(device->backend->allocate(device->context, kind, bytes + KILN_ALIGNMENT, &data, err));
    *out = (kiln_buffer){data, bytes, kind, kiln_device_hold(device)};
    return KILN_OK;
}

kiln_status kiln_buffer_zeroed(kiln_device *device, kiln_memory kind, size_t bytes,
                               kiln_buffer *out, kiln_error *err)
{
    KILN_TRY(kiln_buffer_create(device, kind, bytes, out, err));
    /* Fresh pages are zeros, and are best first touched by the threads that fill them. */
    if (device->backend->is_host) return KILN_OK;
    return device->backend->zero(device->context, out->data, bytes, err) ||
                   kiln_device_finish(device, err)
               ? KILN_DEVICE_ERROR
               : KILN_OK;
}

void kiln_buffer_release(kiln_buffer *buffer)
{
    kiln_device *device = buffer->device;
    if (!device) return;
    device->backend->release(device->context, buffer->kind, buffer->data);
    kiln_device_free(device);
    *buffer = (kiln_buffer){};
}

kiln_status kiln_device_copy(kiln_device *device, void *to, const void *from, size_t bytes,
                             kiln_error *err)
{
    return bytes && to != from ? device->backend->copy(device->context, to, from, bytes, err)
                               : KILN_OK;
}

kiln_status kiln_device_finish(kiln_device *device, kiln_error *err)
{
    return device->backend->finish(device->context, err);
}

kiln_status kiln_device_perform(kiln_device *device, kiln_status (*work)(void *, kiln_error *),
                                void *argument, kiln_error *err)
{
    const kiln_backend *backend = device->backend;
    return backend->perform ? backend->perform(device->context, work, argument, err)
                            : work(argument, err);
}

kiln_status kiln_device_write(kiln_device *device, const kiln_view *to, const kiln_view *host,
                              kiln_error *err)
{
    kiln_view staged = *to;
    staged.data = calloc(1, kiln_view_bytes(to));
    if (!staged.data) return kiln_out_of_memory(err);
    kiln_view_copy(&staged, host);
    kiln_status status = kiln_device_copy(device, to->data, staged.data, kiln_view_bytes(to), err);
    if (!status) status = kiln_device_finish(device, err);
    free(staged.data);
    return status;
}

kiln_status kiln_device_read(kiln_device *device, const kiln_view *host, const kiln_view *from,
                             kiln_error *err)
{
    kiln_view staged = *from;
    staged.data = malloc(kiln_view_bytes(from));
    if (!staged.data) return kiln_out_of_memory(err);
    kiln_status status =
        kiln_device_copy(device, staged.data, from->data, kiln_view_bytes(from), err);
    if (!status) status = kiln_device_finish(device, err);
    if (!status) kiln_view_copy(host, &staged);
    free(staged.data);
    return status;
}

kiln_status kiln_event_mark(kiln_event *event, kiln_device *device, int lane, kiln_error *err)
{
    if (!event->device) event->device = kiln_device_hold(device);
    return device->backend->mark(device->context, lane, &event->handle, err);
}

kiln_status kiln_event_await(const kiln_event *event, kiln_error *err)
{
    if (!event->handle) return KILN_OK;
    return event->device->backend->host_awaits(event->device->context, event->handle, err);
}

void kiln_event_release(kiln_event *event)
{
    if (event->handle) event->device->backend->free_event(event->device->context, event->handle);
    kiln_device_free(event->device);
    *event = (kiln_event){};
}
