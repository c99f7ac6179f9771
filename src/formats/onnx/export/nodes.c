/* Each of Kiln's ops as ONNX's. */
#include "formats/onnx/export/writer.h"

#include "graph/definition.h"
#include "graph/ops/resize.h"

static const char *operand(writer *w, const kiln_node *node, int number)
{
    return kiln_onnx_name_as(w, node->in[number], w->type);
}

/* The op on all the node's operands, in their order. */
static const char *directly(writer *w, const char *op, const kiln_node *node)
{
    const char *inputs[KILN_MAX_INPUTS];
    int count = 0;
    for (; count < KILN_MAX_INPUTS && node->in[count]; count++)
        inputs[count] = operand(w, node, count);
    return kiln_onnx_emit(w, op, inputs, count);
}

static const char *along(writer *w, const char *op, const kiln_node *node)
{
    const char *y = directly(w, op, node);
    kiln_onnx_set_int(w, "axis", node->attr.axis);
    return y;
}

static const char *refuse(writer *w, const kiln_node *node)
{
    kiln_graph_fail(w->g, KILN_UNSUPPORTED,
                    "layer %d needs a kind of %s that Kiln cannot write as ONNX", node->layer,
                    kiln_op_name(node->op));
    return "";
}

static bool is_dilated(const kiln_window *window)
{
    return window->dilation[0] > 1 || window->dilation[1] > 1;
}

static void set_window(writer *w, const kiln_window *v)
{
    kiln_onnx_set_ints(w, "kernel_shape", KILN_SHAPE(v->size[0], v->size[1]));
    kiln_onnx_set_ints(w, "strides", KILN_SHAPE(v->stride[0], v->stride[1]));
    kiln_onnx_set_ints(
        w, "pads",
        KILN_SHAPE(v->pad_before[0], v->pad_before[1], v->pad_after[0], v->pad_after[1]));
    if (is_dilated(v))
        kiln_onnx_set_ints(w, "dilations", KILN_SHAPE(v->dilation[0], v->dilation[1]));
}

static const char *convolution(writer *w, const kiln_node *node)
{
    const kiln_conv_attr *attr = &node->attr.conv;
    const kiln_window *v = &attr->window;
    const char *y = directly(w, node->op == KILN_OP_CONV ? "Conv" : "ConvTranspose", node);
    set_window(w, v);
    kiln_onnx_set_int(w, "group", attr->groups);
    if (node->op == KILN_OP_CONV) return y;
    kiln_shape extra = {2};
    for (int i = 0; i < 2; i++)
        extra.dims[i] = attr->output_size[i] + v->pad_before[i] + v->pad_after[i] - 1 -
                        (kiln_dim(w->g, node->in[0], 2 + i) - 1) * v->stride[i] -
                        (int64_t)(v->size[i] - 1) * v->dilation[i];
    kiln_onnx_set_ints(w, "output_padding", extra);
    return y;
}

static const char *pool(writer *w, const kiln_node *node)
{
    const kiln_pool_attr *attr = &node->attr.pool;
    if (attr->kind != KILN_MAXIMUM && is_dilated(&attr->window)) return refuse(w, node);
    const char *y = directly(w, attr->kind == KILN_MAXIMUM ? "MaxPool" : "AveragePool", node);
    set_window(w, &attr->window);
    if (attr->kind != KILN_SUM) return y;
    kiln_onnx_set_int(w, "count_include_pad", 1);
    const float cells = (float)attr->window.size[0] * (float)attr->window.size[1];
    return kiln_onnx_write_activation(w, y, (kiln_activation){KILN_AFFINE, cells});
}

static const char *upsample(writer *w, const kiln_node *node)
{
    int64_t scales[] = {1, 1, node->attr.factor[0], node->attr.factor[1]};
    const kiln_view view = kiln_view_dense(scales, KILN_I64, &KILN_SHAPE(KILN_LENGTH(scales)));
    const char *x = operand(w, node, 0);
    const char *y = EMIT(w, "Resize", x, "", kiln_onnx_store(w, KILN_ONNX_TYPE(FLOAT), &view));
    kiln_onnx_set_text(w, "coordinate_transformation_mode", "asymmetric");
    kiln_onnx_set_text(w, "nearest_mode", "floor");
    return y;
}

/* Takes the places along `axis` that the caller then writes to *places, unless that is NULL. */
static const char *pick(writer *w, const char *x, int axis, int64_t count, int64_t **places)
{
    *places = kiln_onnx_take(w, count, sizeof **places);
    const kiln_view view = kiln_view_dense(*places, KILN_I64, &KILN_SHAPE(count));
    const char *y = EMIT(w, "Gather", x, kiln_onnx_store(w, KILN_ONNX_TYPE(INT64), &view));
    kiln_onnx_set_int(w, "axis", axis);
    return y;
}

/* The pixel at or before each place; or, with `after`, the one at or after it. */
static const char *neighbours(writer *w, const kiln_node *node, const char *x, int axis, bool after)
{
    const kiln_resize_attr *r = &node->attr.resize;
    int64_t *places;
    const char *y = pick(w, x, 2 + axis, r->size[axis], &places);
    for (int i = 0; places && i < r->size[axis]; i++)
        places[i] = (int64_t)(after ? ceil : floor)(
            kiln_resize_source(r, axis, i, kiln_dim(w->g, node->in[0], 2 + axis)));
    return y;
}

