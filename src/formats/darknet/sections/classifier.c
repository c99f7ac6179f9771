/* [dropout], [softmax] and [cost]. */
#include "formats/darknet/sections.h"

#include <float.h>

kiln_value kiln_lower_dropout(kiln_layer *layer)
{
    kiln_keys *keys = layer->keys;
    const float probability = (float)kiln_key_real(keys, "probability", 0.2, 0, 1);
    kiln_keys_against_training(keys, KILN_WORDS("dropblock"));
    kiln_keys_without_effect(keys, KILN_WORDS("dropblock_size_rel", "dropblock_size_abs"));
    if (probability == 1) kiln_key_obstacle(keys, "probability", "probability=1 drops everything");
    kiln_layer_describe(layer, "%g", probability);
    if (!layer->request->controls || probability == 0) return layer->x;
    return kiln_dropout(layer->g, layer->x, layer->request->controls, probability, layer->number);
}

kiln_value kiln_lower_softmax(kiln_layer *layer)
{
    kiln_keys *keys = layer->keys;
    kiln_keys_unsupported(keys, KILN_WORDS("tree", "spatial"));
    kiln_keys_without_effect(keys, KILN_WORDS("noloss"));
    const int groups = kiln_key_int(keys, "groups", 1, 1, KILN_MAX_CHANNELS);
    const double temperature = kiln_key_real(keys, "temperature", 1, 1e-6, FLT_MAX);
    kiln_key_obstacle(keys, NULL, "Kiln cannot train classifiers yet");
    const int64_t count = layer->channels * layer->height * layer->width;
    if (count % groups)
        return kiln_layer_fail(layer, "groups", "groups=%d must divide the %lld inputs", groups,
                               (long long)count);
    if (groups > 1) kiln_layer_describe(layer, "groups %d", groups);
    kiln_graph *g = layer->g;
    const kiln_value runs = kiln_reshape(g, kiln_affine(g, layer->x, (float)(1 / temperature), 0),
                                         KILN_SHAPE(layer->batch * groups, count / groups, 1, 1));
    return kiln_reshape(g, kiln_softmax(g, runs, 1), KILN_SHAPE(layer->batch, count, 1, 1));
}

/* Idle at inference, so the network's output is that of the layer before. */
kiln_value kiln_lower_cost(kiln_layer *layer)
{
    kiln_key_word(layer->keys, "type", KILN_WORDS("sse", "masked", "smooth"), "sse");
    kiln_keys_without_effect(layer->keys, KILN_WORDS("scale", "ratio"));
    kiln_key_obstacle(layer->keys, NULL, "Kiln cannot train against a cost layer yet");
    return layer->x;
}
