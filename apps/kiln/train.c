#include "train.h"

#include "base/clock.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "cli/naming.h"
#include "cli/progress.h"
#include "cli/setup.h"
#include "commands.h"
#include "draw/chart.h"
#include "train/folder.h"
#include "train/ranks.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

static const char runs_folder[] = "runs", run_stem[] = "train";

/* The chart is drawn from the whole log, so a long run draws it less often. */
static const double least_chart_seconds = 30, most_chart_share = 0.005;

static bool speaks(const arguments *args)
{
    return kiln_rank(args->ranks) == 0;
}

static kiln_notices notices_for(const arguments *args)
{
    return speaks(args) ? printed_notices() : (kiln_notices){};
}

typedef struct watcher {
    bool shows;
    const char *folder;
    progress bar;
    int steps;
    double loss_sum; /* since progress was last shown */
    int loss_count;
    double score; /* the latest; NAN before the first */
    double next_chart_time;
} watcher;

static void show_progress(watcher *w, const kiln_progress *now)
{
    char note[64];
    const double loss = w->loss_sum / w->loss_count;
    const int decimals = loss < 9.9995 ? 3 : loss < 99.995 ? 2 : loss < 999.95;
    const int length = snprintf(note, sizeof note, "loss %5.*f", decimals, fmin(loss, 1e12));
    if (!isnan(w->score))
        snprintf(note + length, sizeof note - length, "  %s %.3f",
                 now->classifies ? "top-1" : "mAP@0.5", w->score);
    progress_show(&w->bar, now->step, now->steps, note);
    w->loss_sum = 0;
    w->loss_count = 0;
}

static void refresh_chart(watcher *w)
{
    const double began = kiln_now();
    if (began < w->next_chart_time) return;
    /* Not worth ending a run for. If the cause lasts, the final chart reports it. */
    chart_save(w->folder, w->steps, nullptr);
    w->next_chart_time = began + fmax(least_chart_seconds, (kiln_now() - began) / most_chart_share);
}

static bool on_progress(void *context, const kiln_progress *now)
{
    watcher *w = context;
    w->steps = now->steps;
    w->loss_sum += now->loss;
    w->loss_count++;
    if (now->validated) w->score = now->classifies ? now->top1 : now->map50;
    if (w->shows && progress_is_due(&w->bar, now->step)) {
        show_progress(w, now);
        refresh_chart(w);
    }
    return !interrupted();
}

static kiln_status train_on(const arguments *args, const kiln_dataset *dataset, kiln_device *device,
                            kiln_progress *last, kiln_error *err)
{
    watcher w = {.shows = speaks(args),
                 .folder = args->out,
                 .bar = progress_start("step"),
                 .score = NAN,
                 .next_chart_time = kiln_now() + least_chart_seconds};
    const kiln_run_options run = run_options(args);
    const kiln_train_options options = {
        .model = args->model,
        .weights = args->weights,
        .folder = args->out,
        .steps = args->steps,
        .batch = run.batch,
        .width = args->size.width,
        .height = args->size.height,
        .seed = args->seed,
        .precision = run.precision,
        .tuning = run.tuning,
        .resume = args->resume,
        .stream = args->stream,
        .notices = notices_for(args),
        .on_progress = on_progress,
        .context = &w,
        .ranks = args->ranks,
    };
    interrupts_defer();
    const kiln_status status = kiln_train(dataset, device, &options, last, err);
    interrupts_restore();
    if (!w.shows) return status;
    clear_status();
    if (status == KILN_NOT_FINITE) chart_save(args->out, w.steps, nullptr);
    return status ? status : chart_save(args->out, last->steps, err);
}

static void announce(const arguments *args, const kiln_dataset *dataset, kiln_device *device)
{
    size_t training, validating;
    kiln_dataset_samples(dataset, KILN_TRAIN, &training);
    kiln_dataset_samples(dataset, KILN_VALID, &validating);
    print_line(stderr, "Data:     %s to train on, %s to validate, %s%s",
               count_of(training, "image").text, format_count(validating).text,
               count_of(kiln_dataset_classes(dataset), "class").text,
               kiln_dataset_has_boxes(dataset) ? "" : " of whole images");
    print_line(stderr, "Device:   %s", label_device(device).text);
    if (kiln_rank_count(args->ranks) > 1)
        print_line(stderr, "Ranks:    %d, of which this is the first",
                   kiln_rank_count(args->ranks));
    print_line(stderr, "Folder:   %s", args->out);
}

