/* What a public tensor is. */
#pragma once

#include "runtime/device.h"

#include <kiln/tensor.h>

/* The memory that a tensor and its views share. */
typedef struct kiln_storage {
    kiln_device *device;
    kiln_buffer buffer; /* empty if the memory is the caller's */
    int holders;
} kiln_storage;

struct kiln_tensor {
    kiln_storage *storage;
    kiln_view view;
};

/* As kiln_tensor_create(), but what it holds is undefined. */
kiln_status kiln_tensor_reserve(kiln_device *device, kiln_dtype dtype, kiln_shape shape,
                                kiln_tensor **out, kiln_error *err);

/* A vector of the buffer's bytes. It empties `buffer`, even on failure. */
kiln_status kiln_tensor_adopt(kiln_buffer *buffer, kiln_tensor **out, kiln_error *err);

/* Another tensor on the same storage. */
kiln_status kiln_tensor_share(const kiln_tensor *tensor, kiln_view view, kiln_tensor **out,
                              kiln_error *err);

/* Whether any kernel may be given it: dense, aligned, and with room to read past its end. */
bool kiln_tensor_is_plain(const kiln_tensor *tensor);

/* Whether the stretches of memory that they span meet. */
bool kiln_tensors_overlap(const kiln_tensor *a, const kiln_tensor *b);

/* Queues an op that works element by element and has one operand of the result's shape, or none. */
kiln_status kiln_tensor_compute(kiln_tensor *result, kiln_op_id op, const kiln_attr *attr,
                                const kiln_tensor *operand, kiln_error *err);

/* A dense copy on the host. The caller frees out->data, also on failure. */
kiln_status kiln_tensor_fetch(const kiln_tensor *tensor, kiln_dtype dtype, kiln_view *out,
                              kiln_error *err);

kiln_status kiln_check_same_shape(const kiln_tensor *a, const kiln_tensor *b, kiln_error *err);
