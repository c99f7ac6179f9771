#include "graph/definition.h"

#include "graph/references.h"

#define ENTRY(ID, name) {&kiln_op_##name, #name},
static const struct {
    const kiln_op *op;
    const char *name;
} ops[] = {KILN_OPS(ENTRY)};

const kiln_op *kiln_op_of(kiln_op_id id)
{
    return ops[id].op;
}

const char *kiln_op_name(kiln_op_id id)
{
    return ops[id].name;
}

#define LOOP(ID, name)                                                                             \
    static void loop_##name(const kiln_call *call, int64_t first, int64_t end)                     \
    {                                                                                              \
        for (int64_t item = first; item < end; item++)                                             \
            kiln_reference_##name(call, item);                                                     \
    }
KILN_OPS(LOOP)

void kiln_reference(const kiln_call *call, int64_t first, int64_t end)
{
#define LOOP_NAME(ID, name) loop_##name,
    static void (*const loops[])(const kiln_call *, int64_t, int64_t) = {KILN_OPS(LOOP_NAME)};
    loops[call->op](call, first, end);
}

bool kiln_require_map(kiln_graph *g, const kiln_view *x)
{
    return kiln_require(g, x->shape.rank == 4, "expected an NCHW map, not %s", KILN_SHAPE_TEXT(*x));
}

bool kiln_require_vector(kiln_graph *g, const kiln_view *vector, int64_t channels)
{
    return kiln_require(
        g, !kiln_present(vector) || (vector->shape.rank == 1 && vector->shape.dims[0] == channels),
        "expected a value for each of %lld channels, not %s", (long long)channels,
        KILN_SHAPE_TEXT(*vector));
}

bool kiln_require_like(kiln_graph *g, const kiln_view *optional, const kiln_view *model)
{
    return kiln_require(
        g, !kiln_present(optional) || kiln_shape_equal(&optional->shape, &model->shape),
        "shapes %s and %s differ", KILN_SHAPE_TEXT(*optional), KILN_SHAPE_TEXT(*model));
}

bool kiln_require_axis(kiln_graph *g, const kiln_view *x, int axis)
{
    return kiln_require(g, axis >= 0 && axis < x->shape.rank, "%s has no axis %d",
                        KILN_SHAPE_TEXT(*x), axis);
}

bool kiln_broadcast_axes(kiln_graph *g, kiln_call *call, int axes)
{
    const kiln_shape *a = &call->in[0].shape, *b = &call->in[1].shape;
    bool fit = a->rank == b->rank;
    for (int i = 0; fit && i < axes; i++) {
        fit = a->dims[i] == b->dims[i] || a->dims[i] == 1 || b->dims[i] == 1;
        call->out[0].shape.dims[i] = KILN_MAX(a->dims[i], b->dims[i]);
    }
    return kiln_require(g, fit, "shapes %s and %s do not match", KILN_SHAPE_TEXT(call->in[0]),
                        KILN_SHAPE_TEXT(call->in[1]));
}

bool kiln_require_broadcast(kiln_graph *g, const kiln_view *optional, const kiln_view *to)
{
    const kiln_shape *from = &optional->shape;
    bool fits = !from->rank || from->rank == to->shape.rank;
    for (int axis = 0; fits && axis < from->rank; axis++)
        fits = from->dims[axis] == 1 || from->dims[axis] == to->shape.dims[axis];
    return kiln_require(g, fits, "%s does not broadcast to %s", KILN_SHAPE_TEXT(*optional),
                        KILN_SHAPE_TEXT(*to));
}

kiln_value kiln_add_pair(kiln_graph *g, kiln_node node)
{
    node.in[0] = kiln_with_rank(g, node.in[0], kiln_shape_of(g, node.in[1]).rank);
    node.in[1] = kiln_with_rank(g, node.in[1], kiln_shape_of(g, node.in[0]).rank);
    return kiln_graph_add(g, &node);
}

kiln_window kiln_square_window(int size, int stride, int pad)
{
    return (kiln_window){{size, size}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
}

bool kiln_slide_window(kiln_graph *g, const kiln_window *w, const kiln_shape *x, kiln_shape *y)
{
    for (int i = 0; i < 2; i++) {
        if (!kiln_require(g, w->size[i] > 0 && w->stride[i] > 0 && w->dilation[i] > 0,
                          "a window's size, stride and dilation must be positive"))
            return false;
        const int64_t reach = (int64_t)(w->size[i] - 1) * w->dilation[i] + 1;
        const int64_t padded = x->dims[2 + i] + w->pad_before[i] + w->pad_after[i];
        if (!kiln_require(g, padded >= reach, "a %dx%d window does not fit a %lldx%lld map",
                          w->size[1], w->size[0], (long long)x->dims[3], (long long)x->dims[2]))
            return false;
        y->dims[2 + i] = (padded - reach) / w->stride[i] + 1;
    }
    return true;
}
