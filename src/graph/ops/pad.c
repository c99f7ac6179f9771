/* Padding, as slices and joins, which bring their gradients with them. */
#include "graph/definition.h"

/* The `count` elements that go before x along the axis, or after it. */
static kiln_value margin(kiln_graph *g, kiln_value x, int axis, int64_t count, bool after,
                         kiln_pad_mode mode, double constant)
{
    kiln_value_info info = kiln_info_of(g, x);
    const int64_t length = info.shape.dims[axis];
    info.shape.dims[axis] = count;
    if (mode == KILN_PAD_CONSTANT) return kiln_fill(g, info.dtype, info.shape, constant);
    if (mode == KILN_PAD_EDGE)
        return kiln_copy(g, kiln_slice(g, x, axis, after ? length - 1 : 0, 1), info.dtype,
                         info.shape);
    if (!kiln_require(g, count <= length - (mode == KILN_PAD_REFLECT),
                      "an axis of %lld is too short to supply %lld elements of padding",
                      (long long)length, (long long)count))
        return KILN_NONE;
    if (mode == KILN_PAD_WRAP) return kiln_slice(g, x, axis, after ? 0 : length - count, count);
    return kiln_slice_every(g, x, (kiln_slice_attr){axis, after ? length - 2 : count, -1, count});
}

kiln_value kiln_pad(kiln_graph *g, kiln_value x, const int64_t *before, const int64_t *after,
                    kiln_pad_mode mode, double constant)
{
    for (int axis = 0; axis < kiln_shape_of(g, x).rank; axis++) {
        const int64_t front = before[axis], back = after[axis];
        if (!kiln_require(g,
                          KILN_MAX(front, back) <= KILN_MAX_ELEMENTS &&
                              KILN_MIN(front, back) >= -KILN_MAX_ELEMENTS,
                          "padding of %lld and %lld is out of range", (long long)front,
                          (long long)back))
            return KILN_NONE;
        x = kiln_slice(g, x, axis, KILN_MAX(-front, 0),
                       kiln_dim(g, x, axis) + KILN_MIN(front, 0) + KILN_MIN(back, 0));
        kiln_value parts[3];
        int count = 0;
        if (front > 0) parts[count++] = margin(g, x, axis, front, false, mode, constant);
        parts[count++] = x;
        if (back > 0) parts[count++] = margin(g, x, axis, back, true, mode, constant);
        x = kiln_concat(g, parts, count, axis);
    }
    return x;
}
