/* A training run: its start or resumption, its loop, validation and saving. */
#include "base/clock.h"
#include "base/text.h"
#include "data/agreement.h"
#include "train/checkpoint.h"
#include "train/folder.h"
#include "train/keeper.h"
#include "train/log.h"
#include "train/schedule.h"
#include "train/stepper.h"
#include "train/tailor.h"
#include "train/validator.h"

#include <inttypes.h>

enum {
    VALIDATIONS = 10,
    LONGEST_INTERVAL = 1000,
    SECONDS_BETWEEN_SAVES = 60,
    TUNED_FROM_STEPS = 5000
};

typedef struct run {
    const kiln_dataset *dataset;
    kiln_device *device;
    const kiln_train_options *options;
    const kiln_keeper *keeper; /* if not NULL, it stands in for the folder and for validation */
    bool leads;                /* rank 0 alone validates and writes */
    kiln_run_folder folder;
    kiln_path checkpoint;
    kiln_model *model;
    kiln_stepper *stepper;
    kiln_validator validator;
    kiln_log log;
    kiln_run_state state;
    double started, saved, validating; /* the last is a total of seconds */
    int stopping;
    kiln_precision precision;
    char data_mark[24];
} run;

/* Each rank has read the data and made the model for itself. */
static kiln_status align_ranks(run *r, kiln_error *err)
{
    kiln_ranks *ranks = r->options->ranks;
    const kiln_run_state *state = &r->state;
    if (!r->keeper) KILN_TRY(kiln_ranks_agree(ranks, err, "the folder %s", r->options->folder));
    KILN_TRY(kiln_ranks_agree(ranks, err, "training data with the hash %s", r->data_mark));
    KILN_TRY(kiln_ranks_agree(ranks, err, "a %s", r->device->backend->is_host ? "CPU" : "GPU"));
    KILN_TRY(kiln_ranks_agree(
        ranks, err,
        "seed %" PRIu64 ", step %d of %d, batch %d, size %dx%d and model hashes %" PRIu64
        " and %" PRIu64,
        state->seed, state->progress.step, state->progress.steps, r->model->recipe.batch,
        r->model->info.width, r->model->info.height, state->origin.model, state->origin.weights));
    return kiln_ranks_spread_params(ranks, &r->model->params, err);
}

static kiln_status create_stepper(run *r, kiln_error *err)
{
    const kiln_train_options *o = r->options;
    const int steps = r->state.progress.steps = r->model->recipe.schedule.max_batches;
    r->state.progress.classifies = !r->model->info.is_detector;
    if (steps < 1)
        return kiln_fail(err, KILN_INVALID,
                         "the model's cfg has no max_batches; say how many steps to train for");
    KILN_TRY(align_ranks(r, err));
    const bool repays =
        o->tuning == KILN_TUNE_CACHED && steps - r->state.progress.step >= TUNED_FROM_STEPS;
    kiln_stepper_options stepping = {{.seed = r->state.seed,
                                      .first_step = r->state.progress.step + 1,
                                      .last_step = steps,
                                      .stream = o->stream},
                                     r->precision,
                                     repays ? KILN_TUNE_NOW : o->tuning,
                                     r->state.passes,
                                     o->notices,
                                     o->ranks};
    stepping.supply.samples = kiln_dataset_samples(r->dataset, KILN_TRAIN, &stepping.supply.count);
    KILN_TRY(kiln_stepper_create(r->model, r->device, &stepping, &r->stepper, err));
    r->state.passes = kiln_stepper_passes(r->stepper);
    return KILN_OK;
}

static kiln_status diverged(int step, kiln_error *err)
{
    return kiln_fail(err, KILN_NOT_FINITE,
                     "training diverged at step %d; the likely cause is a learning_rate that is "
                     "too high for this batch, or a burn_in "
                     "that is too short. The files saved before then are kept",
                     step);
}

static kiln_status save_model(run *r, const char *folder, kiln_error *err)
{
    kiln_params *params = &r->model->params;
    KILN_TRY(kiln_params_fetch(params, err));
    if (!kiln_params_finite(params)) return diverged(r->state.progress.step, err);
    r->model->images_seen = (uint64_t)r->state.progress.step * r->model->recipe.batch;
    if (r->keeper) return r->keeper->keep(r->keeper->context, r->model, &r->state.progress, err);
    return kiln_model_save(r->model, folder, err);
}

static kiln_status save(run *r, kiln_error *err)
{
    if (!r->leads) return KILN_OK;
    KILN_TRY(save_model(r, r->options->folder, err));
    if (r->keeper) return KILN_OK;
    r->state.notes[0] = (kiln_metadata){"data_hash", r->data_mark};
    r->state.notes[1] =
        (kiln_metadata){"precision", r->precision == KILN_PRECISION_F32 ? "f32" : "auto"};
    KILN_TRY(kiln_log_sync(&r->log, err));
    KILN_TRY(kiln_checkpoint_write(r->checkpoint.text, &r->state,
                                   kiln_stepper_optimiser(r->stepper), err));
    r->saved = kiln_now();
    return KILN_OK;
}

