/* [yolo], [Gaussian_yolo] and [region]. */
#include "formats/darknet/sections.h"

#include <float.h>
#include <stdlib.h>

/* What Darknet takes for an anchor that `num` promises and `anchors` lacks. */
static const float missing_anchor = 0.5f;

void kiln_read_head_layout(kiln_keys *keys, kiln_head *out)
{
    out->classes = kiln_key_int(keys, "classes", 20, 1, KILN_MAX_CLASSES);
    const int num = kiln_key_int(keys, "num", 1, 1, KILN_MAX_ANCHORS);
    double sides[2 * KILN_MAX_ANCHORS];
    const int listed = kiln_key_reals(keys, "anchors", sides, KILN_LENGTH(sides), 0, FLT_MAX);
    int mask[KILN_MAX_ANCHORS];
    const int masked = out->kind != KILN_HEAD_REGION
                           ? kiln_key_ints(keys, "mask", mask, KILN_MAX_ANCHORS, 0, INT32_MAX)
                           : 0;
    out->anchor_count = num;
    out->slots = masked ? masked : num;
    for (int slot = 0; slot < out->slots; slot++) {
        const int anchor = masked ? mask[slot] : slot;
        if (anchor >= num && anchor >= listed / 2)
            kiln_key_fail(keys, "mask", KILN_BAD_FILE,
                          "mask: there is no anchor %d; they count from 0, num is %d and anchors "
                          "lists %d",
                          anchor, num, listed / 2);
        else if (anchor >= num)
            out->anchor_count = listed / 2;
        out->mask[slot] = (uint8_t)anchor;
    }
    if (listed < 2 * num && !keys->status)
        kiln_key_notify(keys, "anchors",
                        "num=%d needs %d numbers in anchors, not %d; the rest are %g", num, 2 * num,
                        listed, missing_anchor);
    for (int i = 0; i < 2 * out->anchor_count; i++) {
        out->anchors[i / 2][i % 2] = i < listed ? (float)sides[i] : missing_anchor;
        if (i < listed && sides[i] == 0)
            kiln_key_obstacle(keys, "anchors", "anchor %d has no area", i / 2);
    }
}

static float read_weight(kiln_keys *keys, const char *key, double fallback)
{
    return (float)kiln_key_real(keys, key, fallback, 0, FLT_MAX);
}

static kiln_yolo_loss read_loss(kiln_keys *keys)
{
    static const char *const kinds[] = {[KILN_IOU] = "iou",
                                        [KILN_GIOU] = "giou",
                                        [KILN_DIOU] = "diou",
                                        [KILN_CIOU] = "ciou",
                                        [KILN_SQUARED_ERROR] = "mse"};
    const kiln_words losses = KILN_WORDS_OF(kinds);
    const kiln_words overlaps = {kinds, KILN_SQUARED_ERROR, sizeof kinds[0]};
    kiln_yolo_loss loss = {};
    loss.ignore_thresh = read_weight(keys, "ignore_thresh", 0.5);
    loss.truth_thresh = read_weight(keys, "truth_thresh", 1);
    loss.iou_thresh = read_weight(keys, "iou_thresh", 1);
    loss.iou_thresh_kind = kiln_key_word(keys, "iou_thresh_kind", overlaps, "iou");
    loss.iou_loss = kiln_key_word(keys, "iou_loss", losses, "mse");
    loss.iou_normalizer = read_weight(keys, "iou_normalizer", 0.75);
    loss.obj_normalizer = read_weight(keys, "obj_normalizer", 1);
    loss.cls_normalizer = read_weight(keys, "cls_normalizer", 1);
    loss.delta_normalizer = read_weight(keys, "delta_normalizer", 1);
    loss.max_delta = read_weight(keys, "max_delta", FLT_MAX);
    loss.label_smooth_eps = (float)kiln_key_real(keys, "label_smooth_eps", 0, 0, 1);
    loss.objectness_smooth = kiln_key_flag(keys, "objectness_smooth", false);
    loss.uc_normalizer = read_weight(keys, "uc_normalizer", 1);
    return loss;
}

