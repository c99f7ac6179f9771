#include "support/devices.h"

#include "base/text.h"

#include <stdlib.h>

enum { THREADS = 2, MOST_LISTED = 9 };

static void add(test_devices *devices, kiln_device *device, const char *name)
{
    kiln_format(devices->names[devices->count], sizeof devices->names[0], "%s", name);
    devices->at[devices->count++] = device;
}

static void add_other_variants(test_devices *devices, const char *present)
{
    static const char *const variants[] = {"avx512", "avx2", "baseline"};
    for (int i = 0; i < KILN_LENGTH(variants); i++) {
        kiln_device *device;
        setenv("KILN_CPU", variants[i], 1);
        if (strcmp(variants[i], present) != 0 && !kiln_device_open("cpu", 1, &device, nullptr))
            add(devices, device, variants[i]);
    }
    unsetenv("KILN_CPU");
}

test_devices test_open_devices(bool each_variant)
{
    kiln_error err;
    kiln_device_info listed[MOST_LISTED];
    const int count = kiln_device_list(listed, MOST_LISTED, &err);
    assert_that(count > 0, "%s", err.message);
    test_devices devices = {};
    for (int i = 0; i < count; i++) {
        kiln_device *device;
        assert_ok(kiln_device_open(listed[i].id, THREADS, &device, &err));
        add(&devices, device, i ? listed[i].id : listed[i].details);
    }
    if (count == 1) add(&devices, test_open_stand_in(), "stand-in");
    if (each_variant) add_other_variants(&devices, listed[0].details);
    return devices;
}

void test_close_devices(test_devices *devices)
{
    while (devices->count > 0)
        kiln_device_free(devices->at[--devices->count]);
}

int test_set_up_devices(void **state)
{
    static test_devices devices;
    setenv("XDG_CACHE_HOME", test_scratch("cache").text, 1);
    devices = test_open_devices(false);
    *state = &devices;
    return 0;
}

int test_tear_down_devices(void **state)
{
    test_close_devices(*state);
    return 0;
}