/* Kiln's op takes any places, and ONNX's only those of its modes, so it is spelt out. */
static const char *resize(writer *w, const kiln_node *node)
{
    const kiln_resize_attr *r = &node->attr.resize;
    const char *x = operand(w, node, 0);
    for (int axis = 0; axis < 2; axis++) {
        const char *before = neighbours(w, node, x, axis, false);
        float *shares = kiln_onnx_take(w, r->size[axis], sizeof *shares);
        for (int i = 0; shares && i < r->size[axis]; i++)
            shares[i] = (float)fmod(
                kiln_resize_source(r, axis, i, kiln_dim(w->g, node->in[0], 2 + axis)), 1);
        const kiln_view view = kiln_view_dense(
            shares, KILN_F32, axis ? &KILN_SHAPE(r->size[1]) : &KILN_SHAPE(r->size[0], 1));
        if (!r->nearest) {
            const char *rise = EMIT(w, "Sub", neighbours(w, node, x, axis, true), before);
            before =
                EMIT(w, "Add", before, EMIT(w, "Mul", rise, kiln_onnx_store(w, w->type, &view)));
        }
        x = before;
    }
    return x;
}

static const char *slice(writer *w, const kiln_node *node)
{
    const kiln_slice_attr *s = &node->attr.slice;
    const int64_t end = s->start + (s->length - 1) * s->step + (s->step > 0 ? 1 : -1);
    const char *x = operand(w, node, 0), *starts = INTS(w, s->start),
               *ends = INTS(w, end < 0 ? INT64_MIN : end), *axes = INTS(w, s->axis);
    return EMIT(w, "Slice", x, starts, ends, axes, INTS(w, s->step));
}

/* One zero is put after the end, and picked for every gap. */
static const char *spread(writer *w, const kiln_node *node)
{
    const kiln_slice_attr *s = &node->attr.slice;
    const kiln_shape from = kiln_shape_of(w->g, node->in[0]);
    const int64_t given = from.dims[s->axis];
    const bool has_gaps = s->step != 1;
    int64_t *pads = kiln_onnx_take(w, 2 * (size_t)from.rank, sizeof *pads), *places;
    if (!pads) return "";
    pads[s->axis] = has_gaps ? 0 : s->start;
    pads[from.rank + s->axis] = has_gaps ? 1 : s->length - s->start - given;
    const kiln_view view = kiln_view_dense(pads, KILN_I64, &KILN_SHAPE(2 * (int64_t)from.rank));
    const char *x = operand(w, node, 0);
    const char *padded = EMIT(w, "Pad", x, kiln_onnx_store(w, KILN_ONNX_TYPE(INT64), &view));
    if (!has_gaps) return padded;
    const char *y = pick(w, padded, s->axis, s->length, &places);
    for (int64_t i = 0; places && i < s->length; i++)
        places[i] = given;
    for (int64_t i = 0; places && i < given; i++)
        places[s->start + i * s->step] = i;
    return y;
}

static const char *reshape(writer *w, const kiln_node *node)
{
    const kiln_shape shape = kiln_onnx_free_shape(w, node->out[0], -1);
    int free_axes = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        free_axes += shape.dims[axis] < 0;
    const char *x = operand(w, node, 0);
    return EMIT(w, "Reshape", x,
                free_axes > 1 ? kiln_onnx_lengths(w, node->out[0])
                              : kiln_onnx_store_ints(w, shape));
}

static const char *transposed(writer *w, const char *x, const int *order, int rank)
{
    kiln_shape list = {rank};
    for (int axis = 0; axis < rank; axis++)
        list.dims[axis] = order[axis];
    const char *y = EMIT(w, "Transpose", x);
    kiln_onnx_set_ints(w, "perm", list);
    return y;
}

