/* What defines an op. Its reference, which GPU code also compiles, is in the header beside it. */
#pragma once

#include "graph/ops.h"

/* A node whose result has the gradient `dy`. */
typedef struct kiln_backward {
    kiln_node node;
    kiln_value dy;
    bool wanted[KILN_MAX_INPUTS];
    kiln_value dx[KILN_MAX_INPUTS]; /* to be filled in, at least where wanted */
} kiln_backward;

typedef struct kiln_op {
    int required;              /* how many leading inputs must be there */
    unsigned optional_results; /* a bit for each result that is dropped if nothing reads it */
    unsigned wide_results;     /* ... that is never narrowed to 16 bits */
    unsigned changed_inputs;   /* a bit for each input that the op writes to */
    /* Sets the type and shape of each result, or fails the graph. The first starts as a copy of
     * the first input's. */
    void (*shape)(kiln_graph *g, kiln_call *call);
    int64_t (*items)(const kiln_call *call); /* NULL: one for each element of the first result */
    void (*gradient)(kiln_graph *g, kiln_backward *b); /* NULL: nothing flows back through it */
    double (*flops)(const kiln_call *call);            /* NULL: bound by memory */
} kiln_op;

#define KILN_DECLARE_OP(ID, name) extern const kiln_op kiln_op_##name;
KILN_OPS(KILN_DECLARE_OP)

const kiln_op *kiln_op_of(kiln_op_id id);
const char *kiln_op_name(kiln_op_id id);

/* Runs items `first` up to `end` of the call's reference, on host memory. */
void kiln_reference(const kiln_call *call, int64_t first, int64_t end);

/* For shape rules: fails the graph unless `condition` holds, and returns it. */
#define kiln_require(g, condition, ...)                                                            \
    ((condition) ? true : (kiln_graph_fail(g, KILN_INVALID, __VA_ARGS__), false))
#define KILN_SHAPE_TEXT(view) (kiln_shape_print(&(view).shape).text)

static inline kiln_view kiln_result(kiln_dtype dtype, kiln_shape shape)
{
    return (kiln_view){.dtype = dtype, .shape = shape};
}

/* Whether `x` is a map; whether `vector` is absent or has a value for each of `channels`. */
bool kiln_require_map(kiln_graph *g, const kiln_view *x);
bool kiln_require_vector(kiln_graph *g, const kiln_view *vector, int64_t channels);
bool kiln_require_like(kiln_graph *g, const kiln_view *optional, const kiln_view *model);

bool kiln_require_axis(kiln_graph *g, const kiln_view *x, int axis);

/* Sets the first `axes` axes of the first result to those of the first two operands, broadcast. */
bool kiln_broadcast_axes(kiln_graph *g, kiln_call *call, int axes);

/* Whether `optional` is absent or broadcasts to `to`, whose rank it has. */
bool kiln_require_broadcast(kiln_graph *g, const kiln_view *optional, const kiln_view *to);

/* Adds a node on two operands, having given them the same rank. */
kiln_value kiln_add_pair(kiln_graph *g, kiln_node node);

/* Sets the height and width of `y` to the number of places of the window on `x`. */
bool kiln_slide_window(kiln_graph *g, const kiln_window *window, const kiln_shape *x,
                       kiln_shape *y);

/* Sums `dy` over the axes along which an operand of `shape` was broadcast. */
kiln_value kiln_unbroadcast(kiln_graph *g, kiln_value dy, kiln_shape shape);
