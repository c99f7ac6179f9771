/* A fit: its epochs, its log and its checkpoint, whose steps are epochs. */
#include "base/clock.h"
#include "base/text.h"
#include "train/folder.h"
#include "train/log.h"
#include "train/schedule.h"
#include "train/sequential/policy.h"
#include "train/sequential/sweep.h"

#include <inttypes.h>

typedef struct fit {
    kiln_sequential *model;
    kiln_fit_options options;
    kiln_sweep *training, *validation;
    kiln_schedule schedule;
    kiln_plateau plateau;
    kiln_epoch done;
    bool writes;
    kiln_run_folder folder;
    kiln_path checkpoint;
    kiln_log log;
    char identity[128]; /* what a resumed fit must keep */
} fit;

static kiln_status save(fit *f, kiln_error *err)
{
    char plateau[96];
    kiln_format(plateau, sizeof plateau, "%.17g %.17g %d", f->schedule.learning_rate,
                f->plateau.best, f->plateau.waited);
    const kiln_run_state state = {f->options.seed,
                                  .progress = {f->done.epoch, .seconds = f->done.seconds},
                                  .notes = {[1] = {"fit", f->identity}, {"plateau", plateau}}};
    return kiln_sequential_write(f->model, f->checkpoint.text, state,
                                 kiln_sweep_optimiser(f->training), err);
}

static kiln_status restore(fit *f, const kiln_safetensors *file, kiln_error *err)
{
    const char *identity = kiln_safetensors_metadata(file, "fit"),
               *plateau = kiln_safetensors_metadata(file, "plateau");
    if (!identity || !plateau)
        return kiln_fail(err, KILN_BAD_FILE, "it is not the checkpoint of a fit");
    if (strcmp(identity, f->identity) != 0)
        return kiln_fail(err, KILN_INVALID, "it is from a fit with %.128s, but this has %s",
                         identity, f->identity);
    kiln_run_state state;
    KILN_TRY(kiln_sequential_restore(f->model, file, &state, err));
    f->done.epoch = state.progress.step;
    f->done.seconds = state.progress.seconds;
    char *rest;
    const double rate = kiln_parse_number(plateau, &rest);
    if (f->options.schedule.policy == KILN_RATE_PLATEAU) f->schedule.learning_rate = rate;
    f->plateau.best = kiln_parse_number(rest, &rest);
    f->plateau.waited = (int)fmin(fmax(kiln_parse_number(rest, nullptr), 0), f->done.epoch);
    return kiln_checkpoint_restore_optimiser(file, kiln_sweep_optimiser(f->training), err);
}

static kiln_status resume(fit *f, kiln_error *err)
{
    kiln_safetensors *file;
    KILN_TRY(kiln_safetensors_open(f->checkpoint.text, &file, err));
    const kiln_status status = restore(f, file, err);
    if (status) kiln_error_prefix(err, "%s: ", f->checkpoint.text);
    kiln_safetensors_close(file);
    return status;
}

static kiln_status open_folder(fit *f, kiln_error *err)
{
    const kiln_fit_options *o = &f->options;
    KILN_TRY(kiln_path_format(&f->checkpoint, err, "%s/" KILN_CHECKPOINT_NAME, o->folder));
    kiln_format(f->identity, sizeof f->identity,
                "loss %d, method %d, seed %" PRIu64 " and %d batches of %d", o->loss,
                o->optimiser.method, o->seed, kiln_sweep_steps(f->training), o->batch);
    f->writes = kiln_rank(o->ranks) == 0;
    if (f->writes) KILN_TRY(kiln_folder_claim(&f->folder, o->folder, o->resume, err));
    if (o->resume) KILN_TRY(resume(f, err));
    if (!f->writes) return KILN_OK;
    if (!o->resume) KILN_TRY(save(f, err));
    return kiln_log_open(&f->log, o->folder, f->done.epoch, err);
}