static kiln_status go_on_from_weights(run *r, kiln_error *err)
{
    const kiln_recipe *recipe = &r->model->recipe;
    const uint64_t step = r->model->images_seen / recipe->batch;
    if (step && step >= (uint64_t)recipe->schedule.max_batches)
        return kiln_fail(err, KILN_INVALID,
                         "%s has had %" PRIu64 " iterations, and max_batches is %d, so none are "
                         "left; raise max_batches, or count from 0 with -clear",
                         r->options->weights, step, recipe->schedule.max_batches);
    r->state.progress.step = (int)step;
    return KILN_OK;
}

/* Saving step 0 proves that the folder takes the files, and lets any run be resumed. */
static kiln_status begin(run *r, kiln_error *err)
{
    KILN_TRY(kiln_tailor_model(r->dataset, r->device, r->options, &r->model, err));
    KILN_TRY(kiln_mark_origin(kiln_model_to_train(r->dataset, r->device, r->options),
                              r->options->weights, &r->state.origin, err));
    r->state.seed = r->options->seed;
    if (r->keeper && r->keeper->goes_on) KILN_TRY(go_on_from_weights(r, err));
    KILN_TRY(create_stepper(r, err));
    const kiln_status status = save(r, err);
    if (status) kiln_folder_clear(&r->folder);
    return status;
}

static kiln_status check_same_run(const run *r, kiln_error *err)
{
    const kiln_train_options *o = r->options;
    const kiln_model *model = r->model;
    const bool differs = (o->steps && o->steps != model->recipe.schedule.max_batches) ||
                         (o->batch && o->batch != model->recipe.batch) ||
                         (o->width && o->width != model->info.width) ||
                         (o->height && o->height != model->info.height) ||
                         (o->seed && o->seed != r->state.seed) ||
                         model->recipe.batch / model->recipe.subdivisions *
                             model->recipe.subdivisions % r->state.passes;
    if (differs)
        return kiln_fail(err, KILN_INVALID,
                         "a resumed run keeps its steps, batch, size and seed; to change them, "
                         "start a new run from %s/model.weights",
                         o->folder);
    KILN_TRY(kiln_require_origin(o, &r->state.origin, err));
    return kiln_classes_agree(&model->info, kiln_dataset_classes(r->dataset),
                              kiln_dataset_names(r->dataset), err);
}

static kiln_status restore_notes(run *r, const kiln_safetensors *file, kiln_error *err)
{
    const char *data = kiln_safetensors_metadata(file, "data_hash"),
               *precision = kiln_safetensors_metadata(file, "precision");
    if (!r->precision && precision && strcmp(precision, "f32") == 0)
        r->precision = KILN_PRECISION_F32;
    if (data && strcmp(data, r->data_mark) == 0) return KILN_OK;
    return kiln_fail(err, KILN_INVALID,
                     "the run in %s trained on other images or labels; to learn from these, start "
                     "a new run from its model.weights",
                     r->options->folder);
}

static kiln_status resume(run *r, kiln_error *err)
{
    kiln_safetensors *file;
    KILN_TRY(kiln_safetensors_open(r->checkpoint.text, &file, err));
    kiln_status status = kiln_model_load(
        r->options->folder, &(kiln_model_options){.policy = KILN_WEIGHTS_START}, &r->model, err);
    if (!status) {
        status = kiln_checkpoint_restore_model(file, &r->model->params, &r->state, err);
        if (status) kiln_error_prefix(err, "%s: ", r->checkpoint.text);
    }
    if (!status) status = check_same_run(r, err);
    if (!status) status = restore_notes(r, file, err);
    if (!status) status = create_stepper(r, err);
    if (!status)
        status = kiln_checkpoint_restore_optimiser(file, kiln_stepper_optimiser(r->stepper), err);
    kiln_safetensors_close(file);
    return status;
}

static kiln_status validate(run *r, kiln_error *err)
{
    if (!r->leads || kiln_dataset_require(r->dataset, KILN_VALID, nullptr)) return KILN_OK;
    const double start = kiln_now();
    const int images = r->model->recipe.batch / r->state.passes;
    const kiln_run_options options = {r->device->backend->is_host ? 1 : KILN_MIN(images, 16),
                                      r->precision == KILN_PRECISION_F32 ? KILN_PRECISION_F32
                                                                         : KILN_PRECISION_AUTO};
    const kiln_status status = kiln_validate(&r->validator, r->model, r->device, &options,
                                             r->dataset, &r->state.progress, err);
    if (status) return status == KILN_NOT_FINITE ? diverged(r->state.progress.step, err) : status;
    r->validating += kiln_now() - start;
    return KILN_OK;
}

static kiln_status keep_if_best(run *r, double score, kiln_error *err)
{
    kiln_progress *p = &r->state.progress;
    if (score == 0 || score < p->best_score) return KILN_OK;
    kiln_path folder;
    KILN_TRY(kiln_path_format(&folder, err, "%s/" KILN_BEST_NAME, r->options->folder));
    KILN_TRY(kiln_make_folder(folder.text, err));
    KILN_TRY(save_model(r, folder.text, err));
    p->best_step = p->step;
    p->best_score = score;
    return KILN_OK;
}

