/* A computation as plain data: values, and nodes in an order in which they can run.
 * The first failure sticks to the graph and later calls return KILN_NONE, so a builder can make
 * many calls and look at `status` once. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "graph/op.h"

/* An index into the graph's values. */
typedef int32_t kiln_value;
enum { KILN_NONE = 0 };

/* Kernels count elements in 32 bits. */
#define KILN_MAX_ELEMENTS ((int64_t)INT32_MAX)

typedef enum kiln_origin { KILN_COMPUTED, KILN_INPUT, KILN_PARAMETER } kiln_origin;

typedef struct kiln_value_info {
    kiln_dtype dtype;
    kiln_shape shape;
    kiln_origin origin;
    int index;    /* of the node that computes it, the input, or the parameter */
    bool wide;    /* stays in its type when feature maps are narrowed to 16 bits */
    bool precise; /* the same, but only for bf16, whose 8 bits cannot place a box */
} kiln_value_info;

typedef struct kiln_node {
    kiln_op_id op;
    kiln_attr attr;
    kiln_value in[KILN_MAX_INPUTS], out[KILN_MAX_OUTPUTS];
    int layer; /* the model's layer that it came from, or -1 */
} kiln_node;

typedef struct kiln_graph {
    KILN_LIST(kiln_value_info) values;
    KILN_LIST(kiln_node) nodes;
    KILN_LIST(kiln_value) inputs, outputs;
    int layer;                  /* given to new nodes */
    kiln_dtype parameter_dtype; /* given to new parameters */
    kiln_status status;
    kiln_error error;
} kiln_graph;

void kiln_graph_init(kiln_graph *g);
void kiln_graph_release(kiln_graph *g);
void kiln_graph_clone(const kiln_graph *from, kiln_graph *to);

/* The graph's status, with its message. */
kiln_status kiln_graph_check(const kiln_graph *g, kiln_error *err);

/* Records a failure, unless there is one already, and returns KILN_NONE. */
kiln_value kiln_graph_fail(kiln_graph *g, kiln_status status, const char *format, ...)
    KILN_PRINTF(3);

kiln_value kiln_graph_input(kiln_graph *g, kiln_dtype dtype, kiln_shape shape);

/* Parameter number `index` of the set that the plan will be given; always the same value. */
kiln_value kiln_graph_parameter(kiln_graph *g, int index, kiln_shape shape);

/* Returns the output's number. */
int kiln_graph_output(kiln_graph *g, kiln_value value);

/* Adds a node, whose op's shape rule fills in node->out, and returns its first output. */
kiln_value kiln_graph_add(kiln_graph *g, kiln_node *node);

/* By value, as adding to the graph moves its arrays. KILN_NONE has rank 0. */
kiln_value_info kiln_info_of(const kiln_graph *g, kiln_value value);
kiln_shape kiln_shape_of(const kiln_graph *g, kiln_value value);
int64_t kiln_dim(const kiln_graph *g, kiln_value value, int axis);

/* Keep a feature map out of 16-bit types, or only out of bf16. Both return `value`. */
kiln_value kiln_keep_wide(kiln_graph *g, kiln_value value);
kiln_value kiln_keep_precise(kiln_graph *g, kiln_value value);

/* The node as a call on dense views with no data. */
kiln_call kiln_graph_call(const kiln_graph *g, const kiln_node *node);

/* NULL for an input or a parameter. Adding a node invalidates the pointer. */
kiln_node *kiln_producer(const kiln_graph *g, kiln_value value);

/* How many operands and outputs each value is, to be freed; NULL if there is no memory. */
int *kiln_count_readers(const kiln_graph *g);

/* Makes every node and output that reads `from` read `to`. Call kiln_graph_tidy() afterwards. */
void kiln_graph_replace(kiln_graph *g, kiln_value from, kiln_value to);

/* Drops the nodes that no output needs, and moves nodes as little as it takes for each to follow
 * its inputs. */
void kiln_graph_tidy(kiln_graph *g);
