#include "train/stepper.h"

#include "plan/benchmark.h"
#include "train/pass.h"

#include <stdlib.h>

/* What goes to the device before a pass and what comes back after it. */
typedef struct exchange {
    float terms[KILN_MAX_HEADS][KILN_TERM_PITCH];
    kiln_controls controls, update; /* the second only in a step's last pass */
    int32_t picks[];
} exchange;

struct kiln_stepper {
    kiln_model *model;
    kiln_device *device;
    kiln_plan_options options;
    kiln_augmentation augmentation;
    uint64_t seed;
    int passes, images; /* in a step; in a pass */
    kiln_ranks *ranks;
    kiln_portion own; /* passes */
    kiln_crowd crowd;
    kiln_supply *supply;
    kiln_optimiser optimiser;
    KILN_LIST(kiln_pass) sizes; /* the latest last */
    kiln_buffer arena;          /* which all sizes share */
    kiln_buffer on_device, queued;
    size_t exchange_bytes;
    kiln_event done[KILN_STEPS_AHEAD];
};

/* `pass` counts among this rank's own. */
static exchange *exchange_of(const kiln_stepper *s, int step, int pass)
{
    return (exchange *)((char *)s->queued.data +
                        ((size_t)(step % KILN_STEPS_AHEAD) * s->own.count + pass) *
                            s->exchange_bytes);
}

static void drop_plans(kiln_stepper *s)
{
    while (s->sizes.count)
        kiln_plan_free(s->sizes.items[--s->sizes.count].plan);
}

static kiln_status create_pass(kiln_stepper *s, kiln_size size, kiln_tuning tuning, kiln_pass *out,
                               kiln_error *err)
{
    exchange *on_device = s->on_device.data;
    const kiln_image_attr images = {s->images,  s->model->info.channels, size.height,
                                    size.width, s->model->preprocessing, s->augmentation};
    const kiln_pass_targets targets = {s->optimiser.gradients.data, on_device->terms[0]};
    const kiln_plan_options options = {s->options.dtype, true, tuning};
    KILN_TRY(kiln_pass_create(s->model, s->device, &options, &images, &targets, out, err));
    kiln_plan_bind_input(out->plan, KILN_PASS_PICKS, on_device->picks);
    kiln_plan_bind_input(out->plan, KILN_PASS_CONTROLS, &on_device->controls);
    return KILN_OK;
}

/* A fifth is left for validation and the libraries. */
static size_t usable_bytes(const kiln_stepper *s)
{
    return kiln_device_describe(s->device).free_bytes / s->crowd.device / 5 * 4;
}

/* Makes the pass of that size the last in the list. */
static kiln_status choose_size(kiln_stepper *s, kiln_size size, kiln_error *err)
{
    for (size_t i = s->sizes.count; i-- > 0;) {
        const kiln_pass pass = s->sizes.items[i];
        if (pass.size.width != size.width || pass.size.height != size.height) continue;
        s->sizes.items[i] = s->sizes.items[s->sizes.count - 1];
        s->sizes.items[s->sizes.count - 1] = pass;
        return KILN_OK;
    }
    if (!KILN_RESERVE(s->sizes, s->sizes.count + 1)) return kiln_out_of_memory(err);
    kiln_pass pass;
    KILN_TRY(create_pass(s, size, s->options.tuning, &pass, err));
    const size_t arena = kiln_plan_arena_bytes(pass.plan);
    if (arena > s->arena.bytes || kiln_plan_bytes(pass.plan) - arena > usable_bytes(s) / 4)
        drop_plans(s);
    s->sizes.items[s->sizes.count++] = pass;
    if (arena > s->arena.bytes) {
        kiln_buffer_release(&s->arena);
        KILN_TRY(kiln_buffer_create(s->device, KILN_DEVICE_MEMORY, arena, &s->arena, err));
    }
    return kiln_plan_allocate(pass.plan, s->arena.data, err);
}

