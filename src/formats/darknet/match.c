#include "formats/darknet/match.h"

/* A predictor's parameters are in proportion to its outputs. */
static int64_t floats_per_class(const kiln_model *model, int layer)
{
    const kiln_darknet *darknet = model->description;
    for (int i = 0; i < darknet->predictor_count; i++)
        if (darknet->predictors[i].layer == layer)
            return (int64_t)model->layers[layer].parameters /
                   (darknet->predictors[i].fields + model->info.classes);
    return 0;
}

/* The other number of classes with which the model would have so many parameters, or 0. */
static int classes_for(const kiln_model *model, int64_t floats)
{
    int64_t per_class = 0;
    for (int layer = 0; layer < model->info.layers; layer++)
        per_class += floats_per_class(model, layer);
    const int64_t extra = floats - (int64_t)model->info.parameters;
    if (!per_class || extra % per_class) return 0;
    const int64_t classes = model->info.classes + extra / per_class;
    return classes >= 1 && classes <= KILN_MAX_CLASSES ? (int)classes : 0;
}

/* How many layers so many parameters fill, and how many are left over. */
static int whole_layers(const kiln_model *model, int64_t floats, int64_t *left)
{
    int layer = 0;
    for (*left = floats; *left > 0 && layer < model->info.layers; layer++) {
        if (*left < (int64_t)model->layers[layer].parameters) break;
        *left -= (int64_t)model->layers[layer].parameters;
    }
    return layer;
}

/* Reading refuses negative variances, which values from the wrong place are all but sure to have.
 * So a longer file can be trusted if batch norm comes after the first predictor, whose size is the
 * one in doubt, or else in the last layer that has parameters. */
static bool variances_vouch(const kiln_model *model)
{
    const kiln_darknet *darknet = model->description;
    const kiln_param *params = model->params.list.items;
    const int count = (int)model->params.list.count;
    if (!count) return false;
    const int from = model->info.is_detector && darknet->predictor_count
                         ? darknet->predictors[0].layer + 1
                         : params[count - 1].layer;
    for (int i = darknet->first_param[from]; i < count; i++)
        if (darknet->blocks.items[i].kind == KILN_BLOCK_VARIANCE) return true;
    return false;
}

static void explain_size(const kiln_model *model, const kiln_model_options *options, int64_t floats,
                         int classes, kiln_error *out)
{
    const kiln_darknet *darknet = model->description;
    int64_t left;
    const int layers = whole_layers(model, floats, &left);
    if (darknet->fixed_size && (options->width || options->height))
        kiln_error_set(out, "a [connected] layer ties them to the input size they were trained at");
    else if (classes)
        kiln_error_set(out, "it would fit with classes=%d in place of %d", classes,
                       model->info.classes);
    else if (floats >= (int64_t)model->info.parameters)
        kiln_error_set(out, "it is for another network, or the cfg is cut short");
    else if (left == 0 && layers > 0)
        kiln_error_set(out, "it holds only layers 0 to %d, which can only be a start for training",
                       layers - 1);
    else
        kiln_error_set(out, "it ends in layer %d, so it is cut short or for another network",
                       layers);
}

kiln_status kiln_weights_match_size(const kiln_model *model, const kiln_model_options *options,
                                    const char *path, int64_t header_bytes, int64_t file_bytes,
                                    kiln_weights_match *out, kiln_error *err)
{
    const kiln_darknet *darknet = model->description;
    const int64_t needed = (int64_t)model->info.parameters, float_bytes = sizeof(float);
    const int64_t floats = (file_bytes - header_bytes) / float_bytes;
    const bool whole = (file_bytes - header_bytes) % float_bytes == 0;
    *out = (kiln_weights_match){.layers = model->info.layers};
    if (whole && floats == needed) return KILN_OK;

    int64_t left;
    const int layers = whole_layers(model, floats, &left);
    const int classes = whole ? classes_for(model, floats) : 0;
    const bool is_prefix = whole && floats > 0 && left == 0;
    if (options->policy == KILN_WEIGHTS_START) {
        if (classes && is_prefix)
            return kiln_fail(err, KILN_BAD_FILE,
                             "%s could be the first %d layers of %s, or all of it with %d classes",
                             path, layers, darknet->cfg.path, classes);
        out->classes = classes;
        if (is_prefix) out->layers = layers;
        out->longer = whole && !classes && floats > needed && variances_vouch(model);
        if (classes || is_prefix || out->longer) return KILN_OK;
    }
    kiln_error cause;
    explain_size(model, options, floats, classes, &cause);
    return kiln_fail(err, KILN_BAD_FILE, "%s has %lld bytes, but %s needs %lld: %s", path,
                     (long long)file_bytes, darknet->cfg.path,
                     (long long)(header_bytes + needed * float_bytes), cause.message);
}

int64_t kiln_weights_match_layer(const kiln_model *model, const kiln_weights_match *match,
                                 int layer, bool *taken)
{
    const int64_t per_class = match->classes ? floats_per_class(model, layer) : 0;
    *taken = !per_class;
    return (int64_t)model->layers[layer].parameters +
           per_class * (match->classes - model->info.classes);
}

void kiln_weights_match_report(const kiln_model *model, const kiln_weights_match *match,
                               const char *path, const kiln_notices *notices)
{
    const kiln_darknet *darknet = model->description;
    if (match->classes) {
        char list[KILN_MAX_HEADS * 8] = "";
        for (int i = 0, used = 0; i < darknet->predictor_count; i++)
            used += kiln_format(list + used, sizeof list - used, "%s%d", i ? ", " : "",
                                darknet->predictors[i].layer);
        kiln_notify(notices,
                    "%s is for %d classes, not %d: took every layer but %s (%s), which starts at "
                    "random",
                    path, match->classes, model->info.classes,
                    model->info.is_detector ? "the convolution before each head"
                                            : "the one that scores them",
                    list);
    } else if (match->layers < model->info.layers) {
        kiln_notify(notices, "took layers 0 to %d from %s; layers %d to %d start at random",
                    match->layers - 1, path, match->layers, model->info.layers - 1);
    } else {
        kiln_notify(notices, "took all %d layers from %s%s", model->info.layers, path,
                    match->longer ? ", which goes on past them" : "");
    }
}
