#include "formats/onnx/export/writer.h"

#include "base/text.h"

#include <math.h>

enum { MOST_ATTRIBUTES = 8, MOST_RESULTS = 2, NAME_ROOM = 64 };

static void no_memory(writer *w)
{
    kiln_graph_fail(w->g, KILN_NO_MEMORY, "out of host memory");
}

void *kiln_onnx_take(writer *w, size_t count, size_t item_size)
{
    void *memory = w->g->status ? nullptr : kiln_arena_take(&w->arena, count, item_size);
    if (!memory) no_memory(w);
    return memory;
}

/* Such as "12/Conv_40", for the model's layer 12. */
static char *new_name(writer *w, const char *kind, size_t number)
{
    char *name = kiln_onnx_take(w, NAME_ROOM, 1);
    if (!name) return "";
    const int used = w->layer < 0 ? 0 : kiln_format(name, NAME_ROOM, "%d/", w->layer);
    kiln_format(name + used, NAME_ROOM - used, "%s_%zu", kind, number);
    return name;
}

const char *kiln_onnx_emit(writer *w, const char *op, const char *const *inputs, int count)
{
    Onnx__NodeProto *node = kiln_onnx_take(w, 1, sizeof *node);
    char **names = kiln_onnx_take(w, count + MOST_RESULTS, sizeof *names);
    Onnx__AttributeProto **attributes = kiln_onnx_take(w, MOST_ATTRIBUTES, sizeof(void *));
    if (!node || !names || !attributes) return "";
    onnx__node_proto__init(node);
    memcpy((void *)names, (const void *)inputs, count * sizeof *names);
    node->op_type = (char *)op;
    node->n_input = count;
    node->input = names;
    node->n_output = 1;
    node->output = names + count;
    node->attribute = attributes;
    node->name = node->output[0] = new_name(w, op, w->nodes.count);
    if (!KILN_PUSH(w->nodes, node)) no_memory(w);
    return node->name;
}

static Onnx__NodeProto *last_node(const writer *w)
{
    return w->g->status ? nullptr : w->nodes.items[w->nodes.count - 1];
}

const char *kiln_onnx_second_result(writer *w)
{
    Onnx__NodeProto *node = last_node(w);
    if (!node) return "";
    return node->output[node->n_output++] = new_name(w, "second", w->nodes.count - 1);
}

void kiln_onnx_name_result(writer *w, const char *name)
{
    Onnx__NodeProto *node = last_node(w);
    if (node) node->output[0] = (char *)name;
}

static void add_attribute(writer *w, const char *name, Onnx__AttributeProto value)
{
    Onnx__AttributeProto *attribute = kiln_onnx_take(w, 1, sizeof *attribute);
    Onnx__NodeProto *node = last_node(w);
    if (!attribute || !node) return;
    *attribute = value;
    attribute->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&onnx__attribute_proto__descriptor);
    attribute->name = (char *)name;
    attribute->has_type = true;
    node->attribute[node->n_attribute++] = attribute;
}

void kiln_onnx_set_int(writer *w, const char *name, int64_t value)
{
    add_attribute(
        w, name,
        (Onnx__AttributeProto){.type = KILN_ONNX_ATTRIBUTE(INT), .has_i = true, .i = value});
}

void kiln_onnx_set_float(writer *w, const char *name, float value)
{
    add_attribute(
        w, name,
        (Onnx__AttributeProto){.type = KILN_ONNX_ATTRIBUTE(FLOAT), .has_f = true, .f = value});
}

void kiln_onnx_set_text(writer *w, const char *name, const char *value)
{
    add_attribute(w, name,
                  (Onnx__AttributeProto){.type = KILN_ONNX_ATTRIBUTE(STRING),
                                         .has_s = true,
                                         .s = {strlen(value), (uint8_t *)value}});
}

static int64_t *copy_of(writer *w, const kiln_shape *list)
{
    int64_t *copy = kiln_onnx_take(w, list->rank, sizeof *copy);
    if (copy) memcpy(copy, list->dims, list->rank * sizeof *copy);
    return copy;
}

void kiln_onnx_set_ints(writer *w, const char *name, kiln_shape list)
{
    add_attribute(w, name,
                  (Onnx__AttributeProto){.type = KILN_ONNX_ATTRIBUTE(INTS),
                                         .n_ints = list.rank,
                                         .ints = copy_of(w, &list)});
}

