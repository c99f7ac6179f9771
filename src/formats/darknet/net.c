/* The [net] section. */
#include "formats/darknet/darknet.h"

#include <float.h>
#include <limits.h>

static void read_rate_steps(kiln_keys *keys, kiln_schedule *schedule)
{
    double steps[KILN_MAX_RATE_STEPS];
    const int count = kiln_key_reals(keys, "steps", steps, KILN_MAX_RATE_STEPS, -1, INT_MAX);
    const int scales =
        kiln_key_reals(keys, "scales", schedule->scales, KILN_MAX_RATE_STEPS, 0, FLT_MAX);
    if (schedule->policy == KILN_POLICY_STEPS && (count == 0 || scales < count))
        kiln_key_obstacle(keys, "policy",
                          "policy=steps needs steps and a scale for each, but has %d and %d", count,
                          scales);
    schedule->step_count = KILN_MIN(count, scales);
    for (int i = 0; i < schedule->step_count; i++)
        schedule->steps[i] = (int)steps[i];
}

static void read_schedule(kiln_keys *keys, kiln_schedule *schedule)
{
    static const char *const policies[] = {
        [KILN_POLICY_CONSTANT] = "constant", [KILN_POLICY_STEPS] = "steps",
        [KILN_POLICY_POLY] = "poly",         [KILN_POLICY_STEP] = "step",
        [KILN_POLICY_EXP] = "exp",           [KILN_POLICY_SIGMOID] = "sigmoid",
        [KILN_POLICY_SGDR] = "sgdr",         [KILN_POLICY_RANDOM] = "random",
    };
    schedule->policy = kiln_key_word(keys, "policy", KILN_WORDS_OF(policies), "constant");
    schedule->max_batches = kiln_key_int(keys, "max_batches", 0, 0, INT_MAX);
    schedule->burn_in = kiln_key_int(keys, "burn_in", 0, 0, INT_MAX);
    schedule->learning_rate = kiln_key_real(keys, "learning_rate", 0.001, 0, FLT_MAX);
    schedule->learning_rate_min = kiln_key_real(keys, "learning_rate_min", 1e-5, 0, FLT_MAX);
    schedule->power = kiln_key_real(keys, "power", 4, 0, FLT_MAX);
    schedule->gamma = kiln_key_real(keys, "gamma", 1, 0, FLT_MAX);
    schedule->scale = kiln_key_real(keys, "scale", 1, 0, FLT_MAX);
    schedule->step = kiln_key_int(keys, "step", 1, 1, INT_MAX);
    schedule->sgdr_cycle =
        kiln_key_int(keys, "sgdr_cycle", KILN_MAX(schedule->max_batches, 1), 1, INT_MAX);
    schedule->sgdr_mult = kiln_key_int(keys, "sgdr_mult", 2, 1, INT_MAX);
    read_rate_steps(keys, schedule);
}

/* The last head adds jitter, resize and max_boxes. */
static void read_augmentation(kiln_keys *keys, kiln_augmentation *out)
{
    out->flip = kiln_key_flag(keys, "flip", true);
    out->hue = (float)kiln_key_real(keys, "hue", 0, 0, FLT_MAX);
    /* Darknet draws between the value and its inverse, and some cfgs write 0 for "off". */
    const float saturation = (float)kiln_key_real(keys, "saturation", 1, 0, FLT_MAX);
    const float exposure = (float)kiln_key_real(keys, "exposure", 1, 0, FLT_MAX);
    out->saturation = saturation > 0 ? saturation : 1;
    out->exposure = exposure > 0 ? exposure : 1;
    out->mosaic = kiln_key_flag(keys, "mosaic", false);
    kiln_key_flag(keys, "mosaic_bound", false); /* boxes always end at their quadrant */
    out->mixup = kiln_key_int(keys, "mixup", 0, 0, 1) && !out->mosaic;
    out->letter_box = kiln_key_flag(keys, "letter_box", false);
    out->blur = kiln_key_int(keys, "blur", 0, 0, KILN_MAX_WINDOW);
    out->gaussian_noise = kiln_key_int(keys, "gaussian_noise", 0, 0, INT_MAX);
}

