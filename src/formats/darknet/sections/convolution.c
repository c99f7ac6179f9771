/* [convolutional], [connected] and [batchnorm]. */
#include "formats/darknet/sections.h"

static const float norm_epsilon = 1e-5f;

typedef struct norm_params {
    int gamma, mean, variance;
} norm_params;

static int vector_param(kiln_layer *layer, const char *name, int64_t length, kiln_block_kind kind)
{
    return kiln_layer_param(layer, name, KILN_SHAPE(length), (kiln_block){kind});
}

/* Darknet keeps beta where a layer without batch norm has its bias. */
static int offset_param(kiln_layer *layer, int64_t channels, bool normalised)
{
    return vector_param(layer, normalised ? "beta" : "bias", channels, KILN_BLOCK_BIAS);
}

static norm_params norm_params_of(kiln_layer *layer, int64_t channels)
{
    norm_params params;
    params.gamma = vector_param(layer, "gamma", channels, KILN_BLOCK_GAMMA);
    params.mean = vector_param(layer, "mean", channels, KILN_BLOCK_MEAN);
    params.variance = vector_param(layer, "variance", channels, KILN_BLOCK_VARIANCE);
    return params;
}

/* A statistic can follow only one value, so layers that share it leave that to its owner. */
static void track(kiln_layer *layer, int param, kiln_value value)
{
    if (layer->owner != layer->number) return;
    if (!KILN_PUSH(layer->built->tracked, (kiln_tracked){param, value}))
        kiln_graph_fail(layer->g, KILN_NO_MEMORY, "out of host memory");
}

static kiln_value normalise(kiln_layer *layer, kiln_value x, int beta, norm_params params)
{
    kiln_graph *g = layer->g;
    kiln_moments moments;
    if (layer->request->controls) {
        moments = kiln_moments_of(g, x);
        track(layer, params.mean, moments.mean);
        track(layer, params.variance, moments.variance);
    } else {
        moments.mean = kiln_layer_value(layer, params.mean);
        moments.variance = kiln_layer_value(layer, params.variance);
    }
    const kiln_value gamma = kiln_layer_value(layer, params.gamma);
    return kiln_batch_norm(g, x, gamma, kiln_layer_value(layer, beta), moments, norm_epsilon);
}

/* `norm` is NULL for a plain bias. */
static kiln_value convolve(kiln_layer *layer, int filters, int offset, const norm_params *norm,
                           kiln_window window, int groups)
{
    if (kiln_layer_failed(layer)) return KILN_NONE;
    const kiln_value bias = norm ? KILN_NONE : kiln_layer_value(layer, offset);
    const kiln_value y =
        kiln_conv(layer->g, layer->x, kiln_layer_value(layer, filters), bias, window, groups);
    if (!norm) return y;
    kiln_layer_describe(layer, "bn");
    return normalise(layer, y, offset, *norm);
}

/* Darknet's output size ignores the dilation, and its first tap lies `padding` taps before the
 * map. The padding after the map is whatever makes both true. */
static kiln_window read_window(kiln_layer *layer, const kiln_stride *stride)
{
    kiln_keys *keys = layer->keys;
    const int size = kiln_key_int(keys, "size", 1, 1, KILN_MAX_WINDOW);
    int dilation = kiln_key_int(keys, "dilation", 1, 1, KILN_MAX_WINDOW);
    int padding = kiln_key_int(keys, "padding", 0, 0, KILN_MAX_WINDOW);
    if (kiln_key_flag(keys, "pad", false)) padding = size / 2;
    if (size == 1) dilation = 1;
    const int before = padding * dilation;
    const int after = 2 * padding + (size - 1) * (dilation - 1) - before;
    if (after < 0)
        kiln_key_fail(keys, "padding", KILN_UNSUPPORTED,
                      "Kiln does not support padding=%d with size=%d and dilation=%d", padding,
                      size, dilation);
    return (kiln_window){{size, size},
                         {stride->window[0], stride->window[1]},
                         {dilation, dilation},
                         {before, before},
                         {after, after}};
}

