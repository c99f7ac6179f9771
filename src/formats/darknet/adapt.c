/* Applies the caller's changes to the cfg itself, so that what runs is what gets saved. */
#include "formats/darknet/sections.h"

#include <float.h>
#include <limits.h>
#include <math.h>

/* A section being changed. Failures stick to its keys. */
typedef struct edit {
    kiln_cfg_section *section;
    kiln_keys keys;
} edit;

static edit edit_of(kiln_cfg *cfg, int layer)
{
    return (edit){kiln_cfg_layer(cfg, layer), kiln_keys_of(cfg, layer)};
}

static void set_text(edit *e, const char *key, const char *value)
{
    if (!e->keys.status) e->keys.status = kiln_cfg_set(e->section, key, value, &e->keys.error);
}

static void set_number(edit *e, const char *key, double value)
{
    char text[32];
    kiln_format(text, sizeof text, "%.10g", value);
    set_text(e, key, text);
}

/* At least 1, so that what took some steps still takes some. */
static int rescaled(double steps, double ratio)
{
    return steps <= 0 ? (int)steps : (int)fmin(fmax(round(steps * ratio), 1), INT_MAX - 1);
}

static void rescale_count(edit *e, const char *key, double ratio)
{
    const int steps = kiln_key_int(&e->keys, key, 0, 0, INT_MAX);
    if (steps) set_number(e, key, rescaled(steps, ratio));
}

/* A factor that is applied at every step comes to the same over the whole run. */
static void rescale_factor(edit *e, const char *key, double ratio)
{
    const double factor = kiln_key_real(&e->keys, key, 0, 0, FLT_MAX);
    if (factor > 0) set_number(e, key, pow(factor, 1 / ratio));
}

static void rescale_rate_steps(edit *net, double ratio)
{
    double steps[KILN_MAX_RATE_STEPS];
    const int count = kiln_key_reals(&net->keys, "steps", steps, KILN_LENGTH(steps), -1, INT_MAX);
    char text[KILN_MAX_RATE_STEPS * 12];
    for (int i = 0, used = 0; i < count; i++)
        used += kiln_format(text + used, sizeof text - used, "%s%d", i ? "," : "",
                            rescaled(steps[i], ratio));
    if (count) set_text(net, "steps", text);
}

/* The first steps are no steadier in a short run. In proportion, the usual 1,000 of 500,000 would
 * shrink to almost none. */
static void rescale_burn_in(edit *net, int steps, double ratio)
{
    const int own = kiln_key_int(&net->keys, "burn_in", 0, 0, INT_MAX);
    if (own) set_number(net, "burn_in", KILN_MAX(rescaled(own, ratio), KILN_MIN(own, steps / 10)));
}

static void rescale_schedule(edit *net, double ratio)
{
    rescale_count(net, "step", ratio);
    rescale_count(net, "sgdr_cycle", ratio);
    rescale_rate_steps(net, ratio);
    rescale_factor(net, "ema_alpha", ratio);
    const kiln_cfg_entry *policy = kiln_cfg_find(net->section, "policy");
    if (policy && strcmp(policy->value, "exp") == 0)
        rescale_factor(net, "gamma", ratio);
    else if (policy && strcmp(policy->value, "sigmoid") == 0)
        set_number(net, "gamma", kiln_key_real(&net->keys, "gamma", 1, 0, FLT_MAX) / ratio);
}

static kiln_status adapt_steps(kiln_cfg *cfg, int steps, kiln_error *err)
{
    edit net = edit_of(cfg, -1);
    const int own = kiln_key_int(&net.keys, "max_batches", 0, 0, INT_MAX);
    set_number(&net, "max_batches", steps);
    if (own == 0 || own == steps) return kiln_keys_check(&net.keys, err);
    const double ratio = (double)steps / own;
    rescale_burn_in(&net, steps, ratio);
    rescale_schedule(&net, ratio);
    KILN_TRY(kiln_keys_check(&net.keys, err));

    for (int number = 0; number < kiln_cfg_layers(cfg); number++) {
        edit layer = edit_of(cfg, number);
        rescale_count(&layer, "dont_update", ratio);
        /* 1 is not a count: it means for ever. */
        const int stop = kiln_key_int(&layer.keys, "stopbackward", 0, 0, INT_MAX);
        if (stop > 1) set_number(&layer, "stopbackward", KILN_MAX(rescaled(stop, ratio), 2));
        KILN_TRY(kiln_keys_check(&layer.keys, err));
    }
    return KILN_OK;
}

static void adapt_batch(edit *net, int batch)
{
    const int own = kiln_key_int(&net->keys, "subdivisions", 1, 1, KILN_MAX_BATCH);
    int subdivisions = own;
    while (batch % subdivisions)
        subdivisions--;
    set_number(net, "batch", batch);
    if (subdivisions != own) set_number(net, "subdivisions", subdivisions);
}