/* Splits the batch into the fewest passes that fit at the largest size. */
static kiln_status fit_memory(kiln_stepper *s, int batch, const kiln_notices *notices,
                              kiln_error *err)
{
    const int asked = s->passes;
    const size_t usable = usable_bytes(s);
    for (;; s->passes++) {
        if (batch % s->passes) continue;
        s->images = batch / s->passes;
        kiln_pass pass;
        const kiln_status status =
            create_pass(s, kiln_size_at(s->model, s->seed, 1), KILN_TUNE_NEVER, &pass, err);
        if (status && (status != KILN_UNSUPPORTED || s->images == 1)) return status;
        const size_t total = s->passes > 1 ? s->optimiser.gradients.bytes : 0;
        const size_t needed =
            status ? SIZE_MAX
                   : kiln_plan_bytes(pass.plan) + kiln_supply_bytes(s->supply, s->images) + total;
        kiln_plan_free(pass.plan);
        if (needed <= usable) break;
        if (s->images == 1)
            return kiln_fail(err, KILN_NO_MEMORY,
                             "training needs %.1f GB for one image of %dx%d, but %.1f GB are free; "
                             "use a smaller size",
                             (double)needed / 1e9, pass.size.width, pass.size.height,
                             (double)usable / 1e9);
    }
    KILN_TRY(kiln_ranks_merge(s->ranks, KILN_MOST_OF_INTS, &s->passes, 1, err));
    if (s->passes != asked)
        kiln_notify(notices,
                    "to fit the %.1f GB that are free, each batch of %d runs in %d passes of %d "
                    "images, which share batch statistics",
                    (double)usable / 1e9, batch, s->passes, batch / s->passes);
    return KILN_OK;
}

/* A rank takes whole passes, so that no batch statistics span ranks. */
static kiln_status divide_batch(kiln_stepper *s, int batch, const kiln_stepper_options *options,
                                kiln_error *err)
{
    const int ranks = kiln_rank_count(s->ranks);
    if (ranks > batch)
        return kiln_fail(err, KILN_INVALID,
                         "a batch of %d is too small for %d ranks; use fewer, or a larger batch",
                         batch, ranks);
    const int asked = options->passes ? options->passes : s->model->recipe.subdivisions;
    for (s->passes = KILN_MAX(asked, ranks); batch % s->passes;)
        s->passes++;
    if (s->passes != asked)
        kiln_notify(&options->notices,
                    "to give each of %d ranks a share, each batch of %d runs in %d passes of %d "
                    "images, which share batch statistics, as with subdivisions=%d",
                    ranks, batch, s->passes, batch / s->passes, s->passes);
    if (!options->passes) KILN_TRY(fit_memory(s, batch, &options->notices, err));
    if (s->passes % ranks)
        kiln_notify(&options->notices,
                    "%d passes do not divide evenly among %d ranks, so some ranks will wait",
                    s->passes, ranks);
    s->images = batch / s->passes;
    s->own = kiln_portion_of(s->ranks, s->passes);
    return kiln_supply_begin(
        s->supply, (kiln_portion){s->own.first * s->images, s->own.count * s->images}, err);
}

/* Darknet drops the boxes past `max`, which teaches that they are background. */
static int most_boxes(const kiln_supply_options *supply, const kiln_augmentation *a)
{
    int most = 1;
    for (size_t i = 0; i < supply->count; i++)
        most = KILN_MAX(most, supply->samples[i].label_count);
    return most * kiln_most_layers(a);
}

static kiln_status set_up(kiln_stepper *s, const kiln_stepper_options *options, kiln_error *err)
{
    const kiln_recipe *recipe = &s->model->recipe;
    if (recipe->obstacle.message[0])
        return kiln_fail(err, KILN_UNSUPPORTED, "%s", recipe->obstacle.message);
    KILN_TRY(kiln_device_dtype(s->device, options->precision, true, &s->options.dtype, err));
    kiln_supply_options supply = options->supply;
    KILN_TRY(kiln_ranks_crowd(s->ranks, s->device, &s->crowd, err));
    supply.crowd = s->crowd;
    const int batch = s->model->recipe.batch =
        recipe->batch / recipe->subdivisions * recipe->subdivisions;
    s->augmentation = recipe->augmentation;
    s->augmentation.max_boxes = most_boxes(&supply, &s->augmentation);
    supply.augmentation = s->augmentation;
    KILN_TRY(kiln_supply_create(s->device, &supply, &s->supply, err));
    if (kiln_supply_streams(s->supply) && !supply.stream)
        kiln_notify(&options->notices,
                    "the images do not fit in memory, so they are decoded as they are drawn");

    s->exchange_bytes =
        KILN_ROUND_UP(sizeof(exchange) + sizeof(int32_t) * KILN_SCENE_LAYERS * batch, 64);
    KILN_TRY(
        kiln_buffer_zeroed(s->device, KILN_DEVICE_MEMORY, s->exchange_bytes, &s->on_device, err));
    exchange *on_device = s->on_device.data;
    const kiln_optimiser_kind kind = {KILN_OP_UPDATE, recipe->ema_alpha > 0, recipe->adam.used};
    KILN_TRY(kiln_optimiser_init(&s->optimiser, &s->model->params, s->device, kind,
                                 &on_device->update, err));
    KILN_TRY(divide_batch(s, batch, options, err));
    if (s->passes > 1)
        KILN_TRY(kiln_optimiser_expect_passes(&s->optimiser, &on_device->controls, err));
    KILN_TRY(kiln_optimiser_expect_ranks(&s->optimiser, s->ranks, &options->notices, err));
    return kiln_buffer_create(s->device, KILN_PINNED_MEMORY,
                              s->exchange_bytes * KILN_STEPS_AHEAD * s->own.count, &s->queued, err);
}

