#include "formats/onnx/tensor.h"

#include "graph/definition.h"

#include <math.h>

const char *kiln_onnx_type_name(int type)
{
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value(&onnx__tensor_proto__data_type__descriptor, type);
    return known ? known->name : "a newer type";
}

bool kiln_onnx_can_run(int type)
{
    return type == KILN_ONNX_TYPE(FLOAT) || type == KILN_ONNX_TYPE(FLOAT16);
}

bool kiln_onnx_is_real(int type)
{
    return kiln_onnx_can_run(type) || type == KILN_ONNX_TYPE(DOUBLE);
}

kiln_shape kiln_onnx_with_axis(kiln_shape shape)
{
    return shape.rank ? shape : KILN_SHAPE(1);
}

kiln_status kiln_onnx_check_shape(const kiln_shape *shape, kiln_error *err)
{
    return shape->rank ? kiln_check_tensor_type(KILN_F32, shape, err) : KILN_OK;
}

kiln_view kiln_onnx_view(const kiln_onnx_tensor *constant)
{
    const kiln_shape shape = kiln_onnx_with_axis(constant->shape);
    kiln_view view = kiln_view_dense((void *)constant->data, constant->dtype, &shape);
    if (constant->uniform) memset(view.strides, 0, sizeof view.strides);
    return view;
}

double kiln_onnx_real(const kiln_onnx_tensor *constant, int64_t index)
{
    const kiln_view view = {(void *)constant->data, constant->dtype};
    return kiln_load(&view, constant->uniform ? 0 : index);
}

int64_t kiln_onnx_whole(const kiln_onnx_tensor *constant, int64_t index)
{
    return (int64_t)fmin(fmax(kiln_onnx_real(constant, index), -0x1p53), 0x1p53);
}

void kiln_onnx_evaluate(kiln_graph *g, const kiln_node *node, kiln_view *views, kiln_arena *arena)
{
    kiln_call call = kiln_graph_call(g, node);
    for (int i = 0; i < KILN_MAX_INPUTS; i++)
        if (node->in[i]) call.in[i] = views[node->in[i]];
    for (int i = 0; i < KILN_MAX_OUTPUTS && node->out[i]; i++) {
        kiln_view *result = &call.out[i];
        void *memory = kiln_arena_take(arena, kiln_count(result), kiln_dtype_size(result->dtype));
        if (!memory) kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
        views[node->out[i]] = *result = kiln_view_dense(memory, result->dtype, &result->shape);
    }
    if (!g->status) kiln_reference(&call, 0, call.items);
}
