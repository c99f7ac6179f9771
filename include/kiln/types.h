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

/* KILN_SHAPE(2, 3) is a shape of 2 x 3. C only. */
#define KILN_SHAPE(...)                                                                            \
    ((kiln_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* How a convolution or a pool slides over a map. Pairs are (y, x). */
typedef struct kiln_window {
    int size[2], stride[2], dilation[2];
    int pad_before[2], pad_after[2];
} kiln_window;

/* What lies past the ends of an axis that holds 1 2 3. */
typedef enum kiln_pad_mode {
    KILN_PAD_CONSTANT,
    KILN_PAD_EDGE,    /* 1 1 | 1 2 3 | 3 3 */
    KILN_PAD_REFLECT, /* 3 2 | 1 2 3 | 2 1 */
    KILN_PAD_WRAP,    /* 2 3 | 1 2 3 | 1 2 */
} kiln_pad_mode;

typedef enum kiln_resize_mode {
    KILN_RESIZE_BILINEAR,         /* the maps' outer edges coincide */
    KILN_RESIZE_BILINEAR_CORNERS, /* the centres of their corner pixels do */
    KILN_RESIZE_NEAREST,          /* pixel i takes pixel floor(i * old length / new length) */
} kiln_resize_mode;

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