static const char *matmul(writer *w, const kiln_node *node)
{
    const int rank = kiln_shape_of(w->g, node->out[0]).rank;
    int order[KILN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    const char *x[2];
    for (int i = 0; i < 2; i++) {
        x[i] = operand(w, node, i);
        if (node->attr.transposed[i]) x[i] = transposed(w, x[i], order, rank);
    }
    return EMIT(w, "MatMul", x[0], x[1]);
}

static const char *reduce(writer *w, const kiln_node *node)
{
    kiln_shape axes = {};
    for (int axis = 0; axis < KILN_MAX_RANK; axis++)
        if (node->attr.reduce.axes >> axis & 1) axes.dims[axes.rank++] = axis;
    const char *x = operand(w, node, 0);
    if (!axes.rank) return x;
    if (node->attr.reduce.kind == KILN_SUM)
        return EMIT(w, "ReduceSum", x, kiln_onnx_store_ints(w, axes));
    const char *y = EMIT(w, node->attr.reduce.kind == KILN_MEAN ? "ReduceMean" : "ReduceMax", x);
    kiln_onnx_set_ints(w, "axes", axes);
    return y;
}

static const char *binary(writer *w, const kiln_node *node)
{
    static const char *const ops[KILN_BINARY_KINDS] = {
        [KILN_ADD] = "Add",       [KILN_SUBTRACT] = "Sub", [KILN_MULTIPLY] = "Mul",
        [KILN_DIVIDE_BY] = "Div", [KILN_LARGER] = "Max",   [KILN_SMALLER] = "Min",
        [KILN_PRELU] = "PRelu"};
    return ops[node->attr.binary] ? directly(w, ops[node->attr.binary], node) : refuse(w, node);
}

/* ONNX's own scale must span just the normalised axes, so it is all ones. */
static const char *layer_norm(writer *w, const kiln_node *node)
{
    const kiln_shape shape = kiln_shape_of(w->g, node->in[0]);
    const int axis = node->attr.layer_norm.axis;
    kiln_shape set = {shape.rank - axis};
    memcpy(set.dims, shape.dims + axis, set.rank * sizeof *set.dims);
    const char *x = operand(w, node, 0), *one = kiln_onnx_store_scalar(w, w->type, 1);
    const char *y =
        EMIT(w, "LayerNormalization", x, EMIT(w, "Expand", one, kiln_onnx_store_ints(w, set)));
    kiln_onnx_set_int(w, "axis", axis);
    kiln_onnx_set_float(w, "epsilon", (float)node->attr.layer_norm.epsilon);
    if (node->in[1]) y = EMIT(w, "Mul", y, operand(w, node, 1));
    return node->in[2] ? EMIT(w, "Add", y, operand(w, node, 2)) : y;
}

static const char *lrn(writer *w, const kiln_node *node)
{
    const char *y = directly(w, "LRN", node);
    kiln_onnx_set_int(w, "size", node->attr.lrn.size);
    kiln_onnx_set_float(w, "alpha", (float)node->attr.lrn.alpha);
    kiln_onnx_set_float(w, "beta", (float)node->attr.lrn.beta);
    kiln_onnx_set_float(w, "bias", (float)node->attr.lrn.bias);
    return y;
}

static const char *batch_norm(writer *w, const kiln_node *node)
{
    const char *y = directly(w, "BatchNormalization", node);
    kiln_onnx_set_float(w, "epsilon", node->attr.norm.epsilon);
    return y;
}

static const char *gather(writer *w, const kiln_node *node)
{
    const char *x = operand(w, node, 0);
    const char *y = EMIT(w, "Gather", x, kiln_onnx_name_as(w, node->in[1], KILN_ONNX_TYPE(INT64)));
    kiln_onnx_set_int(w, "axis", node->attr.gather.axis);
    return y;
}

static const char *expand(writer *w, const char *x, const kiln_node *node)
{
    const kiln_shape from = kiln_shape_of(w->g, node->in[0]);
    if (kiln_shape_equal(&from, &node->attr.result.shape)) return x;
    return EMIT(w, "Expand", x, kiln_onnx_lengths(w, node->out[0]));
}

const char *kiln_onnx_write_node(writer *w, const kiln_node *node)
{
    const kiln_attr *attr = &node->attr;
    switch (node->op) {
    case KILN_OP_CONV:
    case KILN_OP_CONV_TRANSPOSE: return convolution(w, node);
    case KILN_OP_BATCH_NORM: return batch_norm(w, node);
    case KILN_OP_ACTIVATION:
        return kiln_onnx_write_activation(w, operand(w, node, 0), attr->activation);
    case KILN_OP_FUNCTION: return kiln_onnx_write_function(w, operand(w, node, 0), attr->function);
    case KILN_OP_BINARY: return binary(w, node);
    case KILN_OP_POWER: return directly(w, "Pow", node);
    case KILN_OP_MATMUL: return matmul(w, node);
    case KILN_OP_LAYER_NORM: return layer_norm(w, node);
    case KILN_OP_LRN: return lrn(w, node);
    case KILN_OP_GATHER: return gather(w, node);
    case KILN_OP_RESIZE: return resize(w, node);
    case KILN_OP_ARGMAX: return along(w, "ArgMax", node);
    case KILN_OP_SOFTMAX: return along(w, "Softmax", node);
    case KILN_OP_CONCAT: return along(w, "Concat", node);
    case KILN_OP_REDUCE: return reduce(w, node);
    case KILN_OP_POOL: return pool(w, node);
    case KILN_OP_UPSAMPLE: return upsample(w, node);
    case KILN_OP_FILL:
        return expand(w, kiln_onnx_store_scalar(w, w->type, attr->result.value), node);
    case KILN_OP_COPY: return expand(w, operand(w, node, 0), node);
    case KILN_OP_RESHAPE: return reshape(w, node);
    case KILN_OP_TRANSPOSE:
        return transposed(w, operand(w, node, 0), attr->order,
                          kiln_shape_of(w->g, node->in[0]).rank);
    case KILN_OP_SLICE: return slice(w, node);
    case KILN_OP_SPREAD: return spread(w, node);
    default: return refuse(w, node);
    }
}