/* Validation is left out when it would take more than about a tenth of the time. */
static bool validation_due(const run *r, int step)
{
    const int steps = r->state.progress.steps;
    const int interval = KILN_MAX(1, KILN_MIN(steps / VALIDATIONS, LONGEST_INTERVAL));
    return step == steps ||
           (step % interval == 0 && r->validating <= (kiln_now() - r->started) / 10);
}

static bool saving_due(const run *r, int step)
{
    const bool due = r->keeper ? r->keeper->is_due(r->keeper->context, step)
                               : kiln_now() - r->saved > SECONDS_BETWEEN_SAVES;
    return due || step == r->state.progress.steps;
}

static kiln_status report_next_step(run *r, bool validates, kiln_error *err)
{
    kiln_progress *p = &r->state.progress;
    p->step++;
    p->validated = false;
    p->rate = kiln_rate_at(&r->model->recipe.schedule, r->state.seed, p->step);
    KILN_TRY(kiln_stepper_loss(r->stepper, p->step, &p->loss, err));
    if (!isfinite(p->loss)) return diverged(p->step, err);
    const kiln_status validation = validates ? validate(r, err) : KILN_OK;
    if (validation == KILN_NOT_FINITE) return validation;
    p->seconds = kiln_now() - r->started;
    if (r->log.stream) KILN_TRY(kiln_log_append(&r->log, p, err));
    if (validation) { /* the training itself is sound, so it is kept */
        KILN_TRY(save(r, err));
        return validation;
    }
    if (p->validated) KILN_TRY(keep_if_best(r, p->classifies ? p->top1 : p->map50, err));
    if (r->options->on_progress && !r->options->on_progress(r->options->context, p))
        r->stopping = true;
    return kiln_ranks_merge(r->options->ranks, KILN_MOST_OF_INTS, &r->stopping, 1, err);
}

static kiln_status loop(run *r, kiln_error *err)
{
    const kiln_progress *p = &r->state.progress;
    const int lead = r->device->backend->is_host ? 0 : KILN_STEPS_AHEAD - 1;
    if (p->step >= p->steps) return validate(r, err);
    r->saved = kiln_now();
    r->started = r->saved - p->seconds;
    for (int step = p->step + 1; step <= p->steps && !r->stopping; step++) {
        KILN_TRY(kiln_stepper_queue(r->stepper, step, err));
        /* These follow the clock, so rank 0 decides for all. */
        struct {
            bool validates, saves;
        } due = {!r->keeper && validation_due(r, step), saving_due(r, step)};
        KILN_TRY(kiln_ranks_spread(r->options->ranks, &due, sizeof due, err));
        while (p->step < step - (due.validates || due.saves || r->stopping ? 0 : lead))
            KILN_TRY(report_next_step(r, due.validates && p->step + 1 == step, err));
        /* A run that resumed without knowing its best score would replace that model. */
        if (due.saves || r->stopping || p->best_step == step) KILN_TRY(save(r, err));
    }
    return KILN_OK;
}

static kiln_status train(run *r, kiln_error *err)
{
    const kiln_train_options *o = r->options;
    if ((!r->keeper && !o->folder) || o->steps < 0 || o->batch < 0)
        return kiln_fail(err, KILN_INVALID,
                         "training needs a folder, and steps and a batch that are not negative");
    kiln_format(r->data_mark, sizeof r->data_mark, "%" PRIu64, kiln_mark_data(r->dataset));
    KILN_TRY(kiln_dataset_require(r->dataset, KILN_TRAIN, err));
    const bool writes = r->leads && !r->keeper;
    if (!r->keeper)
        KILN_TRY(kiln_path_format(&r->checkpoint, err, "%s/" KILN_CHECKPOINT_NAME, o->folder));
    if (writes) KILN_TRY(kiln_folder_claim(&r->folder, o->folder, o->resume, err));
    KILN_TRY(o->resume ? resume(r, err) : begin(r, err));
    if (writes) KILN_TRY(kiln_log_open(&r->log, o->folder, r->state.progress.step, err));
    KILN_TRY(loop(r, err));
    return kiln_ranks_spread(o->ranks, &r->state.progress, sizeof r->state.progress, err);
}

kiln_status kiln_train_kept(const kiln_dataset *dataset, kiln_device *device,
                            const kiln_train_options *options, const kiln_keeper *keeper,
                            kiln_progress *last, kiln_error *err)
{
    run r = {dataset,
             device,
             options,
             keeper,
             kiln_rank(options->ranks) == 0,
             .precision = options->precision};
    const kiln_status status = kiln_ranks_settle(options->ranks, train(&r, err), err);
    if (last) *last = r.state.progress;
    kiln_log_close(&r.log);
    kiln_validator_release(&r.validator);
    kiln_stepper_free(r.stepper);
    kiln_model_free(r.model);
    kiln_folder_release(&r.folder);
    return status;
}

kiln_status kiln_train(const kiln_dataset *dataset, kiln_device *device,
                       const kiln_train_options *options, kiln_progress *last, kiln_error *err)
{
    return kiln_train_kept(dataset, device, options, nullptr, last, err);
}
