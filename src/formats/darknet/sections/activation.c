/* The `activation` key, and the section of that name. */
#include "formats/darknet/sections.h"

typedef enum across_channels {
    EACH_ALONE,
    OVER_SUM,             /* divided by the sum over the channels */
    OVER_SUM_LESS_LARGEST /* the same, once the largest channel has been subtracted */
} across_channels;

struct kiln_named_activation {
    const char *name;
    kiln_activation function;
    across_channels across;
};

static const kiln_named_activation activations[] = {
    {"linear", {KILN_LINEAR}},
    {"relu", {KILN_LEAKY, 0}},
    {"leaky", {KILN_LEAKY, 0.1f}},
    {"revleaky", {KILN_LEAKY, 0.1f}},
    {"relie", {KILN_LEAKY, 0.01f}},
    {"relu6", {KILN_CLIP, 0, 6}},
    {"hardtan", {KILN_CLIP, -1, 1}},
    {"logistic", {KILN_LOGISTIC}},
    {"loggy", {KILN_LOGGY}},
    {"swish", {KILN_SWISH}},
    {"mish", {KILN_MISH}},
    {"hard_mish", {KILN_HARD_MISH}},
    {"tanh", {KILN_TANH}},
    {"ramp", {KILN_RAMP}},
    {"elu", {KILN_ELU, 1, 1}},
    {"selu", {KILN_ELU, 1.6732f, 1.0507f}},
    {"gelu", {KILN_GELU_TANH}},
    {"lhtan", {KILN_LHTAN}},
    {"plse", {KILN_PLSE}},
    {"stair", {KILN_STAIR}},
    {"normalize_channels", {KILN_LEAKY, 0}, OVER_SUM},
    {"normalize_channels_softmax", {KILN_EXPONENTIAL}, OVER_SUM},
    {"normalize_channels_softmax_maxval", {KILN_EXPONENTIAL}, OVER_SUM_LESS_LARGEST},
};

const kiln_named_activation *kiln_read_activation(kiln_layer *layer, const char *fallback)
{
    return &activations[kiln_key_word(layer->keys, "activation", KILN_WORDS_OF(activations),
                                      fallback)];
}

kiln_value kiln_normalise_across(kiln_graph *g, kiln_value x, int axis, kiln_activation function,
                                 bool less_largest)
{
    if (less_largest)
        x = kiln_binary(g, KILN_SUBTRACT, x, kiln_reduce(g, KILN_MAXIMUM, x, 1u << axis));
    /* Exponentials, and sums of many channels, soon pass the range of f16. */
    const kiln_value terms = kiln_keep_wide(g, kiln_apply(g, x, function));
    const kiln_value sum = kiln_reduce(g, KILN_SUM, terms, 1u << axis);
    return kiln_binary(g, KILN_DIVIDE_BY, terms, kiln_affine(g, sum, 1, 1e-4f));
}

kiln_value kiln_layer_activate(kiln_layer *layer, const kiln_named_activation *f, kiln_value x)
{
    if (f->function.kind != KILN_LINEAR) kiln_layer_describe(layer, "%s", f->name);
    if (f->across == EACH_ALONE) return kiln_apply(layer->g, x, f->function);
    return kiln_normalise_across(layer->g, x, 1, f->function, f->across == OVER_SUM_LESS_LARGEST);
}

kiln_value kiln_lower_activation(kiln_layer *layer)
{
    return kiln_layer_activate(layer, kiln_read_activation(layer, "linear"), layer->x);
}
