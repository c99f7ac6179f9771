/* detector train and classifier train. */
#include "base/clock.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "command/backups.h"
#include "command/map.h"
#include "command/opening.h"
#include "command/showing.h"
#include "draw/chart.h"
#include "formats/model.h"
#include "train/keeper.h"

#include <math.h>

enum {
    SECONDS_BETWEEN_CHARTS = 30,
    LEAST_SCORE_INTERVAL = 100,
    TOP_K_EPOCHS = 2,
    SCORING_BATCH = 16
};

typedef struct run {
    const request *r;
    const kiln_data_file *data;
    kiln_recipe recipe;
    kiln_dataset *dataset;
    kiln_device *device;
    backups saved;
    size_t images; /* to train on */
    bool scores, begun;
    int first_step, top;
    int64_t score_interval, next_score; /* in steps */
    double best_score, mean_loss;
    double seconds, next_chart_time;
    history course;
} run;

static kiln_status draw_charts(run *t, kiln_error *err)
{
    const int steps = t->recipe.schedule.max_batches;
    kiln_path named;
    t->next_chart_time = kiln_now() + SECONDS_BETWEEN_CHARTS;
    KILN_TRY(kiln_path_format(&named, err, "chart_%s.png", t->saved.base.text));
    KILN_TRY(chart_write(&t->course, steps, CHART_NAME, err));
    return chart_write(&t->course, steps, named.text, err);
}

static bool on_progress(void *context, const kiln_progress *p)
{
    run *t = context;
    const int done = p->step - t->first_step;
    t->mean_loss = done == 1 ? p->loss : 0.9 * t->mean_loss + 0.1 * p->loss;
    const long long seen = (long long)p->step * t->recipe.batch;
    if (t->r->classifies)
        printf("%d, %.3f: %f, %f avg", p->step, (double)seen / (double)t->images, p->loss,
               t->mean_loss);
    else
        printf("\n %d: %f, %f avg loss", p->step, p->loss, t->mean_loss);
    printf(", %f rate, %f seconds, %lld images, %f hours left\n", p->rate, p->seconds - t->seconds,
           seen, p->seconds / done * (p->steps - p->step) / 3600);
    fflush(stdout);
    t->seconds = p->seconds;
    /* The chart is not worth ending a run for. If the cause lasts, the final one reports it. */
    if (KILN_PUSH(t->course.loss, (point){p->step, p->loss}) && kiln_now() > t->next_chart_time)
        draw_charts(t, nullptr);
    return !interrupted();
}

static bool score_is_due(const run *t, int step)
{
    return t->scores && (step >= t->next_score || step == t->recipe.schedule.max_batches);
}

static bool is_due(void *context, int step)
{
    const run *t = context;
    return backups_due(&t->saved, step) || score_is_due(t, step);
}

static kiln_status score_classifier(run *t, kiln_model *model, const kiln_run_options *options,
                                    int step, kiln_error *err)
{
    kiln_classifier *classifier;
    kiln_accuracy accuracy;
    KILN_TRY(kiln_classifier_create(model, t->device, options, &classifier, err));
    const kiln_status status = kiln_measure_accuracy(
        classifier, t->dataset, validation_split(t->data), t->top, &accuracy, err);
    kiln_classifier_free(classifier);
    KILN_TRY(status);
    printf("\n accuracy top%d = %f \n", t->top, accuracy.top_k);
    const bool noted = KILN_PUSH(t->course.top1, (point){step, accuracy.top1}) &&
                       (t->top != 5 || KILN_PUSH(t->course.top5, (point){step, accuracy.top_k}));
    kiln_accuracy_free(&accuracy);
    return noted ? KILN_OK : kiln_out_of_memory(err);
}

static kiln_status score_detector(run *t, kiln_model *model, const kiln_run_options *options,
                                  int step, kiln_error *err)
{
    kiln_detector *detector;
    double map;
    KILN_TRY(kiln_detector_create(model, t->device, options, &detector, err));
    const kiln_status status = report_map(t->r, t->data, t->dataset, detector, &map, err);
    kiln_detector_free(detector);
    KILN_TRY(status);
    printf("\n mean_average_precision (mAP@%0.2f) = %f \n", t->r->iou_thresh, map);
    if (!KILN_PUSH(t->course.map50, (point){step, map})) return kiln_out_of_memory(err);
    if (map < t->best_score) return KILN_OK;
    t->best_score = map;
    printf("New best mAP!\n");
    return backups_save(&t->saved, model, "best", err);
}

