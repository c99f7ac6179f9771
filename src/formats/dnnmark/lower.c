/* Turns DNNMark's nine kinds of layer into ops. */
#include "formats/dnnmark/dnnmark.h"
#include "graph/definition.h"
#include "math/controls.h"

static kiln_value parameter(kiln_graph *g, kiln_params *params, kiln_param_role role,
                            kiln_shape shape)
{
    /* The graph refuses a shape that is too large to count. */
    const kiln_value value = kiln_graph_parameter(g, (int)params->list.count, shape);
    if (value && kiln_params_add(params, &(kiln_param){.shape = shape, role, g->layer}) < 0)
        return kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    return value;
}

static kiln_window window_of(const kiln_dnnmark_layer *layer)
{
    kiln_window window = {.dilation = {1, 1}};
    for (int i = 0; i < 2; i++) {
        window.size[i] = layer->kernel_size[i];
        window.stride[i] = layer->stride[i];
        window.pad_before[i] = window.pad_after[i] = layer->pad[i];
    }
    return window;
}

/* The filters are random, so flipping them for conv_mode=convolution would change nothing. */
static kiln_value convolve(kiln_graph *g, kiln_params *params, kiln_value x, int outputs,
                           kiln_window window)
{
    const kiln_shape shape = KILN_SHAPE(outputs, kiln_dim(g, x, 1), window.size[0], window.size[1]);
    return kiln_conv(g, x, parameter(g, params, KILN_PARAM_WEIGHT, shape), KILN_NONE, window, 1);
}

static kiln_value connect_fully(const kiln_dnnmark_layer *layer, kiln_graph *g, kiln_params *params,
                                kiln_value x)
{
    const kiln_window whole_map = {
        {(int)kiln_dim(g, x, 2), (int)kiln_dim(g, x, 3)}, {1, 1}, {1, 1}};
    return convolve(g, params, x, layer->num_output, whole_map);
}

/* DNNMark rounds the number of windows up, as Caffe does, which here is more padding after. */
static kiln_value pool(const kiln_dnnmark_layer *layer, kiln_graph *g, kiln_value x)
{
    kiln_window w = window_of(layer);
    for (int i = 0; i < 2; i++) {
        const int64_t side = kiln_dim(g, x, 2 + i), end = side + layer->pad[i];
        const int64_t travel = end + layer->pad[i] - w.size[i];
        if (travel <= -w.stride[i]) continue; /* no window at all, which the graph refuses */
        int64_t last = KILN_ROUND_UP(travel, w.stride[i]);
        if (layer->pad[0] && layer->pad[1] && last >= end) last -= w.stride[i];
        kiln_require(g, layer->pad[i] < w.size[i] && last < end,
                     "a window of this pool lies wholly outside its %s input",
                     kiln_shape_print(&g->values.items[x].shape).text);
        w.pad_after[i] = (int)KILN_MAX(last + w.size[i] - end, 0);
    }
    if (layer->mode == KILN_DNNMARK_MAX) return kiln_pool(g, KILN_MAXIMUM, x, w);
    const bool padded = w.pad_before[0] || w.pad_before[1] || w.pad_after[0] || w.pad_after[1];
    if (layer->mode == KILN_DNNMARK_MEAN_WITHOUT_PADDING || !padded)
        return kiln_pool(g, KILN_MEAN, x, w);
    return kiln_affine(g, kiln_pool(g, KILN_SUM, x, w), 1 / (float)(w.size[0] * w.size[1]), 0);
}

static kiln_value flatten(kiln_graph *g, kiln_value x)
{
    const kiln_shape shape = kiln_shape_of(g, x);
    return kiln_reshape(g, x,
                        KILN_SHAPE(shape.dims[0], kiln_shape_count(&shape) / shape.dims[0], 1, 1));
}

static kiln_value softmax(const kiln_dnnmark_layer *layer, kiln_graph *g, kiln_value x)
{
    const kiln_value runs = layer->mode == KILN_DNNMARK_OVER_INSTANCE ? flatten(g, x) : x;
    const kiln_value y = layer->softmax_algo == KILN_DNNMARK_LOG ? kiln_log_softmax(g, runs, 1)
                                                                 : kiln_softmax(g, runs, 1);
    return kiln_reshape(g, y, kiln_shape_of(g, x));
}

static kiln_value normalise(const kiln_dnnmark_layer *layer, kiln_graph *g, kiln_params *params,
                            kiln_value x)
{
    const kiln_value map = layer->mode == KILN_DNNMARK_PER_ACTIVATION ? flatten(g, x) : x;
    const kiln_shape channels = KILN_SHAPE(kiln_dim(g, map, 1));
    const kiln_value gamma = parameter(g, params, KILN_PARAM_OFFSET, channels);
    const kiln_value beta = parameter(g, params, KILN_PARAM_OFFSET, channels);
    const kiln_value y =
        kiln_batch_norm(g, map, gamma, beta, kiln_moments_of(g, map), (float)layer->epsilon);
    return kiln_reshape(g, y, kiln_shape_of(g, x));
}

kiln_value kiln_dnnmark_lower(const kiln_dnnmark_layer *layer, kiln_graph *g, kiln_params *params,
                              kiln_value x)
{
    static const kiln_activation activations[] = {
        [KILN_DNNMARK_RELU] = {KILN_LEAKY},
        [KILN_DNNMARK_SIGMOID] = {KILN_LOGISTIC},
        [KILN_DNNMARK_TANH] = {KILN_TANH},
        [KILN_DNNMARK_CLIPPED_RELU] = {KILN_CLIP}, /* DNNMark's ceiling is 0 */
    };
    if (g->status) return KILN_NONE;
    switch (layer->kind) {
    case KILN_DNNMARK_CONVOLUTION:
        return convolve(g, params, x, layer->num_output, window_of(layer));
    case KILN_DNNMARK_POOLING: return pool(layer, g, x);
    case KILN_DNNMARK_LRN:
        return kiln_lrn(g, x,
                        (kiln_lrn_attr){layer->local_size, layer->alpha, layer->beta, layer->k});
    case KILN_DNNMARK_ACTIVATION: return kiln_apply(g, x, activations[layer->mode]);
    case KILN_DNNMARK_FULLY_CONNECTED: return connect_fully(layer, g, params, x);
    case KILN_DNNMARK_SOFTMAX: return softmax(layer, g, x);
    case KILN_DNNMARK_BATCH_NORM: return normalise(layer, g, params, x);
    case KILN_DNNMARK_DROPOUT:
        return kiln_dropout(g, x, kiln_graph_input(g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls))),
                            (float)layer->dropout_probability,
                            (uint32_t)layer->random_seed + (uint32_t)g->layer);
    default: return kiln_copy(g, x, KILN_F32, kiln_shape_of(g, x));
    }
}
