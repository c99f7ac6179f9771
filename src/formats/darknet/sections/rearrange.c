/* The sections that only move elements: [upsample], [reorg], [reorg3d], [crop] and [empty]. */
#include "formats/darknet/sections.h"

#include <float.h>

kiln_value kiln_lower_upsample(kiln_layer *layer)
{
    const int stride = kiln_key_int(layer->keys, "stride", 2, -KILN_MAX_WINDOW, KILN_MAX_WINDOW);
    const float scale = (float)kiln_key_real(layer->keys, "scale", 1, -FLT_MAX, FLT_MAX);
    if (stride == 0) return kiln_layer_fail(layer, "stride", "stride must not be 0");
    kiln_graph *g = layer->g;
    if (stride > 0) {
        kiln_layer_describe(layer, "x%d", stride);
        kiln_layer_rescale(layer, 1.0 / stride, 1.0 / stride);
        return kiln_upsample(g, kiln_affine(g, layer->x, scale, 0), stride, stride);
    }
    /* A negative stride sums each block. */
    const int side = -stride;
    kiln_layer_describe(layer, "/%d", side);
    kiln_layer_rescale(layer, side, side);
    const kiln_value means = kiln_pool(g, KILN_MEAN, layer->x, kiln_square_window(side, side, 0));
    return kiln_affine(g, means, scale * (float)(side * side), 0);
}

/* YOLOv2's [reorg] differs from a true space-to-depth only in that it first takes its input's
 * elements for a map with fewer channels and longer sides. */
static kiln_value space_to_depth(kiln_layer *layer, bool as_in_yolov2)
{
    kiln_keys_unsupported(layer->keys, KILN_WORDS("reverse"));
    const int64_t s = kiln_key_int(layer->keys, "stride", 1, 1, KILN_MAX_WINDOW);
    const int64_t n = layer->batch, c = layer->channels, h = layer->height, w = layer->width;
    kiln_layer_describe(layer, "/%d", (int)s);
    kiln_layer_rescale(layer, (double)s, (double)s);
    if (h % s || w % s)
        return kiln_layer_fail(layer, "stride", "stride=%d must divide its input's size, %lldx%lld",
                               (int)s, (long long)w, (long long)h);
    if (as_in_yolov2 && c % (s * s))
        return kiln_layer_fail(layer, "stride",
                               "the square of stride=%d must divide the %lld input channels",
                               (int)s, (long long)c);
    kiln_graph *g = layer->g;
    const kiln_shape blocks = as_in_yolov2 ? KILN_SHAPE(n, c / (s * s), h, s, w, s)
                                           : KILN_SHAPE(n, c, h / s, s, w / s, s);
    const kiln_value moved =
        kiln_transpose(g, kiln_reshape(g, layer->x, blocks), (const int[]){0, 3, 5, 1, 2, 4});
    return kiln_reshape(g, moved, KILN_SHAPE(n, c * s * s, h / s, w / s));
}

kiln_value kiln_lower_reorg(kiln_layer *layer)
{
    return space_to_depth(layer, true);
}

kiln_value kiln_lower_reorg3d(kiln_layer *layer)
{
    return space_to_depth(layer, false);
}

/* In training the crop is at random. It stays at the centre, and the augmentation moves the image
 * under it instead, which costs nothing. */
static void read_random_crop(kiln_layer *layer, int width, int height, bool adjusts)
{
    kiln_keys *keys = layer->keys;
    const bool flip = kiln_key_flag(keys, "flip", false);
    kiln_crop_layer crop = {{(int)layer->width - width, (int)layer->height - height}};
    crop.angle = (float)kiln_key_real(keys, "angle", 0, 0, FLT_MAX);
    crop.saturation = (float)kiln_key_real(keys, "saturation", 1, 0, FLT_MAX);
    crop.exposure = (float)kiln_key_real(keys, "exposure", 1, 0, FLT_MAX);
    crop.shift = (float)kiln_key_real(keys, "shift", 0, 0, FLT_MAX) / (adjusts ? 2.f : 1.f);
    if (layer->number || layer->model->info.is_detector) {
        kiln_key_obstacle(keys, nullptr, "can be trained only as the first layer of a classifier");
    } else if (layer->surveyed) {
        layer->surveyed->recipe.augmentation.crop = crop;
        layer->surveyed->recipe.augmentation.flip |= flip;
    }
}

kiln_value kiln_lower_crop(kiln_layer *layer)
{
    kiln_keys *keys = layer->keys;
    const int height = kiln_key_int(keys, "crop_height", 1, 1, KILN_MAX_SIDE);
    const int width = kiln_key_int(keys, "crop_width", 1, 1, KILN_MAX_SIDE);
    const bool adjusts = !kiln_key_flag(keys, "noadjust", false);
    read_random_crop(layer, width, height, adjusts);
    if (height > layer->height || width > layer->width)
        return kiln_layer_fail(layer, nullptr, "cannot take %dx%d from an input of %lldx%lld",
                               width, height, (long long)layer->width, (long long)layer->height);
    kiln_layer_describe(layer, "%dx%d", width, height);
    kiln_graph *g = layer->g;
    const kiln_value rows = kiln_slice(g, layer->x, 2, (layer->height - height) / 2, height);
    const kiln_value centre = kiln_slice(g, rows, 3, (layer->width - width) / 2, width);
    return adjusts ? kiln_affine(g, centre, 2, -1) : centre;
}

kiln_value kiln_lower_empty(kiln_layer *layer)
{
    return layer->x;
}