static kiln_status keep(void *context, kiln_model *model, const kiln_progress *p, kiln_error *err)
{
    run *t = context;
    if (!t->begun) {
        t->begun = true;
        t->first_step = p->step;
        t->next_score = KILN_MAX(p->step + t->score_interval, t->recipe.schedule.burn_in);
        t->next_chart_time = kiln_now() + SECONDS_BETWEEN_CHARTS;
        if (p->step) t->saved.start = t->r->weights;
        return KILN_OK;
    }
    KILN_TRY(backups_save_step(&t->saved, model, p->step, err));
    if (!score_is_due(t, p->step) || interrupted()) return KILN_OK;
    t->next_score = p->step + t->score_interval;
    const int images = KILN_MAX(t->recipe.batch / t->recipe.subdivisions, 1);
    const kiln_run_options options = {
        t->device->backend->is_host ? 1 : KILN_MIN(images, SCORING_BATCH)};
    return (t->r->classifies ? score_classifier : score_detector)(t, model, &options, p->step, err);
}

static kiln_status refuse_gpus(const request *r, kiln_error *err)
{
    return kiln_fail(err, KILN_UNSUPPORTED,
                     "-gpus %s: Kiln trains on several GPUs with a process for each. Run: "
                     "CUDA_VISIBLE_DEVICES=%s mpirun -n %d kiln train %s --model %s%s%s",
                     r->gpus, r->gpus, r->gpu_count, shell_word(r->data).text,
                     shell_word(r->cfg).text, r->weights ? " --weights " : "",
                     r->weights ? shell_word(r->weights).text : "");
}

/* `plain` is the model without weights. */
static kiln_status prepare(run *t, const kiln_model *plain, kiln_error *err)
{
    const request *r = t->r;
    t->recipe = plain->recipe;
    if (t->recipe.batch == 1 && !r->classifies)
        return kiln_fail(err, KILN_INVALID,
                         "%s has batch=1, which is for testing; to train, set batch=64 or so",
                         r->cfg);
    const bool is_long = !r->classifies && t->recipe.schedule.max_batches >= 10000;
    KILN_TRY(backups_open(r, t->data, is_long ? 10000 : 1000, &t->saved, err));
    t->scores = r->classifies ? r->topk : r->map;
    if (r->classifies) KILN_TRY(count_guesses(r, t->data, plain, &t->top, err));
    KILN_TRY(open_dataset(r, t->data, plain, true, t->scores, &t->dataset, err));
    kiln_dataset_samples(t->dataset, KILN_TRAIN, &t->images);
    const int epochs = r->classifies ? TOP_K_EPOCHS : r->map_epochs;
    t->score_interval =
        KILN_MAX((int64_t)(epochs * t->images / t->recipe.batch), LEAST_SCORE_INTERVAL);
    KILN_TRY(kiln_device_open(device_of_gpu(r->gpu).text, 0, &t->device, err));
    announce_device(t->device);
    excuse_window(r, "the chart is " CHART_NAME);
    return KILN_OK;
}

static kiln_status run_steps(run *t, kiln_error *err)
{
    const kiln_train_options options = {.model = t->r->cfg,
                                        .weights = t->r->weights,
                                        .notices = printed_notices(),
                                        .on_progress = on_progress,
                                        .context = t};
    const kiln_keeper keeper = {!t->r->clear, is_due, keep, t};
    kiln_progress last;
    interrupts_defer();
    const kiln_status status =
        kiln_train_kept(t->dataset, t->device, &options, &keeper, &last, err);
    interrupts_restore();
    const kiln_status charted =
        t->course.loss.count ? draw_charts(t, status ? nullptr : err) : KILN_OK;
    if (status || last.step == last.steps) return status ? status : charted;
    kiln_path path;
    KILN_TRY(backups_path(&t->saved, "last", &path, err));
    return kiln_fail(
        err, KILN_INVALID,
        "stopped at iteration %d of %d; to go on, give %s as the weights, without -clear",
        last.step, last.steps, path.text);
}

kiln_status train(const request *r, const kiln_data_file *data, kiln_error *err)
{
    if (r->gpu_count > 1) return refuse_gpus(r, err);
    run t = {r, data};
    kiln_model *plain;
    kiln_status status = open_model(r, data, KILN_WEIGHTS_NONE, &plain, err);
    if (!status) status = prepare(&t, plain, err);
    kiln_model_free(plain);
    if (!status) status = run_steps(&t, err);
    history_free(&t.course);
    backups_close(&t.saved);
    kiln_device_free(t.device);
    kiln_dataset_free(t.dataset);
    return status;
}
