/* Ops that keep a tensor's elements in their order. On constants they copy nothing. */
#include "formats/onnx/lowering.h"

static tensor reshaped(lowering *l, kiln_shape shape)
{
    tensor x = kiln_onnx_operand(l, 0);
    if (!kiln_onnx_require_shape(l, &shape)) return (tensor){};
    if (kiln_shape_count(&shape) != kiln_shape_count(&x.shape))
        return REJECT(l, "%s cannot be reshaped to %s", kiln_shape_print(&x.shape).text,
                      kiln_shape_print(&shape).text);
    if (x.value) return kiln_onnx_shaped(l, x.value, shape);
    x.shape = shape;
    return x;
}

static tensor identity(lowering *l)
{
    return kiln_onnx_operand(l, 0);
}

static tensor dropout(lowering *l)
{
    kiln_onnx_attribute(l, "ratio");
    kiln_onnx_attribute(l, "seed");
    const tensor training = kiln_onnx_setting(l, nullptr, 2);
    if (training.type && (kiln_shape_count(&training.shape) != 1 || kiln_onnx_whole(&training, 0)))
        return REFUSE(l, "it was exported in training mode");
    return identity(l);
}

static tensor reshape(lowering *l)
{
    const kiln_shape old = kiln_onnx_operand(l, 0).shape;
    const tensor lengths = kiln_onnx_setting(l, nullptr, 1);
    const bool zero_copies = !kiln_onnx_int(l, "allowzero", 0);
    kiln_shape shape = kiln_onnx_shape_of(l, &lengths);
    int free_axis = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == 0 && zero_copies && axis < old.rank)
            shape.dims[axis] = old.dims[axis];
        if (shape.dims[axis] != -1 || free_axis >= 0) continue;
        free_axis = axis;
        shape.dims[axis] = 1;
    }
    if (free_axis >= 0 && kiln_onnx_require_shape(l, &shape) && kiln_shape_count(&shape))
        shape.dims[free_axis] = kiln_shape_count(&old) / kiln_shape_count(&shape);
    return reshaped(l, shape);
}

static tensor flatten(lowering *l)
{
    const kiln_shape old = kiln_onnx_operand(l, 0).shape;
    const int64_t given = kiln_onnx_int(l, "axis", 1);
    const int split = given == old.rank ? old.rank : kiln_onnx_axis(l, given, old.rank);
    kiln_shape shape = KILN_SHAPE(1, 1);
    for (int axis = 0; axis < old.rank; axis++)
        shape.dims[axis >= split] *= old.dims[axis];
    return reshaped(l, shape);
}

static tensor squeeze(lowering *l)
{
    const kiln_shape old = kiln_onnx_operand(l, 0).shape;
    const tensor list = kiln_onnx_setting(l, "axes", 1);
    const kiln_onnx_axes axes = kiln_onnx_axes_of(l, &list, old.rank, 0);
    kiln_shape shape = {};
    for (int axis = 0; axis < old.rank; axis++)
        if (axes.count ? !(axes.bits >> axis & 1) : old.dims[axis] != 1)
            shape.dims[shape.rank++] = old.dims[axis];
    return reshaped(l, shape);
}

static tensor unsqueeze(lowering *l)
{
    const kiln_shape old = kiln_onnx_operand(l, 0).shape;
    const tensor list = kiln_onnx_setting(l, "axes", 1);
    if (!list.type) return REJECT(l, "its axes are missing");
    const int64_t rank = old.rank + kiln_shape_count(&list.shape);
    if (rank > KILN_MAX_RANK)
        return REFUSE(l, "%lld axes are past the limit of %d", (long long)rank, KILN_MAX_RANK);
    const unsigned added = kiln_onnx_axes_of(l, &list, (int)rank, 0).bits;
    kiln_shape shape = {(int)rank};
    for (int axis = 0, next = 0; axis < rank; axis++)
        shape.dims[axis] = added >> axis & 1 ? 1 : old.dims[next++];
    return reshaped(l, shape);
}

static bool can_hold(int type)
{
    return kiln_onnx_is_real(type) || type == KILN_ONNX_TYPE(INT64) ||
           type == KILN_ONNX_TYPE(INT32) || type == KILN_ONNX_TYPE(UINT8) ||
           type == KILN_ONNX_TYPE(BOOL);
}

/* The plan chooses the type of real values, so a cast to FLOAT16 does not round them. */
static tensor cast_to(lowering *l, int type)
{
    /* Both concern only 8-bit floats. */
    kiln_onnx_attribute(l, "saturate");
    kiln_onnx_attribute(l, "round_mode");
    tensor x = kiln_onnx_operand(l, 0);
    if (type == x.type) return x;
    if (x.value ? !kiln_onnx_can_run(type) : !can_hold(type))
        return REFUSE(l, "Kiln does not support this cast to %s", kiln_onnx_type_name(type));
    if (x.value || (x.type == KILN_ONNX_TYPE(FLOAT16) && kiln_onnx_is_real(type))) {
        x.type = type;
        return x;
    }
    double *values;
    const tensor y = kiln_onnx_new_constant(l, type, x.shape, &values);
    for (int64_t i = 0, count = kiln_shape_count(&x.shape); values && i < count; i++)
        values[i] = kiln_onnx_real(&x, i);
    kiln_onnx_settle(l, &y);
    return y;
}

static tensor cast(lowering *l)
{
    return cast_to(l, (int)kiln_onnx_int(l, "to", 0));
}

static tensor cast_like(lowering *l)
{
    return cast_to(l, kiln_onnx_operand(l, 1).type);
}

const kiln_onnx_op kiln_onnx_reshapes[] = {
    {"Cast", cast, KILN_ONNX_MOVES, 1},
    {"CastLike", cast_like, KILN_ONNX_MOVES, 2},
    {"Dropout", dropout, KILN_ONNX_MOVES, 1},
    {"Flatten", flatten, KILN_ONNX_MOVES, 1},
    {"Identity", identity, KILN_ONNX_MOVES, 1},
    {"Reshape", reshape, KILN_ONNX_MOVES, 2},
    {"Squeeze", squeeze, KILN_ONNX_MOVES, 1},
    {"Unsqueeze", unsqueeze, KILN_ONNX_MOVES, 1},
    {nullptr},
};