/* Darknet reads both sets of keys for every network, and uses the set for its kind. */
static void read_classifier_keys(kiln_keys *keys, const kiln_model_info *info, kiln_recipe *recipe)
{
    kiln_augmentation *out = &recipe->augmentation;
    const int least = kiln_key_int(keys, "min_crop", info->width, 1, KILN_MAX_CROP);
    const int most = kiln_key_int(keys, "max_crop", 2 * info->width, 1, KILN_MAX_CROP);
    const float aspect = (float)kiln_key_real(keys, "aspect", 1, 0, 100);
    const float angle = (float)kiln_key_real(keys, "angle", 0, -FLT_MAX, FLT_MAX);
    recipe->label_smooth_eps = (float)kiln_key_real(keys, "label_smooth_eps", 0, 0, 1);
    const bool cutmix = kiln_key_flag(keys, "cutmix", false);
    if (info->is_detector) {
        if (cutmix)
            kiln_key_notify(keys, "cutmix", "'cutmix' is only for classifiers, and is ignored");
        return;
    }
    out->for_classifier = true;
    out->min_crop = KILN_MIN(least, most);
    out->max_crop = KILN_MAX(least, most);
    out->aspect = aspect > 0 ? aspect : 1;
    out->angle = angle;
    out->cutmix = cutmix;
    out->mixup &= !cutmix;
    out->gaussian_noise = 0;
}

static void read_recipe(kiln_keys *keys, kiln_recipe *recipe)
{
    const int batch = kiln_key_int(keys, "batch", 1, 1, KILN_MAX_BATCH);
    const int subdivisions = kiln_key_int(keys, "subdivisions", 1, 1, KILN_MAX_BATCH);
    if (subdivisions > batch)
        kiln_key_obstacle(keys, "subdivisions", "subdivisions=%d is more than batch=%d",
                          subdivisions, batch);
    recipe->subdivisions = KILN_MIN(subdivisions, batch);
    recipe->batch = batch - batch % recipe->subdivisions;
    recipe->momentum = (float)kiln_key_real(keys, "momentum", 0.9, 0, 1);
    recipe->decay = (float)kiln_key_real(keys, "decay", 0.0001, 0, FLT_MAX);
    recipe->adam.used = kiln_key_flag(keys, "adam", false);
    recipe->adam.b1 = (float)kiln_key_real(keys, "B1", 0.9, 0, 1);
    recipe->adam.b2 = (float)kiln_key_real(keys, "B2", 0.999, 0, 1);
    recipe->adam.eps = (float)kiln_key_real(keys, "eps", 1e-6, 0, FLT_MAX);
    if (recipe->adam.used &&
        (recipe->adam.b1 == 1 || recipe->adam.b2 == 1 || recipe->adam.eps < FLT_MIN))
        kiln_key_obstacle(keys, "adam", "adam=1 needs B1 and B2 below 1, and eps above 0");
    recipe->ema_alpha = (float)kiln_key_real(keys, "ema_alpha", 0, 0, 1);
    recipe->resize_step = kiln_key_int(keys, "resize_step", 32, 1, KILN_MAX_SIDE);
    recipe->random = 1;
    read_schedule(keys, &recipe->schedule);
    read_augmentation(keys, &recipe->augmentation);

    kiln_keys_against_training(
        keys, KILN_WORDS("track", "contrastive", "dynamic_minibatch", "adversarial_lr", "attention",
                         "weights_reject_freq", "equidistant_point",
                         "badlabels_rejection_percentage", "num_sigmas_reject_badlabels"));
    /* Settings of the above, and of Darknet's own workings. */
    kiln_keys_without_effect(keys, KILN_WORDS("augment_speed", "sequential_subdivisions",
                                              "contrastive_jit_flip", "contrastive_color",
                                              "time_steps", "inputs", "loss_scale", "try_fix_nan",
                                              "optimized_memory", "use_cuda_graph",
                                              "workspace_size_limit_MB", "max_chart_loss"));
}

static int read_extent(kiln_keys *keys, const char *key, int most)
{
    kiln_key_require(keys, key);
    return kiln_key_int(keys, key, 1, 1, most);
}

kiln_status kiln_darknet_read_net(kiln_model *model, const kiln_notices *notices, kiln_error *err)
{
    const kiln_darknet *darknet = model->description;
    kiln_keys keys = kiln_keys_of(&darknet->cfg, -1);
    keys.notices = notices;
    keys.obstacle = &model->recipe.obstacle;
    model->info.width = read_extent(&keys, "width", KILN_MAX_SIDE);
    model->info.height = read_extent(&keys, "height", KILN_MAX_SIDE);
    model->info.channels = read_extent(&keys, "channels", KILN_MAX_CHANNELS);
    read_recipe(&keys, &model->recipe);
    read_classifier_keys(&keys, &model->info, &model->recipe);
    model->preprocessing.fit =
        model->recipe.augmentation.letter_box ? KILN_LETTERBOX : KILN_STRETCH;
    kiln_keys_report_unknown(&keys);
    return kiln_keys_check(&keys, err);
}
