/* Convolution, its transpose and the gradient of its filters. */
#include "graph/definition.h"

kiln_value kiln_conv(kiln_graph *g, kiln_value x, kiln_value filters, kiln_value bias,
                     kiln_window window, int groups)
{
    return kiln_graph_add(
        g, &(kiln_node){KILN_OP_CONV, {.conv = {window, groups}}, {x, filters, bias}});
}

kiln_value kiln_conv_transpose(kiln_graph *g, kiln_value x, kiln_value filters, kiln_value bias,
                               kiln_window window, int groups, const int *extra)
{
    kiln_node node = {KILN_OP_CONV_TRANSPOSE, {.conv = {window, groups}}, {x, filters, bias}};
    for (int i = 0; i < 2; i++) {
        const int64_t size = (kiln_dim(g, x, 2 + i) - 1) * window.stride[i] +
                             ((int64_t)window.size[i] - 1) * window.dilation[i] + 1 -
                             window.pad_before[i] - window.pad_after[i] + (extra ? extra[i] : 0);
        node.attr.conv.output_size[i] = (int)KILN_MIN(size, INT32_MAX);
    }
    return kiln_graph_add(g, &node);
}

static bool check_operands(kiln_graph *g, const kiln_call *call, bool transposed)
{
    const kiln_view *x = &call->in[KILN_CONV_X], *filters = &call->in[KILN_CONV_FILTERS];
    const kiln_conv_attr *attr = &call->attr.conv;
    const int64_t *f = filters->shape.dims;
    return kiln_require_map(g, x) && kiln_require_map(g, filters) &&
           kiln_require(g,
                        attr->groups > 0 && f[0] % attr->groups == 0 &&
                            x->shape.dims[1] == (transposed ? f[0] : f[1] * attr->groups) &&
                            f[2] == attr->window.size[0] && f[3] == attr->window.size[1],
                        "filters of %s in %d groups do not fit an input of %s",
                        KILN_SHAPE_TEXT(*filters), attr->groups, KILN_SHAPE_TEXT(*x));
}

static void check_epilogue(kiln_graph *g, const kiln_call *call)
{
    kiln_require_vector(g, &call->in[KILN_CONV_BIAS], call->out[0].shape.dims[1]);
    kiln_require_vector(g, &call->in[KILN_CONV_SCALE], call->out[0].shape.dims[1]);
    kiln_require_like(g, &call->in[KILN_CONV_RESIDUAL], &call->out[0]);
}

static void conv_shape(kiln_graph *g, kiln_call *call)
{
    if (!check_operands(g, call, false)) return;
    kiln_shape *y = &call->out[0].shape;
    y->dims[1] = call->in[KILN_CONV_FILTERS].shape.dims[0];
    if (kiln_slide_window(g, &call->attr.conv.window, &call->in[0].shape, y))
        check_epilogue(g, call);
}

static void transpose_shape(kiln_graph *g, kiln_call *call)
{
    if (!check_operands(g, call, true)) return;
    const kiln_conv_attr *attr = &call->attr.conv;
    kiln_shape *y = &call->out[0].shape;
    y->dims[1] = call->in[KILN_CONV_FILTERS].shape.dims[1] * attr->groups;
    y->dims[2] = attr->output_size[0];
    y->dims[3] = attr->output_size[1];
    kiln_view mirrored = call->in[0];
    if (kiln_slide_window(g, &attr->window, y, &mirrored.shape) &&
        kiln_require_like(g, &mirrored, &call->in[0]))
        check_epilogue(g, call);
}

static void filter_grad_shape(kiln_graph *, kiln_call *call)
{
    const kiln_conv_attr *attr = &call->attr.conv;
    if (call->out[0].dtype != KILN_F64) call->out[0].dtype = KILN_F32;
    call->out[0].shape =
        KILN_SHAPE(call->in[1].shape.dims[1], call->in[0].shape.dims[1] / attr->groups,
                   attr->window.size[0], attr->window.size[1]);
}

static int64_t conv_items(const kiln_call *call)
{
    return kiln_count(&call->out[0]) +
           (kiln_present(&call->out[1]) ? kiln_count(&call->out[1]) : 0);
}

/* Each of the two is the other's gradient. */
static void gradient(kiln_graph *g, kiln_backward *b)
{
    const kiln_value *in = b->node.in;
    const kiln_value x = in[KILN_CONV_X];
    kiln_conv_attr attr = b->node.attr.conv;
    const bool transposed = b->node.op == KILN_OP_CONV_TRANSPOSE;
    if (!kiln_require(g,
                      !in[KILN_CONV_SCALE] && !in[KILN_CONV_RESIDUAL] && !attr.activation.kind &&
                          !attr.after.kind,
                      "differentiate a graph before its convolutions are fused"))
        return;
    attr.output_size[0] = (int)kiln_dim(g, x, 2);
    attr.output_size[1] = (int)kiln_dim(g, x, 3);

    if (b->wanted[KILN_CONV_BIAS]) {
        const kiln_value sums = kiln_keep_wide(g, kiln_reduce(g, KILN_SUM, b->dy, 0xd));
        b->dx[KILN_CONV_BIAS] = kiln_reshape(g, sums, kiln_shape_of(g, in[KILN_CONV_BIAS]));
    }
    if (b->wanted[KILN_CONV_FILTERS])
        b->dx[KILN_CONV_FILTERS] =
            kiln_graph_add(g, &(kiln_node){KILN_OP_CONV_FILTER_GRAD,
                                           {.conv = attr},
                                           {transposed ? b->dy : x, transposed ? x : b->dy}});
    if (b->wanted[KILN_CONV_X])
        b->dx[KILN_CONV_X] =
            kiln_graph_add(g, &(kiln_node){transposed ? KILN_OP_CONV : KILN_OP_CONV_TRANSPOSE,
                                           {.conv = attr},
                                           {b->dy, in[KILN_CONV_FILTERS]}});
}

static double conv_flops(const kiln_call *call)
{
    return 2 * (double)kiln_pixels(&call->out[0]) * (double)kiln_count(&call->in[1]);
}

static double transpose_flops(const kiln_call *call)
{
    return 2 * (double)kiln_pixels(&call->in[0]) * (double)kiln_count(&call->in[1]);
}

static double filter_grad_flops(const kiln_call *call)
{
    return 2 * (double)kiln_pixels(&call->in[1]) * (double)kiln_count(&call->out[0]);
}

const kiln_op kiln_op_conv = {.required = 2,
                              .shape = conv_shape,
                              .items = conv_items,
                              .gradient = gradient,
                              .flops = conv_flops};
const kiln_op kiln_op_conv_transpose = {
    .required = 2, .shape = transpose_shape, .gradient = gradient, .flops = transpose_flops};
const kiln_op kiln_op_conv_filter_grad = {
    .required = 2, .wide_results = 1, .shape = filter_grad_shape, .flops = filter_grad_flops};
