/* The sections that take earlier layers: [route], [shortcut], [scale_channels] and [sam]. */
#include "formats/darknet/sections.h"

#include <float.h>

typedef struct source {
    int layer;
    kiln_value value;
    kiln_shape shape;
} source;

/* Returns how many there are, or 0 after a failure. */
static int read_sources(kiln_layer *layer, const char *key, source *out, int capacity)
{
    int numbers[KILN_MAX_SOURCES];
    const int count = kiln_layer_sources(layer, key, numbers, capacity);
    for (int i = 0; i < count; i++) {
        const kiln_value value = layer->built->layers[numbers[i]];
        out[i] = (source){numbers[i], value, kiln_shape_of(layer->g, value)};
        kiln_layer_describe(layer, "%d", numbers[i]);
        if (out[i].shape.rank != 4)
            kiln_key_fail(layer->keys, key, KILN_BAD_FILE, "cannot take layer %d, a [region]",
                          numbers[i]);
    }
    return kiln_layer_failed(layer) ? 0 : count;
}

static source previous_of(const kiln_layer *layer)
{
    return (source){layer->number - 1, layer->x, kiln_shape_of(layer->g, layer->x)};
}

static kiln_value misfit(kiln_layer *layer, const char *key, const source *a, const source *b,
                         const char *rule)
{
    const int64_t *p = a->shape.dims, *q = b->shape.dims;
    return kiln_layer_fail(layer, key,
                           "layer %d gives %lld channels of %lldx%lld and layer %d gives %lld of "
                           "%lldx%lld, but %s",
                           a->layer, (long long)p[1], (long long)p[3], (long long)p[2], b->layer,
                           (long long)q[1], (long long)q[3], (long long)q[2], rule);
}

kiln_value kiln_lower_route(kiln_layer *layer)
{
    kiln_keys_without_effect(layer->keys, KILN_WORDS("stream", "wait_stream"));
    const int groups = kiln_key_int(layer->keys, "groups", 1, 1, KILN_MAX_CHANNELS);
    const int group = kiln_key_int(layer->keys, "group_id", 0, 0, groups - 1);
    source sources[KILN_MAX_SOURCES];
    const int count = read_sources(layer, "layers", sources, KILN_MAX_SOURCES);
    if (!count) return KILN_NONE;
    if (groups > 1) kiln_layer_describe(layer, "part %d of %d", group + 1, groups);
    layer->scales[layer->number] = layer->scales[sources[0].layer];

    kiln_value parts[KILN_MAX_SOURCES];
    for (int i = 0; i < count; i++) {
        const int64_t *dims = sources[i].shape.dims, *first = sources[0].shape.dims;
        if (dims[2] != first[2] || dims[3] != first[3])
            return misfit(layer, "layers", &sources[0], &sources[i], "their sizes must agree");
        if (dims[1] % groups)
            return kiln_layer_fail(layer, "groups",
                                   "groups=%d must divide the %lld channels of layer %d", groups,
                                   (long long)dims[1], sources[i].layer);
        const int64_t length = dims[1] / groups;
        parts[i] = kiln_slice(layer->g, sources[i].value, 1, group * length, length);
    }
    return kiln_concat(layer->g, parts, count, 1);
}

/* Gives a shortcut's source the previous layer's shape: a larger map is sampled, a smaller one is
 * spread out with zeros between, and channels are cut or filled up with zeros. */
static kiln_value conform(kiln_layer *layer, const source *from)
{
    const source previous = previous_of(layer);
    kiln_value x = from->value;
    for (int axis = 1; axis < 4; axis++) {
        const int64_t has = from->shape.dims[axis], wants = previous.shape.dims[axis];
        if (has == wants) continue;
        const int64_t large = KILN_MAX(has, wants), small = KILN_MIN(has, wants);
        const int64_t step = axis == 1 ? 1 : (large + small / 2) / small;
        if (axis > 1 && small != large / step && small != KILN_CEIL_DIV(large, step))
            return misfit(layer, "from", &previous, from,
                          "one size must be a multiple of the other");
        const kiln_slice_attr slice = {axis, 0, step, wants};
        x = has > wants ? kiln_slice_every(layer->g, x, slice) : kiln_spread(layer->g, x, slice);
    }
    return x;
}