/* Each class weighs as many times more as it is rarer than the commonest, up to `most`. */
static kiln_value read_class_weights(kiln_layer *layer, int classes, float most)
{
    const char *key = "counters_per_class";
    if (!kiln_key_present(layer->keys, key)) return KILN_NONE;
    int *counts = malloc(KILN_MAX_CLASSES * sizeof *counts);
    float *weights = malloc(classes * sizeof *weights);
    kiln_value value = KILN_NONE;
    if (!counts || !weights) {
        kiln_graph_fail(layer->g, KILN_NO_MEMORY, "out of host memory");
    } else if (kiln_key_ints(layer->keys, key, counts, KILN_MAX_CLASSES, 0, INT32_MAX) != classes) {
        kiln_key_obstacle(layer->keys, key, "%s needs a count for each of the %d classes", key,
                          classes);
    } else {
        int commonest = 1;
        for (int c = 0; c < classes; c++)
            commonest = KILN_MAX(commonest, counts[c]);
        for (int c = 0; c < classes; c++)
            weights[c] = KILN_MIN((float)commonest / (float)KILN_MAX(counts[c], 1), most);
        value = kiln_layer_constant(layer, "class_weights", KILN_SHAPE(classes), weights, classes);
    }
    free(counts);
    free(weights);
    return value;
}

/* Keys that concern the whole model, for which the last head has the last word. */
static void read_model_keys(kiln_layer *layer)
{
    kiln_keys *keys = layer->keys;
    const float jitter = (float)kiln_key_real(keys, "jitter", 0.2, 0, FLT_MAX);
    const float resize = (float)kiln_key_real(keys, "resize", 1, 0.01, 100);
    const int max_boxes = kiln_key_int(keys, "max", 200, 1, KILN_MAX_BOXES);
    const float random = (float)kiln_key_real(keys, "random", 0, 0, 100);
    const int nms =
        kiln_key_word(keys, "nms_kind", KILN_WORDS("default", "greedynms", "diounms"), "default");
    const float betas[] = {0, 0.6f, read_weight(keys, "beta_nms", 0.6)};

    kiln_model *model = layer->surveyed;
    if (!model) return;
    model->recipe.augmentation.jitter = jitter;
    model->recipe.augmentation.resize = resize;
    model->recipe.augmentation.max_boxes = max_boxes;
    model->recipe.random = random == 0 ? 1 : random == 1 ? 1.4f : KILN_MAX(random, 1 / random);
    model->suppression.beta = betas[nms];
}

static kiln_value wrong_channels(kiln_layer *layer, const kiln_head *head, int needed)
{
    char cure[96] = "";
    if (kiln_follows_convolution(layer->keys->cfg, layer->number)) {
        const kiln_cfg_section *before = kiln_cfg_layer(layer->keys->cfg, layer->number - 1);
        const kiln_cfg_entry *filters = kiln_cfg_find(before, "filters");
        kiln_format(cure, sizeof cure, "; set filters=%d at line %d", needed,
                    filters ? filters->line : before->line);
    }
    return kiln_layer_fail(layer, nullptr,
                           "needs %d anchors x (%d + %d classes) = %d channels, but gets %lld%s",
                           head->slots, kiln_channel_of(head, KILN_FIELD_CLASSES), head->classes,
                           needed, (long long)layer->channels, cure);
}

static kiln_value add_head(kiln_layer *layer, kiln_built_head *built)
{
    read_model_keys(layer);
    kiln_keys_against_training(layer->keys, KILN_WORDS("map"));
    const float objectness_prior =
        (float)kiln_key_real(layer->keys, "objectness_prior", 0, 0, 0.999);
    kiln_head *head = &built->head;
    kiln_built *all = layer->built;
    const int needed = head->slots * kiln_slot_channels(head);
    if (layer->channels != needed) return wrong_channels(layer, head, needed);
    if (all->head_count && all->heads[0].head.classes != head->classes)
        return kiln_layer_fail(layer, "classes", "has %d classes, but the head at layer %d has %d",
                               head->classes, all->heads[0].layer, all->heads[0].head.classes);
    if (all->head_count == KILN_MAX_HEADS)
        kiln_key_fail(layer->keys, nullptr, KILN_UNSUPPORTED, "is past Kiln's limit of %d heads",
                      KILN_MAX_HEADS);
    if (objectness_prior > 0 && !kiln_follows_convolution(layer->keys->cfg, layer->number))
        return kiln_layer_fail(layer, "objectness_prior",
                               "objectness_prior needs a [convolutional] just before the head");
    if (kiln_layer_failed(layer)) return KILN_NONE;

    if (layer->surveyed) {
        kiln_darknet *darknet = layer->surveyed->description;
        layer->surveyed->info.classes = head->classes;
        if (kiln_follows_convolution(layer->keys->cfg, layer->number))
            darknet->predictors[darknet->predictor_count++] =
                (kiln_predictor){layer->number - 1, head->slots,
                                 kiln_channel_of(head, KILN_FIELD_CLASSES), objectness_prior};
    }
    kiln_layer_describe(layer, "%d anchors, %d classes", head->slots, head->classes);
    head->input_height = (int)kiln_dim(layer->g, layer->request->input, 2);
    head->input_width = (int)kiln_dim(layer->g, layer->request->input, 3);
    built->raw = kiln_keep_precise(layer->g, layer->x);
    built->layer = layer->number;
    all->heads[all->head_count++] = *built;
    return kiln_head_output(layer->g, built->raw, head);
}

