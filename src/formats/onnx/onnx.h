/* ONNX models. The file's nodes are linked once, and lowered anew into each graph, as what they
 * compute from shapes depends on the input's size. */
#pragma once

#include "formats/onnx/metadata.h"
#include "formats/onnx/tensor.h"

enum { KILN_ONNX_OLDEST_OPSET = 9, KILN_ONNX_NEWEST_OPSET = 29 };

typedef struct kiln_onnx_op kiln_onnx_op;

/* Where a node, or the list of outputs, reads a tensor. */
typedef struct kiln_onnx_use {
    int tensor; /* 0 for an operand that is left out */
    int param;  /* that holds it if it is a constant, or -1 */
} kiln_onnx_use;

typedef struct kiln_onnx_step {
    const Onnx__NodeProto *node;
    const kiln_onnx_op *op;
    int first_use, first_result;
    int layer; /* -1 if it only computes a constant */
} kiln_onnx_step;

/* What the first output holds. */
typedef enum kiln_onnx_ending {
    KILN_ONNX_ANYTHING,
    KILN_ONNX_CLASSES,
    KILN_ONNX_BOX_COLUMNS, /* N x (4 + classes) x boxes, as in YOLOv8 */
    KILN_ONNX_BOX_ROWS,    /* N x boxes x (4 + objectness + classes), as in YOLOv5 */
} kiln_onnx_ending;

typedef struct kiln_onnx {
    kiln_path path;
    kiln_arena arena;
    Onnx__ModelProto *proto;
    int opset;
    KILN_LIST(kiln_onnx_step) steps; /* the nodes that the outputs need */
    KILN_LIST(kiln_onnx_use) uses;   /* those from `first_output` on are the outputs */
    int first_output;
    kiln_onnx_tensor *stored; /* one for each tensor; absent unless the file holds it */
    int tensor_count, input;
    const Onnx__ValueInfoProto *declared_input;
    kiln_shape input_shape; /* with 0 for an axis that is free */
    int64_t stored_elements;
    kiln_onnx_ending ending;
} kiln_onnx;

/* Fills in `model`, with its parameters, and its names if the file has any. */
kiln_status kiln_onnx_load(const char *path, const kiln_model_options *options, kiln_model *model,
                           kiln_error *err);

/* Finds the steps that lead to the tensor named `last`, or if it is NULL to the file's outputs,
 * and reads the tensors that they need. */
kiln_status kiln_onnx_link(kiln_onnx *onnx, const char *last, kiln_error *err);

/* Both fill in the layers and the outputs. The second is for a file whose batch is fixed, and not
 * that of `input`. */
void kiln_onnx_lower(const kiln_model *model, kiln_graph *g, kiln_value input, kiln_built *out);
void kiln_onnx_lower_rebatched(const kiln_model *model, kiln_graph *g, kiln_value input,
                               kiln_built *out);

/* The first lowering, which gives the model its parameters. */
void kiln_onnx_survey(kiln_model *model, bool with_weights, kiln_graph *g, kiln_value input,
                      kiln_built *out);

/* Tells from the outputs and the metadata whether the model is a classifier or a detector. */
void kiln_onnx_find_ending(kiln_model *model, const kiln_graph *g, const kiln_built *built,
                           const kiln_onnx_metadata *metadata);
void kiln_onnx_add_ending(const kiln_model *model, kiln_graph *g, kiln_value input,
                          kiln_built *built);