kiln_status kiln_stepper_create(kiln_model *model, kiln_device *device,
                                const kiln_stepper_options *options, kiln_stepper **out,
                                kiln_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out) return kiln_out_of_memory(err);
    **out = (kiln_stepper){model,
                           device,
                           {.tuning = options->tuning},
                           .seed = options->supply.seed,
                           .ranks = options->ranks};
    const kiln_status status = set_up(*out, options, err);
    if (status) {
        kiln_stepper_free(*out);
        *out = nullptr;
    }
    return status;
}

void kiln_stepper_free(kiln_stepper *s)
{
    if (!s) return;
    kiln_optimiser_release(&s->optimiser); /* first: its sums may hold up the device */
    drop_plans(s);
    free(s->sizes.items);
    kiln_supply_free(s->supply);
    kiln_buffer_release(&s->arena);
    kiln_buffer_release(&s->on_device);
    kiln_buffer_release(&s->queued);
    for (int i = 0; i < KILN_STEPS_AHEAD; i++)
        kiln_event_release(&s->done[i]);
    free(s);
}

kiln_status kiln_stepper_queue(kiln_stepper *s, int step, kiln_error *err)
{
    kiln_event *done = &s->done[step % KILN_STEPS_AHEAD];
    KILN_TRY(kiln_event_await(done, err));
    KILN_TRY(choose_size(s, kiln_size_at(s->model, s->seed, step), err));
    kiln_plan *plan = s->sizes.items[s->sizes.count - 1].plan;
    const kiln_recipe *recipe = &s->model->recipe;
    for (int i = 0; i < s->own.count; i++) {
        const int pass = s->own.first + i;
        exchange *mine = exchange_of(s, step, i);
        mine->controls = kiln_pass_controls(recipe, s->seed, step, pass, s->passes);
        mine->controls.first_pass = i == 0;
        if (i + 1 == s->own.count)
            mine->update = kiln_step_controls(recipe, s->seed, step, s->passes);
        KILN_TRY(kiln_supply_draw(s->supply, step, pass * s->images, s->images, mine->picks, err));
        kiln_plan_bind_ragged(plan, KILN_PASS_FRAMES, kiln_supply_frames(s->supply));
        kiln_plan_bind_ragged(plan, KILN_PASS_LABELS, kiln_supply_labels(s->supply));
        KILN_TRY(kiln_device_copy(s->device, s->on_device.data, mine, s->exchange_bytes, err));
        KILN_TRY(kiln_plan_run(plan, err));
        KILN_TRY(kiln_optimiser_gather(&s->optimiser, err));
        KILN_TRY(
            kiln_device_copy(s->device, mine->terms, s->on_device.data, sizeof mine->terms, err));
    }
    KILN_TRY(kiln_optimiser_apply(&s->optimiser, err));
    if (step == kiln_average_due(recipe))
        KILN_TRY(kiln_optimiser_adopt_average(&s->optimiser, err));
    return kiln_event_mark(done, s->device, 0, err);
}

kiln_status kiln_stepper_loss(kiln_stepper *s, int step, double *loss, kiln_error *err)
{
    KILN_TRY(kiln_event_await(&s->done[step % KILN_STEPS_AHEAD], err));
    *loss = 0;
    for (int pass = 0; pass < s->own.count; pass++)
        *loss += kiln_pass_loss(s->sizes.items, exchange_of(s, step, pass)->terms[0]);
    *loss /= (double)s->passes * s->images;
    return kiln_ranks_merge(s->ranks, KILN_SUM_DOUBLES, loss, 1, err);
}

int kiln_stepper_passes(const kiln_stepper *stepper)
{
    return stepper->passes;
}

kiln_optimiser *kiln_stepper_optimiser(kiln_stepper *stepper)
{
    return &stepper->optimiser;
}

kiln_status kiln_stepper_report(kiln_stepper *s, unsigned extras, kiln_timing *out, kiln_error *err)
{
    kiln_plan *plan = s->sizes.items[s->sizes.count - 1].plan;
    out->dtype = s->options.dtype;
    out->device_bytes = kiln_plan_bytes(plan) + kiln_optimiser_bytes(&s->optimiser);
    const kiln_model_info *info = &s->model->info;
    out->input =
        KILN_SHAPE((int64_t)s->images * s->passes, info->channels, info->height, info->width);
    KILN_TRY(kiln_plan_examine(plan, extras, out, err));
    return kiln_plan_examine(s->optimiser.plan, extras, out, err);
}
