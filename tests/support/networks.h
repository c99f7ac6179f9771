/* Small random networks, tangled enough to reach every pass of the planner. */
#pragma once

#include "support/graphs.h"

typedef struct test_network {
    kiln_graph graph;
    kiln_params params;
} test_network;

/* With `backward`, the gradients of its input and parameters are outputs too. */
void test_network_make(test_network *network, uint32_t seed, bool backward);
void test_network_release(test_network *network);

/* Gives the parameters new values on the host, and says so. */
void test_network_shuffle(test_network *network, kiln_random *dice);
