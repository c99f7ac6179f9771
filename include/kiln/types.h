/* Element types and shapes. */
#ifndef KILN_TYPES_H
#define KILN_TYPES_H

#include <kiln/status.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum kiln_dtype {
    KILN_F32,
    KILN_F64,
    KILN_F16,
    KILN_BF16,
    KILN_I32,
    KILN_I64,
    KILN_U8,
} kiln_dtype;

enum { KILN_MAX_RANK = 6 };

/* Images and feature maps are batch, channels, height, width. */
typedef struct kiln_shape {
    int rank;
    int64_t dims[KILN_MAX_RANK];
} kiln_shape;

/* The type of a network's feature maps. On a GPU, AUTO is f16 for inference and bf16 for training;
 * CPUs compute in f32. F32 is IEEE float32, never TF32. */
typedef enum kiln_precision {
    KILN_PRECISION_AUTO,
    KILN_PRECISION_F32,
    KILN_PRECISION_F16,
    KILN_PRECISION_BF16,
} kiln_precision;

/* When to choose kernels by timing them. Earlier measurements are reused unless this is NEVER. */
typedef enum kiln_tuning {
    KILN_TUNE_CACHED,
    KILN_TUNE_NOW,
    KILN_TUNE_NEVER,
} kiln_tuning;

KILN_API size_t kiln_dtype_size(kiln_dtype dtype);
KILN_API const char *kiln_dtype_name(kiln_dtype dtype);
KILN_API int64_t kiln_shape_count(const kiln_shape *shape);

#endif
