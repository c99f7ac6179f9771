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

/* Starts the classifier's ending at this layer, if nothing but a [cost] follows it. */
static kiln_built_classes *start_ending(kiln_layer *layer)
{
    const kiln_cfg *cfg = layer->keys->cfg;
    const int after = kiln_cfg_layers(cfg) - 1 - layer->number;
    const bool then_cost = after == 1 &&
                           kiln_section_kind_of(cfg, layer->number)->lower == kiln_lower_softmax &&
                           kiln_section_kind_of(cfg, layer->number + 1)->lower == kiln_lower_cost;
    if (after && !then_cost)
        kiln_key_obstacle(layer->keys, nullptr, "can be trained only at the end of a classifier");
    const int64_t count = layer->channels * layer->height * layer->width;
    const kiln_value scores =
        kiln_reshape(layer->g, layer->x, KILN_SHAPE(layer->batch, count, 1, 1));
    layer->built->classes = (kiln_built_classes){
        scores, scores, {.label_smooth_eps = layer->model->recipe.label_smooth_eps}, layer->number};
    return &layer->built->classes;
}

kiln_value kiln_lower_softmax(kiln_layer *layer)
{
    kiln_keys *keys = layer->keys;
    kiln_keys_unsupported(keys, KILN_WORDS("tree", "spatial"));
    const int groups = kiln_key_int(keys, "groups", 1, 1, KILN_MAX_CHANNELS);
    const double temperature = kiln_key_real(keys, "temperature", 1, 1e-6, FLT_MAX);
    kiln_built_classes *ending = start_ending(layer);
    ending->loss.cross_entropy = !kiln_key_flag(keys, "noloss", false);
    if (!ending->loss.cross_entropy && layer->number + 1 == kiln_cfg_layers(keys->cfg))
        kiln_key_obstacle(keys, "noloss", "noloss leaves nothing to train against");
    const int64_t count = layer->channels * layer->height * layer->width;
    if (count % groups)
        return kiln_layer_fail(layer, "groups", "groups=%d must divide the %lld inputs", groups,
                               (long long)count);
    if (groups > 1) kiln_layer_describe(layer, "groups %d", groups);
    kiln_graph *g = layer->g;
    const kiln_value runs =
        kiln_reshape(g, kiln_affine(g, ending->scores, (float)(1 / temperature), 0),
                     KILN_SHAPE(layer->batch * groups, count / groups, 1, 1));
    const kiln_value probabilities = kiln_softmax(g, runs, 1);
    ending->outputs = kiln_reshape(g, probabilities, KILN_SHAPE(layer->batch, count, 1, 1));
    /* In 16 bits a probability near 1 would leave no gradient. */
    if (layer->request->controls) {
        kiln_keep_wide(g, probabilities);
        kiln_keep_wide(g, ending->outputs);
    }
    return ending->outputs;
}

/* Idle at inference, so the network's output is that of the layer before. */
kiln_value kiln_lower_cost(kiln_layer *layer)
{
    kiln_keys *keys = layer->keys;
    /* A mask hides targets that a class label never has. */
    static const kiln_cost_kind kinds[] = {KILN_SSE, KILN_SSE, KILN_SMOOTH_L1};
    const bool follows_softmax =
        layer->number &&
        kiln_section_kind_of(keys->cfg, layer->number - 1)->lower == kiln_lower_softmax;
    kiln_built_classes *ending = follows_softmax ? &layer->built->classes : start_ending(layer);
    ending->loss.cost =
        kinds[kiln_key_word(keys, "type", KILN_WORDS("sse", "masked", "smooth"), "sse")];
    ending->loss.cost_scale = (float)kiln_key_real(keys, "scale", 1, 0, FLT_MAX);
    kiln_keys_without_effect(keys, KILN_WORDS("ratio"));
    if (layer->height * layer->width > 1)
        kiln_key_obstacle(keys, nullptr,
                          "compares a map of %lldx%lld, but labels are classes or boxes",
                          (long long)layer->width, (long long)layer->height);
    return layer->x;
}
