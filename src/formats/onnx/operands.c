/* Brings a node's operands into the graph, and makes its results. */
#include "formats/onnx/lowering.h"

#include "base/text.h"

#include <math.h>

static kiln_value no_memory(lowering *l)
{
    return kiln_graph_fail(l->g, KILN_NO_MEMORY, "out of host memory");
}

bool kiln_onnx_spend(lowering *l, double elements)
{
    l->budget -= elements;
    if (l->budget < 0)
        kiln_graph_fail(l->g, KILN_UNSUPPORTED,
                        "the model computes far more constants than the file holds");
    return !l->g->status;
}

bool kiln_onnx_require_shape(lowering *l, const kiln_shape *shape)
{
    if (!l->g->status) l->g->status = kiln_onnx_check_shape(shape, &l->g->error);
    return !l->g->status;
}

tensor kiln_onnx_operand(const lowering *l, int operand)
{
    if (operand < 0 || operand >= l->operands) return (tensor){};
    return l->tensors[l->onnx->uses.items[l->first_use + operand].tensor];
}

static double element(const kiln_view *view, const kiln_index *at)
{
    return kiln_load(view, kiln_offset(view, at));
}

/* Whether `b`, broadcast, has the elements of `a`. */
static bool matches(const kiln_view *a, const kiln_view *b)
{
    for (int64_t i = 0, count = kiln_count(a); i < count; i++) {
        const kiln_index at = kiln_unravel(&a->shape, i);
        const float x = (float)element(a, &at), y = (float)element(b, &at);
        if (x != y && !(isnan(x) && isnan(y))) return false;
    }
    return true;
}

/* What repeats along an axis, such as the batch, then needs the same parameter at any length. */
static kiln_view without_repeats(kiln_view view, bool search)
{
    for (int axis = 0; axis < view.shape.rank; axis++) {
        kiln_view first = view;
        first.shape.dims[axis] = 1;
        if (!view.strides[axis] || (search && view.shape.dims[axis] > 1 && matches(&view, &first)))
            view = first;
    }
    return view;
}

static int add_param(lowering *l, int operand, const kiln_view *view, bool measured)
{
    const int layer = l->g->layer;
    kiln_param param = {.shape = view->shape,
                        .role = measured ? KILN_PARAM_CONSTANT : KILN_PARAM_WEIGHT,
                        .layer = layer,
                        .rate = 1,
                        .loaded = true};
    kiln_format(param.name, sizeof param.name, "%d.%d", layer, operand);
    if (!kiln_onnx_spend(l, (double)kiln_count(view))) return -1;
    const int index = kiln_params_add(&l->surveyed->params, &param);
    if (index < 0 || !KILN_PUSH(l->param_values, *view)) no_memory(l);
    return index;
}

static bool param_holds(const kiln_params *params, int index, const kiln_view *view, bool measured)
{
    if (index < 0 || !kiln_shape_equal(&params->list.items[index].shape, &view->shape))
        return false;
    if (!measured || !params->host) return true;
    const kiln_view held = kiln_params_view(params, params->host, index);
    return matches(view, &held);
}

kiln_value kiln_onnx_place(lowering *l, int operand, kiln_view arranged)
{
    kiln_graph *g = l->g;
    if (g->status) return KILN_NONE;
    if (!kiln_count(&arranged))
        return kiln_graph_fail(g, KILN_UNSUPPORTED, "Kiln cannot compute with an empty tensor");
    if (l->folding)
        return KILN_PUSH(l->folded, arranged) ? kiln_graph_input(g, KILN_F64, arranged.shape)
                                              : no_memory(l);

    const bool measured = kiln_onnx_operand(l, operand).measured;
    const kiln_view view = without_repeats(arranged, measured);
    if (kiln_count(&view) == 1) return kiln_fill(g, KILN_F32, arranged.shape, kiln_load(&view, 0));
    int *param = &l->onnx->uses.items[l->first_use + operand].param;
    if (l->surveyed && *param < 0) {
        *param = add_param(l, operand, &view, measured);
    } else if (!param_holds(&l->model->params, *param, &view, measured)) {
        return kiln_graph_fail(g, KILN_UNSUPPORTED,
                               "a constant depends on the input's shape; load the model with the "
                               "size that it is to run at");
    }
    if (g->status) return KILN_NONE;
    const kiln_value value = kiln_graph_parameter(g, *param, view.shape);
    return kiln_shape_equal(&view.shape, &arranged.shape)
               ? value
               : kiln_copy(g, value, KILN_F32, arranged.shape);
}

