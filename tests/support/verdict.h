/* Judges what a kernel wrote. */
#pragma once

#include "support/calls.h"

/* An operand as the planner would lay it out, within a host copy of its home and the guards. */
typedef struct test_home {
    kiln_view view;
    uint8_t *start;
    size_t bytes;
    int64_t writable_channels; /* its own, and the padding that a kernel may write */
} test_home;

typedef struct test_findings {
    char text[2048];
    int used, count;
} test_findings;

void test_find(test_findings *findings, const char *format, ...) KILN_PRINTF(2);

/* Compares operand number `operand`, counting on from the inputs to the results, with what the
 * call expects. Wipes the operand out of the home, to see that the rest is unwritten. */
void test_judge(const test_call *call, int operand, kiln_dtype maps, const test_home *home,
                test_findings *findings);

bool test_exceeds_f16(const kiln_view *expected);
void test_describe_call(const kiln_call *call);
