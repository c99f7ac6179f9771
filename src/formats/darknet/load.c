/* From a cfg to a model. */
#include "formats/darknet/sections.h"

#include <stdlib.h>

static void free_description(void *description)
{
    kiln_darknet *darknet = description;
    if (!darknet) return;
    for (size_t i = 0; i < darknet->blocks.count; i++)
        free(darknet->blocks.items[i].pattern);
    free(darknet->blocks.items);
    free(darknet->first_param);
    kiln_cfg_release(&darknet->cfg);
    free(darknet);
}

static const kiln_model_format format = {kiln_darknet_build, kiln_darknet_save, free_description};

/* A file that was cut within its last head is still a cfg, and its weights still fit. The only sign
 * is that this head has the first one's keys in their order, but stops before they do. */
static void doubt_short_head(const kiln_keys *last)
{
    int layer = 0;
    while (!kiln_section_kind_of(last->cfg, layer)->is_head)
        layer++;
    const kiln_cfg_section *first = kiln_cfg_layer(last->cfg, layer);
    const size_t count = last->section->entries.count;
    if (count >= first->entries.count) return;
    for (size_t i = 0; i < count; i++)
        if (strcmp(first->entries.items[i].key, last->section->entries.items[i].key) != 0) return;
    kiln_key_notify(last, nullptr,
                    "ends before '%.60s', which the head at line %d has; is the file cut short?",
                    first->entries.items[count].key, first->line);
}

static void read_classifier_ending(kiln_model *model, const kiln_keys *last)
{
    kiln_darknet *darknet = model->description;
    const kiln_shape *output = &model->layers[model->info.layers - 1].output;
    if (!kiln_ends_with_loss(&darknet->cfg))
        kiln_key_obstacle(last, nullptr,
                          "ends a network with no head, [softmax] or [cost] to train");
    if (output->dims[2] * output->dims[3] > 1) return;
    if (output->dims[1] > KILN_MAX_CHANNELS) {
        kiln_key_obstacle(last, nullptr, "has more than %d classes", KILN_MAX_CHANNELS);
        return;
    }
    model->info.classes = (int)output->dims[1];
    model->preprocessing.fit = KILN_CENTRE_CROP;
    const int scoring = kiln_scoring_layer(&darknet->cfg);
    if (scoring >= 0 && model->layers[scoring].output.dims[1] == model->info.classes)
        darknet->predictors[darknet->predictor_count++] = (kiln_predictor){scoring, 1};
}

/* What the last layer says about the whole. */
static kiln_status read_ending(kiln_model *model, const kiln_notices *notices, kiln_error *err)
{
    const kiln_darknet *darknet = model->description;
    const int last = model->info.layers - 1;
    kiln_keys keys = kiln_keys_of(&darknet->cfg, last);
    keys.notices = notices;
    keys.obstacle = &model->recipe.obstacle;
    if (!model->info.is_detector) {
        read_classifier_ending(model, &keys);
    } else if (!kiln_section_kind_of(&darknet->cfg, last)->is_head) {
        /* The weights might still fit, and the boxes of the lost head would be missing. */
        kiln_key_fail(&keys, nullptr, KILN_BAD_FILE,
                      "ends a detector, but is not a head; is the file cut short?");
    } else {
        doubt_short_head(&keys);
    }
    return kiln_keys_check(&keys, err);
}

kiln_status kiln_darknet_load(const char *path, const char *text, const kiln_model_options *options,
                              const kiln_adaptation *adaptation, kiln_model *model, kiln_error *err)
{
    kiln_darknet *darknet = calloc(1, sizeof *darknet);
    if (!darknet) return kiln_out_of_memory(err);
    model->format = &format;
    model->description = darknet;
    kiln_cfg *cfg = &darknet->cfg;
    KILN_TRY(kiln_cfg_read(path, text, &options->notices, cfg, err));
    KILN_TRY(kiln_sections_check(cfg, err));
    KILN_TRY(kiln_darknet_adapt(cfg, options, adaptation, err));

    kiln_model_info *info = &model->info;
    info->layers = kiln_cfg_layers(cfg);
    for (int layer = 0; layer < info->layers; layer++)
        info->is_detector |= kiln_section_kind_of(cfg, layer)->is_head;
    KILN_TRY(kiln_darknet_read_net(model, &options->notices, err));
    KILN_TRY(kiln_darknet_survey(model, &options->notices, err));
    KILN_TRY(read_ending(model, &options->notices, err));
    info->weights_bytes = KILN_WEIGHTS_HEADER_BYTES + info->parameters * sizeof(float);

    if (!adaptation->classes || adaptation->classes == info->classes) return KILN_OK;
    if (model->recipe.obstacle.message[0])
        return kiln_fail(err, KILN_UNSUPPORTED, "%s", model->recipe.obstacle.message);
    return kiln_fail(err, KILN_UNSUPPORTED,
                     "%s has %d outputs, and no last layer that can be resized to %d classes",
                     cfg->path, info->classes, adaptation->classes);
}