kiln_value kiln_onnx_value(lowering *l, int operand)
{
    const tensor x = kiln_onnx_operand(l, operand);
    return !x.type || x.value ? x.value : kiln_onnx_place(l, operand, kiln_onnx_view(&x));
}

kiln_value kiln_onnx_as_parameter(kiln_graph *g, kiln_value value)
{
    if (!value || kiln_info_of(g, value).wide) return value;
    return kiln_keep_wide(g, kiln_copy(g, value, KILN_F32, kiln_shape_of(g, value)));
}

bool kiln_onnx_is_number(const lowering *l, int operand, float *out)
{
    const tensor x = kiln_onnx_operand(l, operand);
    if (l->folding || !x.type || x.value || kiln_shape_count(&x.shape) != 1) return false;
    *out = (float)kiln_onnx_real(&x, 0);
    return true;
}

kiln_value kiln_onnx_reshape(kiln_graph *g, kiln_value x, kiln_shape shape)
{
    const kiln_shape old = kiln_shape_of(g, x);
    const kiln_node *source = kiln_producer(g, x);
    if (source && source->op == KILN_OP_RESHAPE && !kiln_shape_equal(&old, &shape))
        x = source->in[0];
    return kiln_reshape(g, x, shape);
}

tensor kiln_onnx_shaped(lowering *l, kiln_value value, kiln_shape shape)
{
    if (!kiln_onnx_require_shape(l, &shape)) return (tensor){};
    return (tensor){kiln_onnx_operand(l, 0).type, shape,
                    kiln_onnx_reshape(l->g, value, kiln_onnx_with_axis(shape))};
}

tensor kiln_onnx_result(lowering *l, kiln_value value)
{
    bool scalars = true;
    for (int i = 0; i < l->operands; i++)
        scalars &= !kiln_onnx_operand(l, i).shape.rank;
    return kiln_onnx_shaped(l, value, scalars ? (kiln_shape){} : kiln_shape_of(l->g, value));
}

void kiln_onnx_set_result(lowering *l, int number, tensor result)
{
    l->tensors[l->step->first_result + number] = result;
}

tensor kiln_onnx_new_constant(lowering *l, int type, kiln_shape shape, double **values)
{
    *values = nullptr;
    if (!kiln_onnx_require_shape(l, &shape) ||
        !kiln_onnx_spend(l, (double)kiln_shape_count(&shape)))
        return (tensor){};
    *values = kiln_arena_take(&l->arena, kiln_shape_count(&shape), sizeof **values);
    if (!*values) return (tensor){.value = no_memory(l)};
    return (tensor){type, shape, .data = *values, KILN_F64};
}

static bool rounds_to(int type, double *x)
{
    if (type == KILN_ONNX_TYPE(BOOL)) *x = *x != 0;
    if (kiln_onnx_can_run(type)) *x = (float)*x;
    if (kiln_onnx_is_real(type)) return true;
    *x = trunc(*x);
    if (type == KILN_ONNX_TYPE(UINT8)) return *x >= 0 && *x <= UINT8_MAX;
    return type == KILN_ONNX_TYPE(INT32) ? *x >= INT32_MIN && *x <= INT32_MAX : fabs(*x) <= 0x1p63;
}

void kiln_onnx_settle(lowering *l, const tensor *constant)
{
    double *values = (double *)constant->data;
    for (int64_t i = 0, count = kiln_shape_count(&constant->shape); i < count && !l->g->status; i++)
        if (!rounds_to(constant->type, &values[i]))
            kiln_graph_fail(l->g, KILN_UNSUPPORTED, "%g is outside the range of %s", values[i],
                            kiln_onnx_type_name(constant->type));
}

kiln_shape kiln_onnx_broadcast(lowering *l, kiln_shape a, kiln_shape b)
{
    kiln_shape shape = a.rank < b.rank ? b : a;
    const kiln_shape shorter = a.rank < b.rank ? a : b;
    for (int axis = 0; axis < shorter.rank; axis++) {
        int64_t *length = &shape.dims[shape.rank - shorter.rank + axis];
        if (*length == 1) *length = shorter.dims[axis];
        kiln_require(l->g, shorter.dims[axis] == 1 || shorter.dims[axis] == *length,
                     "shapes %s and %s do not match", kiln_shape_print(&a).text,
                     kiln_shape_print(&b).text);
    }
    return kiln_onnx_require_shape(l, &shape) ? shape : (kiln_shape){};
}
