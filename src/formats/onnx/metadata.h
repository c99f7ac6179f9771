/* What a file says about itself besides its graph. docs/onnx.md lists the keys. */
#pragma once

#include "formats/model.h"
#include "formats/onnx/file.h"

/* The tensor of an exported detector that holds its boxes before any suppression. */
#define KILN_ONNX_PREDICTIONS "predictions"

typedef enum kiln_onnx_output {
    KILN_ONNX_UNSTATED,
    KILN_ONNX_RAW,
    KILN_ONNX_LOGITS,
    KILN_ONNX_SCORES,
    KILN_ONNX_BOXES,
    KILN_ONNX_SUPPRESSED_BOXES,
} kiln_onnx_output;

typedef struct kiln_onnx_metadata {
    kiln_onnx_output output;
    bool other_task; /* Ultralytics says that it neither detects nor classifies */
    const char **names;
    int classes;       /* how many are named */
    int width, height; /* for a file whose size is free; 0 if unstated */
    bool has_preprocessing;
    kiln_preprocessing preprocessing;
    kiln_suppression suppression;
} kiln_onnx_metadata;

/* Both take their memory from `arena`. */
kiln_status kiln_onnx_read_metadata(const Onnx__ModelProto *proto, kiln_arena *arena,
                                    kiln_onnx_metadata *out, kiln_error *err);
kiln_status kiln_onnx_write_metadata(const kiln_model *model, kiln_onnx_output output,
                                     kiln_arena *arena, Onnx__ModelProto *proto, kiln_error *err);

/* Reads a list, or a dict keyed by 0, 1, 2 and so on, of strings as JSON or Python writes them.
 * Fails with KILN_BAD_FILE, and no message, on any other text. */
kiln_status kiln_onnx_parse_names(const char *text, kiln_arena *arena, const char ***names,
                                  int *count, kiln_error *err);
