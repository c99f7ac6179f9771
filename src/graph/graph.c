#include "graph/definition.h"

#include "base/text.h"

#include <stdlib.h>

static kiln_value no_memory(kiln_graph *g)
{
    return kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
}

void kiln_graph_init(kiln_graph *g)
{
    *g = (kiln_graph){.layer = -1};
    if (!KILN_PUSH(g->values, (kiln_value_info){.origin = KILN_INPUT, .index = -1})) no_memory(g);
}

void kiln_graph_release(kiln_graph *g)
{
    free(g->values.items);
    free(g->nodes.items);
    free(g->inputs.items);
    free(g->outputs.items);
    *g = (kiln_graph){};
}

#define CLONE(list)                                                                                \
    for (size_t i = 0; i < from->list.count; i++)                                                  \
        if (!KILN_PUSH(to->list, from->list.items[i])) no_memory(to);

void kiln_graph_clone(const kiln_graph *from, kiln_graph *to)
{
    *to = (kiln_graph){.layer = from->layer,
                       .parameter_dtype = from->parameter_dtype,
                       .status = from->status,
                       .error = from->error};
    CLONE(values)
    CLONE(nodes)
    CLONE(inputs)
    CLONE(outputs)
}

kiln_status kiln_graph_check(const kiln_graph *g, kiln_error *err)
{
    return g->status ? kiln_fail(err, g->status, "%s", g->error.message) : KILN_OK;
}

kiln_value kiln_graph_fail(kiln_graph *g, kiln_status status, const char *format, ...)
{
    if (g->status) return KILN_NONE;
    g->status = status;
    va_list args;
    va_start(args, format);
    kiln_vformat(g->error.message, sizeof g->error.message, format, args);
    va_end(args);
    return KILN_NONE;
}

static kiln_value add_value(kiln_graph *g, kiln_value_info info)
{
    double count = 1;
    for (int axis = 0; axis < info.shape.rank; axis++) {
        count *= (double)info.shape.dims[axis];
        kiln_require(g, info.shape.dims[axis] > 0, "a tensor of %s has no elements",
                     kiln_shape_print(&info.shape).text);
    }
    /* Bytes are only ever reached through 64-bit offsets. */
    if (count > (double)KILN_MAX_ELEMENTS && !(info.dtype == KILN_U8 && info.shape.rank == 1))
        kiln_graph_fail(g, KILN_UNSUPPORTED, "a tensor of %s is past the limit of %lld elements",
                        kiln_shape_print(&info.shape).text, (long long)KILN_MAX_ELEMENTS);
    if (g->status) return KILN_NONE;
    return KILN_PUSH(g->values, info) ? (kiln_value)g->values.count - 1 : no_memory(g);
}

kiln_value kiln_graph_input(kiln_graph *g, kiln_dtype dtype, kiln_shape shape)
{
    const kiln_value value =
        add_value(g, (kiln_value_info){dtype, shape, KILN_INPUT, (int)g->inputs.count});
    return !value || KILN_PUSH(g->inputs, value) ? value : no_memory(g);
}

kiln_value kiln_graph_parameter(kiln_graph *g, int index, kiln_shape shape)
{
    for (size_t v = 0; v < g->values.count; v++)
        if (g->values.items[v].origin == KILN_PARAMETER && g->values.items[v].index == index)
            return (kiln_value)v;
    return add_value(
        g, (kiln_value_info){g->parameter_dtype, shape, KILN_PARAMETER, index, .wide = true});
}

int kiln_graph_output(kiln_graph *g, kiln_value value)
{
    if (kiln_require(g, value, "an output is missing") && !KILN_PUSH(g->outputs, value))
        no_memory(g);
    return (int)g->outputs.count - 1;
}

kiln_value_info kiln_info_of(const kiln_graph *g, kiln_value value)
{
    return value ? g->values.items[value] : (kiln_value_info){.origin = KILN_INPUT, .index = -1};
}

kiln_shape kiln_shape_of(const kiln_graph *g, kiln_value value)
{
    return kiln_info_of(g, value).shape;
}

int64_t kiln_dim(const kiln_graph *g, kiln_value value, int axis)
{
    return kiln_shape_of(g, value).dims[axis];
}

kiln_node *kiln_producer(const kiln_graph *g, kiln_value value)
{
    const kiln_value_info info = kiln_info_of(g, value);
    return info.origin == KILN_COMPUTED && info.index >= 0 ? &g->nodes.items[info.index] : nullptr;
}

kiln_value kiln_keep_wide(kiln_graph *g, kiln_value value)
{
    if (value) g->values.items[value].wide = true;
    return value;
}

kiln_value kiln_keep_precise(kiln_graph *g, kiln_value value)
{
    if (value) g->values.items[value].precise = true;
    return value;
}

static kiln_view view_of(const kiln_graph *g, kiln_value value)
{
    const kiln_value_info info = kiln_info_of(g, value);
    return kiln_view_native(nullptr, info.dtype, &info.shape, 0);
}

kiln_call kiln_graph_call(const kiln_graph *g, const kiln_node *node)
{
    kiln_call call = {node->op, node->attr};
    for (int i = 0; i < KILN_MAX_INPUTS; i++)
        call.in[i] = view_of(g, node->in[i]);
    for (int i = 0; i < KILN_MAX_OUTPUTS; i++)
        call.out[i] = view_of(g, node->out[i]);
    const kiln_op *op = kiln_op_of(node->op);
    call.items = op->items ? op->items(&call) : kiln_count(&call.out[0]);
    return call;
}

kiln_value kiln_graph_add(kiln_graph *g, kiln_node *node)
{
    const kiln_op *op = kiln_op_of(node->op);
    memset(node->out, 0, sizeof node->out);
    for (int i = 0; i < op->required; i++)
        kiln_require(g, node->in[i], "%s lacks operand %d", kiln_op_name(node->op), i);
    if (g->status) return KILN_NONE;

    kiln_call call = {node->op, node->attr};
    bool all_wide = true;
    for (int i = 0; i < KILN_MAX_INPUTS; i++) {
        call.in[i] = view_of(g, node->in[i]);
        all_wide &= !node->in[i] || kiln_info_of(g, node->in[i]).wide;
    }
    call.out[0] = call.in[0];
    if (op->shape) op->shape(g, &call);

    for (int i = 0; i < KILN_MAX_OUTPUTS && !g->status; i++)
        if (kiln_present(&call.out[i]))
            node->out[i] = add_value(g, (kiln_value_info){call.out[i].dtype, call.out[i].shape,
                                                          KILN_COMPUTED, (int)g->nodes.count,
                                                          all_wide || op->wide_results >> i & 1});
    node->layer = g->layer;
    if (!g->status && !KILN_PUSH(g->nodes, *node)) no_memory(g);
    if (g->status) memset(node->out, 0, sizeof node->out);
    return node->out[0];
}
