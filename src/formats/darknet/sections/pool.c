/* [maxpool], [local_avgpool] and [avgpool]. */
#include "formats/darknet/sections.h"

/* `padding` is the total over both sides, and its odd cell goes after the map. */
static kiln_window read_window(kiln_layer *layer, const kiln_stride *stride)
{
    const int size = kiln_key_int(layer->keys, "size", stride->both, 1, KILN_MAX_WINDOW);
    const int padding = kiln_key_int(layer->keys, "padding", size - 1, 0, 2 * (size - 1));
    kiln_window window = kiln_square_window(size, 1, padding / 2);
    for (int axis = 0; axis < 2; axis++) {
        window.stride[axis] = stride->window[axis];
        window.pad_after[axis] = padding - padding / 2;
    }
    return window;
}

static kiln_value pool(kiln_layer *layer, kiln_reduction kind)
{
    const kiln_stride stride = kiln_read_stride(layer);
    const kiln_window window = read_window(layer, &stride);
    kiln_describe_window(layer, window.size[0], &stride);
    return kiln_layer_antialias(layer, &stride, kiln_pool(layer->g, kind, layer->x, window));
}

/* Output channel c is the largest of the channels c, c + outputs, and so on. */
static kiln_value pool_over_channels(kiln_layer *layer, int outputs)
{
    kiln_keys_without_effect(layer->keys,
                             KILN_WORDS("size", "stride", "stride_x", "stride_y", "padding"));
    kiln_keys_unsupported(layer->keys, KILN_WORDS("antialiasing"));
    if (layer->channels % outputs)
        return kiln_layer_fail(layer, "out_channels",
                               "out_channels=%d must divide the %lld input channels", outputs,
                               (long long)layer->channels);
    kiln_layer_describe(layer, "over channels");
    kiln_graph *g = layer->g;
    const int64_t n = layer->batch, h = layer->height, w = layer->width;
    const kiln_value runs =
        kiln_reshape(g, layer->x, KILN_SHAPE(n, layer->channels / outputs, outputs, h, w));
    return kiln_reshape(g, kiln_reduce(g, KILN_MAXIMUM, runs, 1u << 1),
                        KILN_SHAPE(n, outputs, h, w));
}

kiln_value kiln_lower_maxpool(kiln_layer *layer)
{
    kiln_keys_unsupported(layer->keys, KILN_WORDS("maxpool_zero_nonmax"));
    const int outputs = kiln_key_int(layer->keys, "out_channels", 1, 1, KILN_MAX_CHANNELS);
    return kiln_key_flag(layer->keys, "maxpool_depth", false) ? pool_over_channels(layer, outputs)
                                                              : pool(layer, KILN_MAXIMUM);
}

kiln_value kiln_lower_local_avgpool(kiln_layer *layer)
{
    /* Darknet ignores the key in this section. */
    kiln_keys_unsupported(layer->keys, KILN_WORDS("antialiasing"));
    return pool(layer, KILN_MEAN);
}

kiln_value kiln_lower_avgpool(kiln_layer *layer)
{
    return kiln_reduce(layer->g, KILN_MEAN, layer->x, 1u << 2 | 1u << 3);
}
