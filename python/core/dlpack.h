/* The binary layout of DLPack's unversioned tensors, which every producer and consumer speaks. */
#pragma once

#include <stdint.h>

#define DLPACK_CAPSULE "dltensor"
#define DLPACK_USED_CAPSULE "used_dltensor"

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_PINNED = 3, DLPACK_CUDA_MANAGED = 13 };
enum { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4 };

typedef struct dlpack_tensor {
    void *data;
    int32_t device_kind, device_number;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *dims, *strides; /* in elements; NULL strides mean C order */
    uint64_t byte_offset;
    void *context;
    void (*release)(struct dlpack_tensor *self); /* may be NULL */
} dlpack_tensor;
