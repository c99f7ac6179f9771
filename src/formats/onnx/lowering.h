/* What lowers one ONNX node to Kiln's ops. Failures stick to the graph, after which every helper
 * returns something harmless. */
#pragma once

#include "formats/onnx/onnx.h"
#include "graph/definition.h"

typedef kiln_onnx_tensor tensor;

typedef struct lowering {
    kiln_graph *g;
    const kiln_model *model;
    const kiln_onnx *onnx;
    kiln_model *surveyed; /* the model again, while it is being loaded */
    kiln_arena arena;
    tensor *tensors;
    double budget; /* elements that may still be computed on the host or made parameters */
    KILN_LIST(kiln_view) param_values;

    const kiln_onnx_step *step;
    int first_use, operands;
    uint64_t attributes_read;
    /* All its operands are constants. `g` is then a graph in float64 that is evaluated at once, and
     * `folded` has its inputs. */
    bool folding;
    KILN_LIST(kiln_view) folded;
} lowering;

typedef enum kiln_onnx_timing {
    KILN_ONNX_FOLDS,          /* at once if its operands are constants, else when the graph runs */
    KILN_ONNX_MOVES,          /* the same, and it takes tensors of any type */
    KILN_ONNX_RUNS,           /* always when the graph runs */
    KILN_ONNX_ONLY_CONSTANTS, /* shape arithmetic */
    KILN_ONNX_MEASURES,       /* gives a constant, whatever its operand */
} kiln_onnx_timing;

struct kiln_onnx_op {
    const char *name;
    tensor (*lower)(lowering *l); /* returns the first result */
    kiln_onnx_timing timing;
    int required; /* how many leading operands must be there */
    int variant;  /* for a function that serves several ops */
};

/* Each file in ops/ has a table, which ends with a NULL name. */
extern const kiln_onnx_op kiln_onnx_activations[], kiln_onnx_arithmetic[], kiln_onnx_constants[],
    kiln_onnx_movements[], kiln_onnx_norms[], kiln_onnx_products[], kiln_onnx_reductions[],
    kiln_onnx_reshapes[], kiln_onnx_resizes[], kiln_onnx_windows[];

/* Each fails the graph, and gives an absent tensor: for what Kiln lacks, and for what is wrong. */
#define REFUSE(l, ...) ((tensor){.value = kiln_graph_fail((l)->g, KILN_UNSUPPORTED, __VA_ARGS__)})
#define REJECT(l, ...) ((tensor){.value = kiln_graph_fail((l)->g, KILN_INVALID, __VA_ARGS__)})

/* attributes.c. An attribute that no lowering asks for gets the node refused. */

const Onnx__AttributeProto *kiln_onnx_attribute(lowering *l, const char *name);
int64_t kiln_onnx_int(lowering *l, const char *name, int64_t fallback);
float kiln_onnx_float(lowering *l, const char *name, float fallback);

/* The place of a string attribute among `words`, which end with NULL; the first is the default. */
int kiln_onnx_word(lowering *l, const char *name, const char *const *words);
#define KILN_ONNX_WORDS(...) ((const char *const[]){__VA_ARGS__, nullptr})

/* Numbers that are an attribute in some opsets and a constant operand in others. Pass NULL or -1
 * for the one that does not exist. */
tensor kiln_onnx_setting(lowering *l, const char *name, int operand);

/* From a negative axis to its number. */
int kiln_onnx_axis(lowering *l, int64_t axis, int rank);

typedef struct kiln_onnx_axes {
    int count, at[KILN_MAX_RANK];
    unsigned bits;
} kiln_onnx_axes;

/* The distinct axes that `list` names; if it is absent, the first `fallback` ones. */
kiln_onnx_axes kiln_onnx_axes_of(lowering *l, const tensor *list, int rank, int64_t fallback);

/* The shape whose lengths `list` holds. */
kiln_shape kiln_onnx_shape_of(lowering *l, const tensor *list);

/* operands.c */

tensor kiln_onnx_operand(const lowering *l, int operand);

/* The operand in the graph; KILN_NONE if it is left out. */
kiln_value kiln_onnx_value(lowering *l, int operand);

/* The same for a constant, as `arranged` shows it. An operand can be placed in only one way. */
kiln_value kiln_onnx_place(lowering *l, int operand, kiln_view arranged);

/* Kernels take filters and vectors in float32, with no padding. */
kiln_value kiln_onnx_as_parameter(kiln_graph *g, kiln_value value);

/* Whether the operand is a constant of one element that can become part of an activation. */
bool kiln_onnx_is_number(const lowering *l, int operand, float *out);

/* A result of the first operand's type: of the value's shape, unless all operands are scalars; or
 * reshaped to `shape`. */
tensor kiln_onnx_result(lowering *l, kiln_value value);
tensor kiln_onnx_shaped(lowering *l, kiln_value value, kiln_shape shape);
void kiln_onnx_set_result(lowering *l, int number, tensor result);

/* As kiln_reshape(), but it undoes an earlier reshape instead of adding to it. */
kiln_value kiln_onnx_reshape(kiln_graph *g, kiln_value x, kiln_shape shape);

/* A constant whose elements the caller then writes to *values. That is NULL after a failure. */
tensor kiln_onnx_new_constant(lowering *l, int type, kiln_shape shape, double **values);

/* Rounds a computed constant's elements as its type would have them; FLOAT16 as FLOAT, as in a
 * graph. */
void kiln_onnx_settle(lowering *l, const tensor *constant);

bool kiln_onnx_spend(lowering *l, double elements);
bool kiln_onnx_require_shape(lowering *l, const kiln_shape *shape);

/* The shape that both broadcast to. */
kiln_shape kiln_onnx_broadcast(lowering *l, kiln_shape a, kiln_shape b);

/* patterns.c. These find what exporters spell out in several nodes. */

kiln_value kiln_onnx_activate(kiln_graph *g, kiln_value x, kiln_activation f);

/* x times `gate` as one function of x, or KILN_NONE. */
kiln_value kiln_onnx_gated(kiln_graph *g, const tensor *x, const tensor *gate);

/* Two neighbouring slices of one value as a single slice, or KILN_NONE. A value that is split and
 * joined again can then be written straight into its place in the join. */
kiln_value kiln_onnx_rejoined(kiln_graph *g, kiln_value first, kiln_value second, int axis);