kiln_value kiln_lower_convolutional(kiln_layer *layer)
{
    kiln_keys *keys = layer->keys;
    kiln_keys_unsupported(keys, KILN_WORDS("xnor", "binary", "bin_output", "coordconv"));
    kiln_keys_against_training(keys, KILN_WORDS("cbn", "assisted_excitation", "grad_centr", "sway",
                                                "rotate", "stretch", "stretch_sway", "reverse"));
    kiln_keys_without_effect(keys, KILN_WORDS("angle", "stream", "wait_stream"));
    const int outputs = kiln_key_int(keys, "filters", 1, 1, KILN_MAX_CHANNELS);
    const int groups = kiln_key_int(keys, "groups", 1, 1, KILN_MAX_CHANNELS);
    const kiln_stride stride = kiln_read_stride(layer);
    const kiln_window window = read_window(layer, &stride);
    const bool normalised =
        kiln_key_flag(keys, "batch_normalize", false) || kiln_key_flag(keys, "cbn", false);
    const kiln_block block = {KILN_BLOCK_FILTERS, kiln_key_flag(keys, "flipped", false)
                                                      ? KILN_OUTPUTS_LAST
                                                      : KILN_OUTPUTS_FIRST};
    const kiln_named_activation *activation = kiln_read_activation(layer, "logistic");
    if (kiln_key_present(keys, "share_index"))
        kiln_layer_sources(layer, "share_index", &layer->owner, 1);
    if (layer->channels % groups || outputs % groups)
        return kiln_layer_fail(layer, "groups",
                               "groups=%d must divide both the %lld input channels and filters=%d",
                               groups, (long long)layer->channels, outputs);

    const int size = window.size[0];
    kiln_layer_describe(layer, "%d", outputs);
    kiln_describe_window(layer, size, &stride);
    if (groups > 1) kiln_layer_describe(layer, "groups %d", groups);
    if (window.dilation[0] > 1) kiln_layer_describe(layer, "dilation %d", window.dilation[0]);
    if (layer->owner != layer->number) kiln_layer_describe(layer, "shares %d", layer->owner);

    const int offset = offset_param(layer, outputs, normalised);
    const norm_params norm = normalised ? norm_params_of(layer, outputs) : (norm_params){};
    const int filters = kiln_layer_param(
        layer, "filters", KILN_SHAPE(outputs, layer->channels / groups, size, size), block);
    const kiln_value y =
        convolve(layer, filters, offset, normalised ? &norm : nullptr, window, groups);
    return kiln_layer_antialias(layer, &stride, kiln_layer_activate(layer, activation, y));
}

/* A convolution whose window is the whole map: weights over the flattened CHW input are filters. */
kiln_value kiln_lower_connected(kiln_layer *layer)
{
    const int outputs = kiln_key_int(layer->keys, "output", 1, 1, KILN_MAX_CHANNELS);
    const bool normalised = kiln_key_flag(layer->keys, "batch_normalize", false);
    const kiln_named_activation *activation = kiln_read_activation(layer, "logistic");
    kiln_layer_describe(layer, "%d", outputs);
    if (layer->surveyed && layer->height * layer->width > 1)
        ((kiln_darknet *)layer->surveyed->description)->fixed_size = true;

    const int offset = offset_param(layer, outputs, normalised);
    const int filters = kiln_layer_param(
        layer, "filters", KILN_SHAPE(outputs, layer->channels, layer->height, layer->width),
        (kiln_block){KILN_BLOCK_FILTERS, KILN_OUTPUTS_LAST_IF_OLD});
    const norm_params norm = normalised ? norm_params_of(layer, outputs) : (norm_params){};
    const kiln_window window = {{(int)layer->height, (int)layer->width}, {1, 1}, {1, 1}};
    const kiln_value y = convolve(layer, filters, offset, normalised ? &norm : nullptr, window, 1);
    return kiln_layer_activate(layer, activation, y);
}

kiln_value kiln_lower_batchnorm(kiln_layer *layer)
{
    const int beta = offset_param(layer, layer->channels, true);
    return normalise(layer, layer->x, beta, norm_params_of(layer, layer->channels));
}
