/* The graph behind the public interface's variables. */
#pragma once

#include "graph/graph.h"

#include <kiln/autograd.h>

struct kiln_tape {
    kiln_graph graph;
    KILN_LIST(kiln_value) inputs;    /* as the caller sees them, in the order of the graph's */
    KILN_LIST(kiln_value) gradients; /* those that were handed out */
    kiln_value controls;             /* what dropout draws from; the graph's first input */
    uint32_t dropouts;
};

/* A variable that is on no tape gets a graph that has already failed. */
#define KILN_GRAPH_OF(x) ((x).tape ? &(x).tape->graph : &(kiln_graph){.status = KILN_INVALID})

/* The value of `operand`, which must be left out or be on the tape of `x`. */
kiln_value kiln_value_beside(kiln_var x, kiln_var operand);

/* Tensors are in C order and maps are not, so a map enters and leaves a plan as a vector. */
kiln_shape kiln_outer_shape(kiln_shape shape);

/* Fails the graph unless a tensor can have this type and shape. */
bool kiln_require_tensor_type(kiln_graph *g, kiln_dtype dtype, const kiln_shape *shape);
