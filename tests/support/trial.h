/* Runs every tactic that a device offers for a call, and holds each to the reference. */
#pragma once

#include "runtime/device.h"
#include "support/calls.h"

typedef struct test_tally {
    const kiln_kernel *kernel;
    int runs, failures;
} test_tally;

/* One device, and what has been tried on it. */
typedef struct test_bench {
    kiln_device *device;
    const char *name;
    test_tally tallies[64];
    kiln_buffer memory, flag;
} test_bench;

/* The types of the feature maps that a call reads and writes. */
typedef struct test_types {
    kiln_dtype in, out;
} test_types;

void test_bench_open(test_bench *bench, kiln_device *device, const char *name);
void test_bench_close(test_bench *bench);

/* Reports the tactics that go wrong, and returns how many did. */
int test_try_tactics(test_bench *bench, const test_call *call, test_types types);
