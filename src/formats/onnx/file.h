/* The protocol buffer in an .onnx file. */
#pragma once

#include "base/file.h"
#include "formats/onnx/arena.h"

#include <onnx.pb-c.h>

#define KILN_ONNX_TYPE(NAME) ONNX__TENSOR_PROTO__DATA_TYPE__##NAME
#define KILN_ONNX_ATTRIBUTE(NAME) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##NAME

/* *out has a graph, and lives in `arena`. */
kiln_status kiln_onnx_read_file(const char *path, kiln_arena *arena, Onnx__ModelProto **out,
                                kiln_error *err);
kiln_status kiln_onnx_write_file(const char *path, const Onnx__ModelProto *model, kiln_error *err);

/* A string that a file leaves out is NULL. */
static inline const char *kiln_onnx_text(const char *optional)
{
    return optional ? optional : "";
}

/* NULL if there is no such key. */
const char *kiln_onnx_entry(Onnx__StringStringEntryProto *const *entries, size_t count,
                            const char *key);
