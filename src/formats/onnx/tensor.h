/* Tensors as ONNX sees them: each is a value of the graph, or a constant on the host. */
#pragma once

#include "formats/onnx/file.h"
#include "graph/graph.h"

typedef struct kiln_onnx_tensor {
    int type;         /* ONNX's; 0 for a tensor that is absent */
    kiln_shape shape; /* unlike a value's, it may have no axes or no elements */
    kiln_value value; /* KILN_NONE for a constant */

    const void *data; /* a constant's elements in C order */
    kiln_dtype dtype; /* of those, which may be wider than `type` */
    bool uniform;     /* one element stands for all */
    bool measured;    /* worked out from shapes, so it may differ at another size or batch */

    struct {
        kiln_value source; /* the map that this one surrounds with zeros, if it does */
        int before[2], after[2];
    } padding;
    kiln_value softplus_of, mish_gate_of; /* the x of softplus(x), or of the tanh of that */
} kiln_onnx_tensor;

const char *kiln_onnx_type_name(int type);
bool kiln_onnx_is_real(int type);

/* Whether a graph's float32 values can stand for the type. */
bool kiln_onnx_can_run(int type);

/* The shape of its value: a scalar has one axis. */
kiln_shape kiln_onnx_with_axis(kiln_shape shape);
kiln_status kiln_onnx_check_shape(const kiln_shape *shape, kiln_error *err);

/* For constants. Whole numbers stop at 2^53, which is past the end of any axis. */
kiln_view kiln_onnx_view(const kiln_onnx_tensor *constant);
double kiln_onnx_real(const kiln_onnx_tensor *constant, int64_t index);
int64_t kiln_onnx_whole(const kiln_onnx_tensor *constant, int64_t index);

/* *out points into `proto` or `arena`. External data is read only from the folder of `model_path`,
 * and refused if that is NULL. */
kiln_status kiln_onnx_read_tensor(const Onnx__TensorProto *proto, const char *model_path,
                                  kiln_arena *arena, kiln_onnx_tensor *out, kiln_error *err);

/* Runs the node's reference on the host. `views` has each value's memory, and gets the results'. */
void kiln_onnx_evaluate(kiln_graph *g, const kiln_node *node, kiln_view *views, kiln_arena *arena);
