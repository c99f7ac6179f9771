/* safetensors files: named tensors in C order, and text metadata. */
#pragma once

#include "base/view.h"

typedef struct kiln_named_view {
    const char *name;
    kiln_view view; /* on the host */
} kiln_named_view;

typedef struct kiln_metadata {
    const char *key, *value;
} kiln_metadata;

typedef struct kiln_safetensors kiln_safetensors;

/* Takes views with any strides. The file is written whole or not at all. */
kiln_status kiln_safetensors_write(const char *path, const kiln_named_view *tensors,
                                   size_t tensor_count, const kiln_metadata *metadata,
                                   size_t metadata_count, kiln_error *err);

kiln_status kiln_safetensors_open(const char *path, kiln_safetensors **out, kiln_error *err);
void kiln_safetensors_close(kiln_safetensors *file);

/* Both are NULL if there is no such name, and last until the file is closed. */
const kiln_view *kiln_safetensors_tensor(const kiln_safetensors *file, const char *name);
const char *kiln_safetensors_metadata(const kiln_safetensors *file, const char *key);
