/* The devices that tests run on. */
#pragma once

#include "runtime/device.h"
#include "support/check.h"

typedef struct test_devices {
    kiln_device *at[16];
    char names[16][32];
    int count;
} test_devices;

/* Every device that the machine has, the CPU first, and a stand-in if there is no GPU.
 * `each_variant` adds the CPU's lesser instruction sets. */
test_devices test_open_devices(bool each_variant);
void test_close_devices(test_devices *devices);

/* The CPU, made to look like a GPU: it has memory of its own and lanes, pads and narrows its maps,
 * and reports overflow. Only the references run on 16-bit maps there, so those are slow. */
kiln_device *test_open_stand_in(void);
bool test_is_stand_in(const kiln_device *device);

/* A cmocka group's setup and teardown, which give each test the test_devices as its state. */
int test_set_up_devices(void **state);
int test_tear_down_devices(void **state);
