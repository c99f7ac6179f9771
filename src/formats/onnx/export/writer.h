/* Builds an ONNX graph of opset 17, in which tensors are names. The first failure sticks to the
 * trace's graph, and later calls give empty names. */
#pragma once

#include "formats/onnx/export/trace.h"

#include <kiln/detect.h>

enum { KILN_ONNX_WRITTEN_OPSET = 17 };
#define KILN_ONNX_IMAGES "images"

/* What the file knows a value of the trace as. */
typedef struct written {
    const char *name; /* NULL for a constant that has not been stored */
    int type;
    const char *converted; /* the same in one other type */
    int converted_type;
} written;

typedef struct writer {
    kiln_graph *g;
    /* The same at a larger batch, which shows the axes that follow the batch; or `g` again. */
    const kiln_graph *larger;
    bool f16;
    kiln_arena arena;
    written *values;
    kiln_view *constants; /* for each value; absent if it is computed when the file runs */
    KILN_LIST(Onnx__NodeProto *) nodes;
    KILN_LIST(Onnx__TensorProto *) initializers;
    KILN_LIST(Onnx__ValueInfoProto *) outputs;
    int layer, type; /* of the node that is being written; that of its arithmetic */
} writer;

/* writer.c */

void *kiln_onnx_take(writer *w, size_t count, size_t item_size);

/* Adds a node, and returns the name of its first result. Attributes go to the last node. */
const char *kiln_onnx_emit(writer *w, const char *op, const char *const *inputs, int count);
#define EMIT(w, op, ...)                                                                           \
    kiln_onnx_emit(w, op, (const char *const[]){__VA_ARGS__},                                      \
                   (int)(sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *)))
const char *kiln_onnx_second_result(writer *w);
void kiln_onnx_name_result(writer *w, const char *name);
void kiln_onnx_set_int(writer *w, const char *name, int64_t value);
void kiln_onnx_set_float(writer *w, const char *name, float value);
void kiln_onnx_set_text(writer *w, const char *name, const char *value);

/* A shape serves as a short list of whole numbers. */
void kiln_onnx_set_ints(writer *w, const char *name, kiln_shape list);
const char *kiln_onnx_store_ints(writer *w, kiln_shape list);
#define INTS(w, ...) kiln_onnx_store_ints(w, KILN_SHAPE(__VA_ARGS__))

/* Initializers. A dense view of the same type is not copied, so it must outlast the writer. */
const char *kiln_onnx_store(writer *w, int type, const kiln_view *view);
const char *kiln_onnx_store_scalar(writer *w, int type, double value);

const char *kiln_onnx_cast(writer *w, const char *x, int type);
const char *kiln_onnx_batch(writer *w); /* a vector of one length */

/* A negative length is free: -1 is the batch. */
Onnx__ValueInfoProto *kiln_onnx_declare(writer *w, const char *name, kiln_shape shape);

/* values.c */

/* The value as `type`, stored or cast if it has to be. */
const char *kiln_onnx_name_as(writer *w, kiln_value value, int type);

/* The value's shape with `free` for each axis that follows the batch; and as a tensor. */
kiln_shape kiln_onnx_free_shape(const writer *w, kiln_value value, int64_t free);
const char *kiln_onnx_lengths(writer *w, kiln_value value);

void kiln_onnx_write_nodes(writer *w);

/* nodes.c, activations.c and suppression.c. Each returns the name of its result. */

const char *kiln_onnx_write_node(writer *w, const kiln_node *node);
const char *kiln_onnx_write_activation(writer *w, const char *x, kiln_activation f);
const char *kiln_onnx_write_function(writer *w, const char *x, kiln_function_kind kind);

/* From KILN_ONNX_PREDICTIONS to rows of image, left, top, right, bottom, class and score. */
const char *kiln_onnx_write_suppression(writer *w, const kiln_model_info *info,
                                        const kiln_detect_options *options);
