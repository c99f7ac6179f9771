/* The devices that tests run on. */
#pragma once

#include "runtime/device.h"
#include "support/check.h"

typedef struct test_devices {
    kiln_device *at[16];
    char names[16][32];
    int count;
} test_devices;

/* Every device that the machine has, the CPU first. Without a GPU, a CPU that lays out and narrows
 * its maps as a GPU does stands in for one. `each_variant` adds the CPU's lesser instruction sets.
 */
test_devices test_open_devices(bool each_variant);
void test_close_devices(test_devices *devices);
