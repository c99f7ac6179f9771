/* Seeded random choices. */
#pragma once

#include "math/random.h"

static inline kiln_random test_dice(uint32_t kind, uint32_t round)
{
    return kiln_random_stream(1, KILN_FOR_SYNTHETIC_DATA, kind, round);
}

/* Both ends included. */
static inline int test_between(kiln_random *dice, int low, int high)
{
    return low + (int)kiln_random_below(dice, (uint32_t)(high - low + 1));
}

static inline bool test_one_in(kiln_random *dice, int count)
{
    return kiln_random_below(dice, (uint32_t)count) == 0;
}

#define TEST_ONE_OF(dice, ...)                                                                     \
    ((const int[]){__VA_ARGS__}[kiln_random_below(dice, KILN_LENGTH(((int[]){__VA_ARGS__})))])