static kiln_built_head read_yolo_keys(kiln_layer *layer, kiln_head_kind kind)
{
    kiln_keys *keys = layer->keys;
    kiln_built_head built = {.head.kind = kind};
    kiln_read_head_layout(keys, &built.head);
    built.head.scale_xy = (float)kiln_key_real(keys, "scale_x_y", 1, 0.01, 100);
    built.loss = read_loss(keys);
    built.class_weights = read_class_weights(layer, built.head.classes, built.loss.max_delta);
    return built;
}

kiln_value kiln_lower_yolo(kiln_layer *layer)
{
    kiln_keys *keys = layer->keys;
    kiln_built_head built = read_yolo_keys(layer, KILN_HEAD_YOLO);
    built.head.new_coords = kiln_key_flag(keys, "new_coords", false);
    built.loss.focal_loss = kiln_key_flag(keys, "focal_loss", false);
    /* These serve Darknet's tracker. */
    kiln_keys_without_effect(keys, KILN_WORDS("embedding_layer", "track_history_size", "sim_thresh",
                                              "dets_for_track", "dets_for_show", "track_ciou_norm",
                                              "show_details"));
    return add_head(layer, &built);
}

kiln_value kiln_lower_gaussian_yolo(kiln_layer *layer)
{
    static const float corners[] = {0, 0.5f, -0.5f};
    kiln_built_head built = read_yolo_keys(layer, KILN_HEAD_GAUSSIAN);
    built.head.corner = corners[kiln_key_word(
        layer->keys, "yolo_point", KILN_WORDS("center", "left_top", "right_bottom"), "center")];
    return add_head(layer, &built);
}

static kiln_region_loss read_region_loss(kiln_keys *keys, int batch)
{
    kiln_region_loss loss = {.batch = batch};
    loss.object_scale = read_weight(keys, "object_scale", 1);
    loss.noobject_scale = read_weight(keys, "noobject_scale", 1);
    loss.class_scale = read_weight(keys, "class_scale", 1);
    loss.coord_scale = read_weight(keys, "coord_scale", 1);
    loss.thresh = read_weight(keys, "thresh", 0.5);
    loss.rescore = kiln_key_flag(keys, "rescore", false);
    loss.bias_match = kiln_key_flag(keys, "bias_match", false);
    return loss;
}

kiln_value kiln_lower_region(kiln_layer *layer)
{
    kiln_keys *keys = layer->keys;
    kiln_keys_unsupported(keys, KILN_WORDS("tree"));
    kiln_built_head built = {.head = {.kind = KILN_HEAD_REGION, .scale_xy = 1},
                             .loss.delta_normalizer = 1};
    kiln_read_head_layout(keys, &built.head);
    built.head.softmax = kiln_key_flag(keys, "softmax", false);
    built.loss.focal_loss = kiln_key_flag(keys, "focal_loss", false);
    built.loss.region = read_region_loss(keys, layer->model->recipe.batch);
    kiln_key_int(keys, "coords", 4, 4, 4);
    /* Below 0 it changes the detections too. */
    if (kiln_key_int(keys, "classfix", 0, -1, 2) < 0)
        kiln_keys_unsupported(keys, KILN_WORDS("classfix"));
    kiln_keys_against_training(keys, KILN_WORDS("classfix"));
    kiln_keys_without_effect(keys, KILN_WORDS("mask_scale", "absolute", "log", "sqrt"));
    return add_head(layer, &built);
}
