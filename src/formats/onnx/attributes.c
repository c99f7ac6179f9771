/* The settings of a node. */
#include "formats/onnx/lowering.h"

const Onnx__AttributeProto *kiln_onnx_attribute(lowering *l, const char *name)
{
    const Onnx__NodeProto *node = l->step->node;
    for (size_t i = 0; i < KILN_MIN(node->n_attribute, 64); i++) {
        if (strcmp(kiln_onnx_text(node->attribute[i]->name), name) != 0) continue;
        l->attributes_read |= (uint64_t)1 << i;
        return node->attribute[i];
    }
    return nullptr;
}

static const Onnx__AttributeProto *typed(lowering *l, const char *name, unsigned type)
{
    const Onnx__AttributeProto *found = kiln_onnx_attribute(l, name);
    if (!found || kiln_require(l->g, found->type == type, "'%s' has the wrong type", name))
        return found;
    return nullptr;
}

int64_t kiln_onnx_int(lowering *l, const char *name, int64_t fallback)
{
    const Onnx__AttributeProto *found = typed(l, name, KILN_ONNX_ATTRIBUTE(INT));
    return found ? KILN_MAX(KILN_MIN(found->i, INT32_MAX), -INT32_MAX) : fallback;
}

float kiln_onnx_float(lowering *l, const char *name, float fallback)
{
    const Onnx__AttributeProto *found = typed(l, name, KILN_ONNX_ATTRIBUTE(FLOAT));
    return found ? found->f : fallback;
}

int kiln_onnx_word(lowering *l, const char *name, const char *const *words)
{
    const Onnx__AttributeProto *found = typed(l, name, KILN_ONNX_ATTRIBUTE(STRING));
    if (!found || !found->s.len) return 0;
    for (int i = 0; words[i]; i++)
        if (strlen(words[i]) == found->s.len && memcmp(words[i], found->s.data, found->s.len) == 0)
            return i;
    kiln_graph_fail(l->g, KILN_UNSUPPORTED, "Kiln does not support %s=%.*s", name,
                    (int)KILN_MIN(found->s.len, 60), found->s.data);
    return 0;
}

tensor kiln_onnx_setting(lowering *l, const char *name, int operand)
{
    const Onnx__AttributeProto *a = name ? kiln_onnx_attribute(l, name) : nullptr;
    if (!a) {
        const tensor given = kiln_onnx_operand(l, operand);
        return given.value ? REFUSE(l, "Kiln needs operand %d to be a constant", operand) : given;
    }
    const int whole = KILN_ONNX_TYPE(INT64), real = KILN_ONNX_TYPE(FLOAT);
    switch (a->type) {
    case KILN_ONNX_ATTRIBUTE(INT): return (tensor){whole, .data = &a->i, KILN_I64};
    case KILN_ONNX_ATTRIBUTE(FLOAT): return (tensor){real, .data = &a->f, KILN_F32};
    case KILN_ONNX_ATTRIBUTE(INTS):
        return (tensor){whole, KILN_SHAPE(a->n_ints), .data = a->ints, KILN_I64};
    case KILN_ONNX_ATTRIBUTE(FLOATS):
        return (tensor){real, KILN_SHAPE(a->n_floats), .data = a->floats, KILN_F32};
    default: return REJECT(l, "'%s' has the wrong type", name);
    }
}

int kiln_onnx_axis(lowering *l, int64_t axis, int rank)
{
    if (!kiln_require(l->g, axis >= -rank && axis < rank, "a tensor of %d axes has no axis %lld",
                      rank, (long long)axis))
        return 0;
    return (int)(axis < 0 ? axis + rank : axis);
}

kiln_onnx_axes kiln_onnx_axes_of(lowering *l, const tensor *list, int rank, int64_t fallback)
{
    kiln_onnx_axes axes = {};
    const int64_t count = list->type ? kiln_shape_count(&list->shape) : fallback;
    for (int64_t i = 0; i < count && !l->g->status; i++) {
        const int axis = kiln_onnx_axis(l, list->type ? kiln_onnx_whole(list, i) : i, rank);
        if (!kiln_require(l->g, !(axes.bits >> axis & 1), "axis %d is named twice", axis)) break;
        axes.bits |= 1u << axis;
        axes.at[axes.count++] = axis;
    }
    return axes;
}

kiln_shape kiln_onnx_shape_of(lowering *l, const tensor *list)
{
    kiln_shape shape = {};
    const int64_t count = list->type ? kiln_shape_count(&list->shape) : 0;
    if (count > KILN_MAX_RANK)
        kiln_graph_fail(l->g, KILN_UNSUPPORTED, "%lld axes are past the limit of %d",
                        (long long)count, KILN_MAX_RANK);
    for (; !l->g->status && shape.rank < count; shape.rank++)
        shape.dims[shape.rank] = kiln_onnx_whole(list, shape.rank);
    return shape;
}
