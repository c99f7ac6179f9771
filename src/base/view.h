/* Strided arrays in memory that someone else owns, on the host or on a device. */
#pragma once

#include "base/common.h"

#include <string.h>

typedef struct kiln_view {
    void *data;
    kiln_dtype dtype;
    kiln_shape shape; /* of rank 0 for an operand that is absent; scalars have one element */
    int64_t strides[KILN_MAX_RANK]; /* in elements */
} kiln_view;

typedef struct kiln_shape_text {
    char text[128];
} kiln_shape_text;

kiln_shape_text kiln_shape_print(const kiln_shape *shape); /* "1x3x416x416" */
bool kiln_shape_equal(const kiln_shape *a, const kiln_shape *b);

/* Whether a caller's type and shape can be a tensor's. Axes may be empty. */
kiln_status kiln_check_tensor_type(kiln_dtype dtype, const kiln_shape *shape, kiln_error *err);

/* C order, as in files. */
kiln_view kiln_view_dense(void *data, kiln_dtype dtype, const kiln_shape *shape);
bool kiln_view_is_dense(const kiln_view *view);

/* `order` has the old axis of each new one. */
bool kiln_is_axis_order(const int *order, int rank);
kiln_view kiln_view_transposed(const kiln_view *view, const int *order);

/* Kiln's own layout. Rank 4 is channels last, with `pitch` elements from one pixel to the next
 * (0: as many as there are channels); other ranks are in C order. */
kiln_view kiln_view_native(void *data, kiln_dtype dtype, const kiln_shape *shape, int64_t pitch);

/* From the first element to the end of the last pixel's pitch. */
size_t kiln_view_bytes(const kiln_view *view);

/* Copies between host views of one shape, converting the type and the layout. */
void kiln_view_copy(const kiln_view *to, const kiln_view *from);

KILN_INLINE bool kiln_is_whole(kiln_dtype dtype)
{
    return dtype == KILN_I32 || dtype == KILN_I64 || dtype == KILN_U8;
}

KILN_INLINE bool kiln_present(const kiln_view *view)
{
    return view->shape.rank > 0;
}

KILN_INLINE int64_t kiln_count(const kiln_view *view)
{
    int64_t count = 1;
    for (int axis = 0; axis < view->shape.rank; axis++)
        count *= view->shape.dims[axis];
    return count;
}

typedef struct kiln_index {
    int64_t at[KILN_MAX_RANK];
} kiln_index;

/* Element number `item` in Kiln's own layout, so that neighbouring items share cache lines. */
KILN_INLINE kiln_index kiln_unravel(const kiln_shape *shape, int64_t item)
{
    kiln_index index = {{}};
    for (int i = shape->rank - 1; i >= 0; i--) {
        const int axis = shape->rank != 4 || i == 0 ? i : i == 3 ? 1 : i + 1;
        index.at[axis] = item % shape->dims[axis];
        item /= shape->dims[axis];
    }
    return index;
}

/* Axes of length 1 broadcast. */
KILN_INLINE int64_t kiln_offset(const kiln_view *view, const kiln_index *index)
{
    int64_t offset = 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dims[axis] > 1) offset += index->at[axis] * view->strides[axis];
    return offset;
}

KILN_INLINE int64_t kiln_offset4(const kiln_view *view, int64_t n, int64_t c, int64_t y, int64_t x)
{
    return n * view->strides[0] + c * view->strides[1] + y * view->strides[2] +
           x * view->strides[3];
}

KILN_INLINE float kiln_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

KILN_INLINE uint32_t kiln_bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

KILN_INLINE uint16_t kiln_bf16_of_float(float value)
{
    const uint32_t bits = kiln_bits_of_float(value);
    return (uint16_t)(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#define KILN_LARGEST_F16 65504.f

/* The GPU back end names its own type. */
#ifndef KILN_HALF
#define KILN_HALF _Float16
#endif

KILN_INLINE double kiln_load(const kiln_view *view, int64_t offset)
{
    switch (view->dtype) {
    case KILN_F32: return ((const float *)view->data)[offset];
    case KILN_F64: return ((const double *)view->data)[offset];
    case KILN_F16: return (float)((const KILN_HALF *)view->data)[offset];
    case KILN_BF16:
        return kiln_float_of_bits((uint32_t)((const uint16_t *)view->data)[offset] << 16);
    case KILN_I32: return ((const int32_t *)view->data)[offset];
    case KILN_I64: return (double)((const int64_t *)view->data)[offset];
    default: return ((const uint8_t *)view->data)[offset];
    }
}

KILN_INLINE void kiln_store(const kiln_view *view, int64_t offset, double value)
{
    switch (view->dtype) {
    case KILN_F32: ((float *)view->data)[offset] = (float)value; break;
    case KILN_F64: ((double *)view->data)[offset] = value; break;
    case KILN_F16: ((KILN_HALF *)view->data)[offset] = (KILN_HALF)(float)value; break;
    case KILN_BF16: ((uint16_t *)view->data)[offset] = kiln_bf16_of_float((float)value); break;
    case KILN_I32: ((int32_t *)view->data)[offset] = (int32_t)value; break;
    case KILN_I64: ((int64_t *)view->data)[offset] = (int64_t)value; break;
    default: ((uint8_t *)view->data)[offset] = (uint8_t)(int32_t)value; break;
    }
}