/* The source is a constant, whose elements lie together in some order. */
static void check_range(writer *w, const kiln_view *source)
{
    for (int64_t i = 0, count = kiln_count(source); i < count && !w->g->status; i++) {
        const double value = kiln_load(source, i);
        if (fabs(value) > KILN_LARGEST_F16 && !isinf(value))
            kiln_graph_fail(w->g, KILN_UNSUPPORTED,
                            "layer %d holds %g, which is past the range of f16", w->layer, value);
    }
}

static const char *add_initializer(writer *w, int type, const kiln_view *view, bool is_scalar)
{
    const kiln_dtype dtype = type == KILN_ONNX_TYPE(INT64)     ? KILN_I64
                             : type == KILN_ONNX_TYPE(FLOAT16) ? KILN_F16
                                                               : KILN_F32;
    const size_t bytes = kiln_count(view) * kiln_dtype_size(dtype);
    const bool is_ready = view->dtype == dtype && kiln_view_is_dense(view);
    const kiln_view dense =
        kiln_view_dense(is_ready ? view->data : kiln_onnx_take(w, bytes, 1), dtype, &view->shape);
    Onnx__TensorProto *tensor = kiln_onnx_take(w, 1, sizeof *tensor);
    if (!tensor) return "";
    if (!is_ready) kiln_view_copy(&dense, view);
    if (dtype == KILN_F16) check_range(w, view);
    onnx__tensor_proto__init(tensor);
    tensor->name = new_name(w, "constant", w->initializers.count);
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = type;
    tensor->n_dims = is_scalar ? 0 : view->shape.rank;
    tensor->dims = copy_of(w, &view->shape);
    tensor->raw_data = (ProtobufCBinaryData){bytes, dense.data};
    if (!KILN_PUSH(w->initializers, tensor)) no_memory(w);
    return tensor->name;
}

const char *kiln_onnx_store(writer *w, int type, const kiln_view *view)
{
    return add_initializer(w, type, view, false);
}

const char *kiln_onnx_store_scalar(writer *w, int type, double value)
{
    const kiln_view view = kiln_view_dense(&value, KILN_F64, &KILN_SHAPE(1));
    return add_initializer(w, type, &view, true);
}

const char *kiln_onnx_store_ints(writer *w, kiln_shape list)
{
    const kiln_view view = kiln_view_dense(copy_of(w, &list), KILN_I64, &KILN_SHAPE(list.rank));
    return kiln_onnx_store(w, KILN_ONNX_TYPE(INT64), &view);
}

const char *kiln_onnx_cast(writer *w, const char *x, int type)
{
    const char *y = EMIT(w, "Cast", x);
    kiln_onnx_set_int(w, "to", type);
    return y;
}

const char *kiln_onnx_batch(writer *w)
{
    const char *batch = EMIT(w, "Shape", KILN_ONNX_IMAGES);
    kiln_onnx_set_int(w, "end", 1);
    return batch;
}

Onnx__ValueInfoProto *kiln_onnx_declare(writer *w, const char *name, kiln_shape shape)
{
    struct {
        Onnx__ValueInfoProto info;
        Onnx__TypeProto type;
        Onnx__TypeProto__Tensor tensor;
        Onnx__TensorShapeProto shape;
        Onnx__TensorShapeProto__Dimension dims[KILN_MAX_RANK], *list[KILN_MAX_RANK];
    } *d = kiln_onnx_take(w, 1, sizeof *d);
    if (!d) return nullptr;
    onnx__value_info_proto__init(&d->info);
    onnx__type_proto__init(&d->type);
    onnx__type_proto__tensor__init(&d->tensor);
    onnx__tensor_shape_proto__init(&d->shape);
    d->info.name = (char *)name;
    d->info.type = &d->type;
    d->type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    d->type.tensor_type = &d->tensor;
    d->tensor.has_elem_type = true;
    d->tensor.elem_type = KILN_ONNX_TYPE(FLOAT);
    d->tensor.shape = &d->shape;
    d->shape.n_dim = shape.rank;
    d->shape.dim = d->list;
    for (int axis = 0; axis < shape.rank; axis++) {
        Onnx__TensorShapeProto__Dimension *dim = d->list[axis] = &d->dims[axis];
        onnx__tensor_shape_proto__dimension__init(dim);
        if (shape.dims[axis] >= 0) {
            dim->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            dim->dim_value = shape.dims[axis];
        } else if (shape.dims[axis] == -1) {
            dim->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            dim->dim_param = "batch";
        }
    }
    return &d->info;
}