typedef enum blend_kind { UNWEIGHTED, PER_INPUT, PER_CHANNEL } blend_kind;
typedef enum blend_norm { AS_STORED, BY_RELU, BY_SOFTMAX } blend_norm;

typedef struct named_choice {
    const char *name;
    int choice;
} named_choice;

/* A row of weights for each input, or KILN_NONE. Reads its keys even if `inputs` is wrong. */
static kiln_value blend_weights(kiln_layer *layer, int inputs)
{
    static const named_choice kinds[] = {{"none", UNWEIGHTED},
                                         {"per_feature", PER_INPUT},
                                         {"per_layer", PER_INPUT},
                                         {"per_channel", PER_CHANNEL}};
    static const named_choice norms[] = {
        {"none", AS_STORED}, {"relu", BY_RELU}, {"avg_relu", BY_RELU}, {"softmax", BY_SOFTMAX}};
    kiln_keys *keys = layer->keys;
    const blend_kind kind =
        kinds[kiln_key_word(keys, "weights_type", KILN_WORDS_OF(kinds), "none")].choice;
    const blend_norm norm =
        norms[kiln_key_word(keys, "weights_normalization", KILN_WORDS_OF(norms), "none")].choice;
    if (kind == UNWEIGHTED) return KILN_NONE;

    kiln_layer_describe(layer, "weighted");
    const kiln_shape shape = KILN_SHAPE(inputs, kind == PER_CHANNEL ? layer->channels : 1);
    const kiln_value stored = kiln_layer_value(
        layer, kiln_layer_param(layer, "weights", shape, (kiln_block){KILN_BLOCK_BLEND}));
    if (norm == AS_STORED) return stored;
    const kiln_activation positive = norm == BY_RELU ? (kiln_activation){KILN_CLIP, 0.001f, FLT_MAX}
                                                     : (kiln_activation){KILN_EXPONENTIAL};
    return kiln_normalise_across(layer->g, stored, 0, positive, norm == BY_SOFTMAX);
}

static kiln_value weigh(kiln_graph *g, kiln_value x, kiln_value weights, int input)
{
    if (!weights) return x;
    const kiln_value row = kiln_slice(g, weights, 0, input, 1);
    const kiln_value factor = kiln_reshape(g, row, KILN_SHAPE(1, kiln_dim(g, weights, 1), 1, 1));
    return kiln_binary(g, KILN_MULTIPLY, x, factor);
}

kiln_value kiln_lower_shortcut(kiln_layer *layer)
{
    const kiln_named_activation *activation = kiln_read_activation(layer, "linear");
    source sources[KILN_MAX_SOURCES];
    const int count = read_sources(layer, "from", sources, KILN_MAX_SOURCES);
    const kiln_value weights = blend_weights(layer, count + 1);

    kiln_graph *g = layer->g;
    kiln_value sum = weigh(g, layer->x, weights, 0);
    for (int i = 0; i < count; i++)
        sum = kiln_binary(g, KILN_ADD, sum, weigh(g, conform(layer, &sources[i]), weights, i + 1));
    return kiln_layer_activate(layer, activation, sum);
}

/* Multiplies `from` by the previous layer, which has its shape but for the axes in `spread`. */
static kiln_value gate(kiln_layer *layer, unsigned spread, const char *rule)
{
    const kiln_named_activation *activation = kiln_read_activation(layer, "linear");
    source from = {};
    if (!read_sources(layer, "from", &from, 1)) return KILN_NONE;
    const source previous = previous_of(layer);
    for (int axis = 1; axis < 4; axis++)
        if (previous.shape.dims[axis] != (spread >> axis & 1 ? 1 : from.shape.dims[axis]))
            return misfit(layer, "from", &previous, &from, rule);
    layer->scales[layer->number] = layer->scales[from.layer];
    return kiln_layer_activate(layer, activation,
                               kiln_binary(layer->g, KILN_MULTIPLY, from.value, layer->x));
}

kiln_value kiln_lower_scale_channels(kiln_layer *layer)
{
    if (kiln_key_flag(layer->keys, "scale_wh", false))
        return gate(layer, 1u << 1, "the first must be one channel of the second's size");
    return gate(layer, 1u << 2 | 1u << 3, "the first must be 1x1 with the second's channels");
}

kiln_value kiln_lower_sam(kiln_layer *layer)
{
    return gate(layer, 0, "their shapes must agree");
}