static kiln_status set_up(fit *f, kiln_examples examples, kiln_error *err)
{
    const kiln_fit_options *o = &f->options;
    KILN_TRY(kiln_settle_options(&f->options, err));
    KILN_TRY(kiln_ranks_spread_params(o->ranks, &f->model->params, err));
    KILN_TRY(kiln_sweep_create(f->model, KILN_TO_LEARN, examples, o, &f->training, err));
    const int steps = kiln_sweep_steps(f->training);
    if (o->epochs > INT_MAX / steps)
        return kiln_fail(err, KILN_UNSUPPORTED, "a fit has at most %d steps", INT_MAX);
    if (o->validation.inputs || o->validation.targets) {
        const kiln_status status =
            kiln_sweep_create(f->model, KILN_TO_EVALUATE, o->validation, o, &f->validation, err);
        if (status) kiln_error_prefix(err, "validation: ");
        KILN_TRY(status);
    }
    f->schedule = kiln_schedule_of(o, steps);
    f->done.epochs = o->epochs;
    if (o->folder) KILN_TRY(open_folder(f, err));
    return kiln_ranks_agree(o->ranks, err,
                            "loss %d, method %d, rate %g, policy %d, seed %" PRIu64
                            " and epoch %d of %d, %s validation",
                            o->loss, o->optimiser.method, o->optimiser.rate, o->schedule.policy,
                            o->seed, f->done.epoch, o->epochs, f->validation ? "with" : "without");
}

static kiln_status log_epoch(fit *f, kiln_error *err)
{
    const kiln_epoch *e = &f->done;
    char line[320], validation[96] = "";
    if (f->validation)
        kiln_format(validation, sizeof validation, ",\"valid_loss\":%.7g,\"valid_accuracy\":%.5f",
                    e->validation.loss, e->validation.accuracy);
    kiln_format(line, sizeof line,
                "{\"epoch\":%d,\"loss\":%.7g,\"accuracy\":%.5f,\"rate\":%.7g,\"seconds\":%.3f%s}\n",
                e->epoch, e->training.loss, e->training.accuracy, e->rate, e->seconds, validation);
    return kiln_log_write(&f->log, line, err);
}

static kiln_status run_epoch(fit *f, kiln_error *err)
{
    const kiln_fit_options *o = &f->options;
    kiln_epoch *e = &f->done;
    const double start = kiln_now();
    const int steps = kiln_sweep_steps(f->training);
    for (int step = 0; step < steps; step++) {
        const int before = e->epoch * steps + step;
        e->rate = kiln_rate_at(&f->schedule, o->seed, before);
        *kiln_sweep_descent(f->training, step) =
            kiln_descent_at(&o->optimiser, e->rate, before + 1);
    }
    KILN_TRY(kiln_sweep_run(f->training, e->epoch++, &e->training, err));
    if (f->validation) KILN_TRY(kiln_sweep_run(f->validation, 0, &e->validation, err));
    if (!isfinite(e->training.loss) || !isfinite(e->validation.loss))
        return kiln_fail(err, KILN_NOT_FINITE,
                         "the loss is not finite in epoch %d; the likely cause is a rate that is "
                         "too high, or inputs that are large or not finite",
                         e->epoch);
    if (o->schedule.policy == KILN_RATE_PLATEAU)
        f->schedule.learning_rate =
            kiln_plateau_rate(&f->plateau, &o->schedule, f->schedule.learning_rate,
                              f->validation ? e->validation.loss : e->training.loss);
    e->seconds += kiln_now() - start;
    if (!f->writes) return KILN_OK;
    KILN_TRY(log_epoch(f, err));
    return save(f, err);
}

static kiln_status run(fit *f, kiln_examples examples, kiln_error *err)
{
    const kiln_fit_options *o = &f->options;
    KILN_TRY(set_up(f, examples, err));
    for (int stopping = false; !stopping && f->done.epoch < f->done.epochs;) {
        KILN_TRY(run_epoch(f, err));
        stopping = o->on_epoch && !o->on_epoch(o->context, &f->done);
        KILN_TRY(kiln_ranks_merge(o->ranks, KILN_MOST_OF_INTS, &stopping, 1, err));
    }
    return KILN_OK;
}

kiln_status kiln_sequential_fit(kiln_sequential *model, kiln_examples examples,
                                const kiln_fit_options *options, kiln_epoch *last, kiln_error *err)
{
    fit f = {model, *options, .plateau = {INFINITY}};
    const kiln_status status = kiln_ranks_settle(options->ranks, run(&f, examples, err), err);
    if (last) *last = f.done;
    kiln_log_close(&f.log);
    kiln_sweep_free(f.training);
    kiln_sweep_free(f.validation);
    kiln_folder_release(&f.folder);
    return status;
}
