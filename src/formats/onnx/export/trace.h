/* A model as the graph that is to be written: general ops only, from images to the outputs. */
#pragma once

#include "formats/onnx/onnx.h"

typedef struct kiln_onnx_trace {
    kiln_graph g; /* every input but the first stands for a constant */
    KILN_LIST(kiln_view) constants;
    kiln_arena arena;
} kiln_onnx_trace;

/* Failures go to out->g. The caller releases *out, also after one. */
void kiln_onnx_trace_model(const kiln_model *model, int64_t batch, kiln_onnx_trace *out);
void kiln_onnx_trace_release(kiln_onnx_trace *trace);

/* A constant whose elements the caller then writes to *values. That is NULL after a failure. */
kiln_value kiln_onnx_trace_constant(kiln_onnx_trace *trace, kiln_shape shape, float **values);

/* A detector's boxes as N x (4 + classes) x boxes: centre and size in pixels, then the scores. */
kiln_value kiln_onnx_trace_boxes(kiln_onnx_trace *trace, const kiln_built *built);

/* KILN_OP_HEAD_OUTPUT in general ops, for a network in which a layer reads a head. */
kiln_value kiln_onnx_trace_head_output(kiln_onnx_trace *trace, kiln_value raw,
                                       const kiln_head *head);
