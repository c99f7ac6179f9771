/* The keys that convolutions and pools share. */
#include "formats/darknet/sections.h"

kiln_stride kiln_read_stride(kiln_layer *layer)
{
    kiln_stride stride = {.both = kiln_key_int(layer->keys, "stride", 1, 1, KILN_MAX_WINDOW),
                          .antialiasing = kiln_key_int(layer->keys, "antialiasing", 0, 0, 2)};
    const int y = kiln_key_int(layer->keys, "stride_y", stride.both, 1, KILN_MAX_WINDOW);
    const int x = kiln_key_int(layer->keys, "stride_x", stride.both, 1, KILN_MAX_WINDOW);
    for (int axis = 0; axis < 2; axis++) {
        stride.total[axis] = axis ? x : y;
        stride.window[axis] = stride.antialiasing ? 1 : stride.total[axis];
    }
    kiln_layer_rescale(layer, y, x);
    return stride;
}

kiln_value kiln_layer_antialias(kiln_layer *layer, const kiln_stride *stride, kiln_value x)
{
    static const float binomial[] = {0.0625f, 0.125f,  0.0625f, 0.125f, 0.25f,
                                     0.125f,  0.0625f, 0.125f,  0.0625f};
    static const float mean[] = {0.25f, 0.25f, 0.25f, 0.25f};
    if (!stride->antialiasing || kiln_layer_failed(layer)) return x;
    kiln_layer_describe(layer, "antialiased");
    const int size = stride->antialiasing == 1 ? 3 : 2;
    const int64_t channels = kiln_dim(layer->g, x, 1);
    const kiln_value blur = kiln_layer_constant(layer, "blur", KILN_SHAPE(channels, 1, size, size),
                                                size == 3 ? binomial : mean, size * size);
    kiln_window window = kiln_square_window(size, 1, size == 3);
    memcpy(window.stride, stride->total, sizeof window.stride);
    return kiln_conv(layer->g, x, blur, KILN_NONE, window, (int)channels);
}

void kiln_describe_window(const kiln_layer *layer, int size, const kiln_stride *stride)
{
    if (stride->total[0] == stride->total[1])
        kiln_layer_describe(layer, "%dx%d/%d", size, size, stride->total[0]);
    else
        kiln_layer_describe(layer, "%dx%d/%dx%d", size, size, stride->total[1], stride->total[0]);
}
