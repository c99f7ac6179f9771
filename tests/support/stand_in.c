/* Lets the code that only a GPU would reach be tested on a machine without one. */
#include "support/devices.h"

#include <math.h>

enum { GROUP = 8 };

static kiln_backend backend;
static const kiln_kernel *kernels[32], *cpu_reference;

static int64_t padded_pitch(int64_t channels)
{
    return KILN_ROUND_UP(channels, GROUP);
}

static kiln_status run_and_watch(void *context, const kiln_launch *launch, kiln_error *err)
{
    KILN_TRY(cpu_reference->run(context, launch, err));
    const kiln_view *y = launch->call.out;
    for (int64_t i = 0, count = kiln_count(y); y->dtype == KILN_F16 && i < count; i++) {
        const kiln_index at = kiln_unravel(&y->shape, i);
        if (isinf(kiln_load(y, kiln_offset(y, &at)))) *launch->overflow = 1;
    }
    return KILN_OK;
}

static const kiln_kernel *const *list_kernels(void *)
{
    return kernels;
}

static kiln_status lane_awaits(void *, int, void *event, kiln_error *err)
{
    return event ? KILN_OK : kiln_fail(err, KILN_INVALID, "the event was never marked");
}

kiln_device *test_open_stand_in(void)
{
    kiln_error err;
    kiln_device *device;
    assert_ok(kiln_device_open("cpu", 1, &device, &err));
    const kiln_kernel *const *own = device->backend->kernels(device->context);
    assert_that(own[0] && strcmp(own[0]->name, "reference") == 0, "the reference must come first");
    for (int i = 1; own[i]; i++)
        kernels[i] = own[i];
    static kiln_kernel watcher;
    cpu_reference = own[0];
    watcher = *cpu_reference;
    watcher.run = run_and_watch;
    kernels[0] = &watcher;

    backend = *device->backend;
    backend.is_host = false;
    backend.lanes = KILN_MAX_LANES;
    backend.narrows = true;
    backend.channel_group = GROUP;
    backend.pitch = padded_pitch;
    backend.kernels = list_kernels;
    backend.lane_awaits = lane_awaits;
    device->backend = &backend;
    return device;
}

bool test_is_stand_in(const kiln_device *device)
{
    return device->backend == &backend;
}
