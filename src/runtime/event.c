/* Events as the public interface hands them out. */
#include "runtime/device.h"

#include <kiln/stream.h>
#include <stdlib.h>

kiln_status kiln_event_record(kiln_device *device, kiln_event **out, kiln_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out) return kiln_out_of_memory(err);
    const kiln_status status = kiln_event_mark(*out, device, 0, err);
    if (!status) return KILN_OK;
    kiln_event_free(*out);
    *out = nullptr;
    return status;
}

void kiln_event_free(kiln_event *event)
{
    if (event) kiln_event_release(event);
    free(event);
}

kiln_status kiln_event_wait(const kiln_event *event, kiln_error *err)
{
    return kiln_event_await(event, err);
}

kiln_status kiln_event_milliseconds(const kiln_event *from, const kiln_event *to, double *out,
                                    kiln_error *err)
{
    kiln_device *device = from->device;
    if (to->device != device) return kiln_fail(err, KILN_INVALID, "the events are of two devices");
    KILN_TRY(kiln_event_await(from, err));
    KILN_TRY(kiln_event_await(to, err));
    *out = device->backend->milliseconds(device->context, from->handle, to->handle);
    return KILN_OK;
}
