#include "formats/darknet/layer.h"

#include <stdlib.h>

void kiln_layer_describe(const kiln_layer *layer, const char *format, ...)
{
    if (!layer->surveyed) return;
    kiln_layer_info *info = &layer->surveyed->layers[layer->number];
    size_t used = strlen(info->details);
    if (used && used + 2 < sizeof info->details) info->details[used++] = ' ';
    va_list args;
    va_start(args, format);
    kiln_vformat(info->details + used, sizeof info->details - used, format, args);
    va_end(args);
}

void kiln_layer_rescale(kiln_layer *layer, double y, double x)
{
    layer->scales[layer->number].of[0] *= y;
    layer->scales[layer->number].of[1] *= x;
}

int kiln_layer_sources(kiln_layer *layer, const char *key, int *out, int capacity)
{
    kiln_key_require(layer->keys, key);
    const int count =
        kiln_key_ints(layer->keys, key, out, capacity, -KILN_MAX_LAYERS, KILN_MAX_LAYERS);
    for (int i = 0; i < count; i++) {
        const int source = out[i] < 0 ? layer->number + out[i] : out[i];
        if (source < 0 || source >= layer->number) {
            kiln_key_fail(layer->keys, key, KILN_BAD_FILE,
                          "%s: %d is not an earlier layer; this is layer %d, counting from 0", key,
                          out[i], layer->number);
            return 0;
        }
        out[i] = source;
    }
    return count;
}

static int add_param(kiln_layer *layer, kiln_param *param, kiln_block block)
{
    static const kiln_param_role roles[] = {
        [KILN_BLOCK_FILTERS] = KILN_PARAM_WEIGHT,    [KILN_BLOCK_BLEND] = KILN_PARAM_WEIGHT,
        [KILN_BLOCK_BIAS] = KILN_PARAM_OFFSET,       [KILN_BLOCK_GAMMA] = KILN_PARAM_OFFSET,
        [KILN_BLOCK_MEAN] = KILN_PARAM_STATISTIC,    [KILN_BLOCK_VARIANCE] = KILN_PARAM_STATISTIC,
        [KILN_BLOCK_CONSTANT] = KILN_PARAM_CONSTANT,
    };
    kiln_model *model = layer->surveyed;
    kiln_darknet *darknet = model->description;
    double count = 1; /* a double, as the product of a cfg's numbers can overflow */
    for (int axis = 0; axis < param->shape.rank; axis++)
        count *= (double)param->shape.dims[axis];
    if ((double)model->params.floats + count > KILN_MAX_PARAMETERS) {
        kiln_key_fail(layer->keys, nullptr, KILN_UNSUPPORTED,
                      "%.0f more parameters take the model past Kiln's limit of %d", count,
                      KILN_MAX_PARAMETERS);
        return -1;
    }
    param->role = roles[block.kind];
    const int index =
        KILN_PUSH(darknet->blocks, block) ? kiln_params_add(&model->params, param) : -1;
    if (index < 0) kiln_key_fail(layer->keys, nullptr, KILN_NO_MEMORY, "out of host memory");
    if (block.kind != KILN_BLOCK_CONSTANT)
        model->layers[layer->number].parameters += (uint64_t)count;
    return index;
}

static int find_param(kiln_layer *layer, const kiln_param *wanted)
{
    const kiln_darknet *darknet = layer->model->description;
    const int *range = &darknet->first_param[wanted->layer];
    for (int i = range[0]; i < range[1]; i++) {
        const kiln_param *param = &layer->model->params.list.items[i];
        if (strcmp(param->name, wanted->name) != 0) continue;
        if (kiln_shape_equal(&param->shape, &wanted->shape)) return i;
        kiln_key_fail(layer->keys, nullptr, layer->surveyed ? KILN_BAD_FILE : KILN_INVALID,
                      "needs %s of shape %s, but they are %s%s", param->name,
                      kiln_shape_print(&wanted->shape).text, kiln_shape_print(&param->shape).text,
                      layer->surveyed ? "" : ": this layer fixes the size of the network's input");
        return -1;
    }
    kiln_key_fail(layer->keys, "share_index", KILN_BAD_FILE, "there is no %s to share",
                  wanted->name);
    return -1;
}

int kiln_layer_param(kiln_layer *layer, const char *name, kiln_shape shape, kiln_block block)
{
    if (kiln_layer_failed(layer)) return -1;
    const int owner = block.kind == KILN_BLOCK_CONSTANT ? layer->number : layer->owner;
    kiln_param param = {.shape = shape, .layer = owner, .rate = 1};
    kiln_format(param.name, sizeof param.name, "%d.%s", owner, name);
    return layer->surveyed && owner == layer->number ? add_param(layer, &param, block)
                                                     : find_param(layer, &param);
}

kiln_value kiln_layer_value(const kiln_layer *layer, int param)
{
    if (param < 0) return KILN_NONE;
    return kiln_graph_parameter(layer->g, param, layer->model->params.list.items[param].shape);
}

kiln_value kiln_layer_constant(kiln_layer *layer, const char *name, kiln_shape shape,
                               const float *pattern, int length)
{
    const int param = kiln_layer_param(layer, name, shape, (kiln_block){KILN_BLOCK_CONSTANT});
    if (param >= 0 && layer->surveyed) {
        kiln_darknet *darknet = layer->surveyed->description;
        kiln_block *block = &darknet->blocks.items[param];
        block->pattern = malloc(length * sizeof *pattern);
        if (!block->pattern) return kiln_graph_fail(layer->g, KILN_NO_MEMORY, "out of host memory");
        memcpy(block->pattern, pattern, length * sizeof *pattern);
        block->pattern_length = length;
    }
    return kiln_layer_value(layer, param);
}