static void adapt_anchors(edit *head, const kiln_head *layout, const kiln_adaptation *adaptation)
{
    if (layout->kind == KILN_HEAD_REGION)
        kiln_key_fail(&head->keys, nullptr, KILN_UNSUPPORTED,
                      "has its anchors in cells, not in pixels");
    if (adaptation->anchor_count != layout->anchor_count)
        kiln_key_fail(&head->keys, "anchors", KILN_INVALID, "has %d anchors, but %d were given",
                      layout->anchor_count, adaptation->anchor_count);
    if (head->keys.status) return;
    char text[KILN_MAX_ANCHORS * 32];
    for (int i = 0, used = 0; i < layout->anchor_count; i++)
        used += kiln_format(text + used, sizeof text - used, "%s%.4g,%.4g", i ? "," : "",
                            adaptation->anchors[i][0], adaptation->anchors[i][1]);
    set_text(head, "anchors", text);
}

static kiln_status adapt_head(kiln_cfg *cfg, int layer, const kiln_adaptation *adaptation,
                              kiln_error *err)
{
    edit head = edit_of(cfg, layer);
    kiln_head layout = {.kind = kiln_section_kind_of(cfg, layer)->head};
    kiln_read_head_layout(&head.keys, &layout);
    if (adaptation->anchors) adapt_anchors(&head, &layout, adaptation);
    if (adaptation->classes) set_number(&head, "classes", adaptation->classes);
    KILN_TRY(kiln_keys_check(&head.keys, err));
    /* With anything else before the head, building says whether its channels fit. */
    if (!adaptation->classes || !kiln_follows_convolution(cfg, layer)) return KILN_OK;
    edit predictor = edit_of(cfg, layer - 1);
    layout.classes = adaptation->classes;
    set_number(&predictor, "filters", layout.slots * kiln_slot_channels(&layout));
    return kiln_keys_check(&predictor.keys, err);
}

static kiln_status adapt_scores(kiln_cfg *cfg, int layer, int classes, kiln_error *err)
{
    edit scoring = edit_of(cfg, layer);
    const bool connected = kiln_section_kind_of(cfg, layer)->lower == kiln_lower_connected;
    /* With one filter it is the cells of the map that are the classes, as on a Go board. */
    if (connected || kiln_key_int(&scoring.keys, "filters", 1, 1, KILN_MAX_CHANNELS) > 1)
        set_number(&scoring, connected ? "output" : "filters", classes);
    return kiln_keys_check(&scoring.keys, err);
}

/* A classifier's crops are in pixels, so they must follow its size to show as much of an image. */
static void adapt_width(edit *net, int width)
{
    const int own = kiln_key_int(&net->keys, "width", width, 0, INT_MAX);
    set_number(net, "width", width);
    if (own == width || own == 0) return;
    rescale_count(net, "min_crop", (double)width / own);
    rescale_count(net, "max_crop", (double)width / own);
}

static kiln_status check_range(const char *what, int value, int most, kiln_error *err)
{
    if (value >= 0 && value <= most) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "the %s must be from 1 to %d, not %d", what, most, value);
}

kiln_status kiln_darknet_adapt(kiln_cfg *cfg, const kiln_model_options *options,
                               const kiln_adaptation *adaptation, kiln_error *err)
{
    KILN_TRY(check_range("width", options->width, KILN_MAX_SIDE, err));
    KILN_TRY(check_range("height", options->height, KILN_MAX_SIDE, err));
    KILN_TRY(check_range("batch", adaptation->batch, KILN_MAX_BATCH, err));
    KILN_TRY(check_range("number of classes", adaptation->classes, KILN_MAX_CLASSES, err));
    KILN_TRY(check_range("number of steps", adaptation->steps, INT_MAX, err));

    edit net = edit_of(cfg, -1);
    if (options->width) adapt_width(&net, options->width);
    if (options->height) set_number(&net, "height", options->height);
    if (adaptation->batch) adapt_batch(&net, adaptation->batch);
    KILN_TRY(kiln_keys_check(&net.keys, err));
    if (adaptation->steps) KILN_TRY(adapt_steps(cfg, adaptation->steps, err));

    if (!adaptation->classes && !adaptation->anchors) return KILN_OK;
    const int scoring = kiln_scoring_layer(cfg);
    if (adaptation->classes && scoring >= 0)
        KILN_TRY(adapt_scores(cfg, scoring, adaptation->classes, err));
    for (int layer = 0; layer < kiln_cfg_layers(cfg); layer++)
        if (kiln_section_kind_of(cfg, layer)->is_head)
            KILN_TRY(adapt_head(cfg, layer, adaptation, err));
    return KILN_OK;
}