kiln_status train_and_chart(const arguments *args, const char *data, kiln_progress *last,
                            kiln_error *err)
{
    const kiln_notices notices = notices_for(args);
    kiln_dataset *dataset = nullptr;
    kiln_device *device = nullptr;
    kiln_status status = kiln_dataset_open_checked(data, &notices, &dataset, err);
    if (!status)
        status = kiln_ranks_open_device(args->ranks, args->device, args->threads, &device, err);
    if (!status) {
        if (speaks(args)) announce(args, dataset, device);
        status = train_on(args, dataset, device, last, err);
    }
    kiln_device_free(device);
    kiln_dataset_free(dataset);
    if (status || last->step >= last->steps) return status;
    return kiln_fail(err, KILN_INVALID,
                     "stopped at step %d of %d; go on with: %s train %s --out %s --resume",
                     last->step, last->steps, shell_word(program_invocation_name).text,
                     shell_word(data).text, shell_word(args->out).text);
}

void print_training(const kiln_progress *last, FILE *stream)
{
    char score[64] = "";
    if (last->validated && last->classifies)
        snprintf(score, sizeof score, ": top-1 accuracy %.3f", last->top1);
    else if (last->validated)
        snprintf(score, sizeof score, ": mAP@0.5 %.3f, mAP@0.5:0.95 %.3f", last->map50,
                 last->map50_95);
    print_line(stream, "Trained for %s in %s%s", count_of(last->step, "step").text,
               format_duration(last->seconds).text, score);
}

json_t *training_json(const kiln_progress *last, const char *folder)
{
    const bool has_map = last->validated && !last->classifies;
    const bool has_accuracy = last->validated && last->classifies;
    return json_pack("{si so so so so so so so}", "steps", last->step, "seconds",
                     json_rounded(last->seconds, 3), "map50",
                     json_rounded(has_map ? last->map50 : NAN, 6), "map50_95",
                     json_rounded(has_map ? last->map50_95 : NAN, 6), "top1",
                     json_rounded(has_accuracy ? last->top1 : NAN, 6), "top5",
                     json_rounded(has_accuracy ? last->top5 : NAN, 6), "loss",
                     json_rounded(last->loss, 6), "folder", json_text(folder));
}

static kiln_status train(const arguments *given, report *results, kiln_error *err)
{
    arguments args = *given;
    kiln_path folder = {};
    if (!args.out) {
        if (speaks(&args))
            KILN_TRY((args.resume ? find_latest_run_folder
                                  : create_run_folder)(runs_folder, run_stem, &folder, err));
        args.out = folder.text;
    }
    kiln_progress last = {};
    kiln_status status = kiln_ranks_spread(args.ranks, &folder, sizeof folder, err);
    if (!status) status = train_and_chart(&args, args.operands[0], &last, err);
    if (!speaks(&args)) return status;
    /* A run that never began must not use up a number; rmdir() spares any folder with files. */
    if (status && !given->out && !args.resume && rmdir(args.out) == 0) rmdir(runs_folder);
    if (status) return status;

    FILE *stream = results->text ? results->text : stderr;
    print_training(&last, stream);
    if (last.best_step && last.best_step < last.step)
        print_line(stream, "Step %d scored %.3f; that model is in %s/" KILN_BEST_NAME ".",
                   last.best_step, last.best_score, args.out);
    print_line(stream, "The chart is %s/" CHART_NAME ". To use the model:", args.out);
    print_line(stream,
               last.classifies ? "  %s classify %s IMAGE" : "  %s detect %s IMAGE --out labelled",
               shell_word(program_invocation_name).text, shell_word(args.out).text);
    return report_json(results, training_json(&last, args.out), err);
}

const command train_command = {
    .name = "train",
    .operands = {"DATA"},
    .summary = "train a detector or a classifier on labelled images",
    .description =
        "Trains a model. Its folder gets model.cfg, model.weights, model.names, a\n"
        "checkpoint, log.jsonl and chart.png. Ctrl-C saves a checkpoint and stops.\n"
        "Under mpirun or srun, the processes share each batch.\n\n" DATA_HELP
        "MODEL is a Darknet .cfg, an earlier run's folder, or a built-in: the detectors\n"
        "nano (for CPUs) and small, or the classifiers classifier and thumbnail.\n",
    .example = "my-images --steps 2000",
    .options = {{OPTION_MODEL, "what to train (default: a built-in that suits the data)"},
                {OPTION_WEIGHTS, "start from these weights instead of random ones"},
                {OPTION_OUT, "the run's folder (default: runs/train, runs/train2...)"},
                {OPTION_STEPS},
                {OPTION_SEED},
                {OPTION_RESUME},
                {OPTION_STREAM},
                {OPTION_SIZE},
                {OPTION_BATCH, "images a step (default: the model's own)"},
                {OPTION_DEVICE},
                {OPTION_THREADS},
                {OPTION_PRECISION},
                {OPTION_TUNE},
                {OPTION_JSON}},
    .run = train,
    .spans_ranks = true,
};
