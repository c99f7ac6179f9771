#include "cli/console.h"
#include "cli/setup.h"
#include "cli/table.h"
#include "commands.h"

#include <math.h>

enum { DECIMALS = 6 };

static void add_row(table *t, const char *name, const kiln_class_score *score)
{
    table_add(t, "%s", name);
    table_add(t, "%s", format_count(score->truths).text);
    table_add(t, score->truths ? "%.3f" : "-", score->ap50);
    table_add(t, score->truths ? "%.3f" : "-", score->ap50_95);
}

static kiln_status print_score(const kiln_score *score, const char *const *names, FILE *stream,
                               kiln_error *err)
{
    static const table_column columns[] = {
        {"Class"},
        {"Boxes", ALIGN_RIGHT},
        {"AP@0.5", ALIGN_RIGHT},
        {"AP@0.5:0.95", ALIGN_RIGHT},
    };
    table t = table_start(columns, KILN_LENGTH(columns));
    for (int i = 0; i < score->classes; i++)
        add_row(&t, names[i], &score->by_class[i]);
    KILN_TRY(table_finish(&t, stream, err));
    print_blank_line(stream);
    print_line(stream, "mAP@0.5 %.3f, mAP@0.5:0.95 %.3f on %s", score->map50, score->map50_95,
               count_of(score->images, "image").text);
    return KILN_OK;
}

static json_t *score_json(const kiln_score *score, const char *const *names)
{
    json_t *by_class = json_array();
    for (int i = 0; i < score->classes; i++) {
        const kiln_class_score *one = &score->by_class[i];
        json_push(&by_class,
                  json_pack("{si so si so so}", "class_id", i, "name", json_text(names[i]), "boxes",
                            one->truths, "ap50",
                            one->truths ? json_rounded(one->ap50, DECIMALS) : json_null(),
                            "ap50_95",
                            one->truths ? json_rounded(one->ap50_95, DECIMALS) : json_null()));
    }
    return json_pack("{so so sI so}", "map50", json_rounded(score->map50, DECIMALS), "map50_95",
                     json_rounded(score->map50_95, DECIMALS), "images", (json_int_t)score->images,
                     "by_class", by_class);
}

static kiln_status print_accuracy(const kiln_accuracy *accuracy, const char *const *names,
                                  FILE *stream, kiln_error *err)
{
    char top_k[16];
    snprintf(top_k, sizeof top_k, "Top-%d", accuracy->k);
    const table_column columns[] = {{"Class"},
                                    {"Images", ALIGN_RIGHT},
                                    {"Top-1", ALIGN_RIGHT},
                                    {top_k, ALIGN_RIGHT},
                                    {"Most often taken for"}};
    table t = table_start(columns, KILN_LENGTH(columns));
    for (int i = 0; i < accuracy->classes; i++) {
        const kiln_class_accuracy *one = &accuracy->by_class[i];
        if (!one->images) continue;
        table_add(&t, "%s", names[i]);
        table_add(&t, "%s", format_count(one->images).text);
        table_add(&t, "%.3f", one->top1);
        table_add(&t, "%.3f", one->top_k);
        if (one->mistakes)
            table_add(&t, "%s (%s)", names[one->mistaken_for], format_count(one->mistakes).text);
        else
            table_add(&t, "-");
    }
    KILN_TRY(table_finish(&t, stream, err));
    print_blank_line(stream);
    print_line(stream, "Top-1 accuracy %.3f, top-%d %.3f on %s", accuracy->top1, accuracy->k,
               accuracy->top_k, count_of(accuracy->images, "image").text);
    return KILN_OK;
}

static json_t *accuracy_json(const kiln_accuracy *accuracy, const char *const *names)
{
    json_t *by_class = json_array();
    for (int i = 0; i < accuracy->classes; i++) {
        const kiln_class_accuracy *one = &accuracy->by_class[i];
        json_push(&by_class,
                  json_pack("{si so sI so so so sI}", "class_id", i, "name", json_text(names[i]),
                            "images", (json_int_t)one->images, "top1",
                            json_rounded(one->images ? one->top1 : NAN, DECIMALS), "top_k",
                            json_rounded(one->images ? one->top_k : NAN, DECIMALS), "mistaken_for",
                            one->mistakes ? json_integer(one->mistaken_for) : json_null(),
                            "mistakes", (json_int_t)one->mistakes));
    }
    return json_pack("{so so si sI so}", "top1", json_rounded(accuracy->top1, DECIMALS), "top_k",
                     json_rounded(accuracy->top_k, DECIMALS), "k", accuracy->k, "images",
                     (json_int_t)accuracy->images, "by_class", by_class);
}

typedef struct job {
    const arguments *args;
    report *results;
    kiln_dataset *dataset;
    kiln_split split;
    detector_setup setup;
} job;

static size_t images_in(const kiln_dataset *dataset, kiln_split split)
{
    size_t count;
    kiln_dataset_samples(dataset, split, &count);
    return count;
}

static kiln_status judge_detector(job *j, kiln_error *err)
{
    if (j->args->top)
        return kiln_fail(err, KILN_INVALID, "--top is for classifiers, and this is a detector");
    const char *const *names = kiln_dataset_names(j->dataset);
    kiln_score score;
    KILN_TRY(detector_setup_start(j->args, images_in(j->dataset, j->split), &j->setup, err));
    KILN_TRY(kiln_evaluate(j->setup.detector, j->dataset, j->split, &score, err));
    kiln_status status = print_score(&score, names, j->results->text, err);
    if (!status) status = report_json(j->results, score_json(&score, names), err);
    kiln_score_free(&score);
    return status;
}

static kiln_status judge_classifier(job *j, kiln_error *err)
{
    const kiln_model_info model = kiln_model_describe(j->setup.model);
    kiln_accuracy accuracy;
    KILN_TRY(classifier_setup_start(j->args, images_in(j->dataset, j->split), &j->setup, err));
    KILN_TRY(kiln_measure_accuracy(j->setup.classifier, j->dataset, j->split,
                                   KILN_MIN(j->args->top, model.classes), &accuracy, err));
    kiln_status status = print_accuracy(&accuracy, model.names, j->results->text, err);
    if (!status) status = report_json(j->results, accuracy_json(&accuracy, model.names), err);
    kiln_accuracy_free(&accuracy);
    return status;
}

static kiln_status judge(job *j, kiln_error *err)
{
    const kiln_notices notices = printed_notices();
    KILN_TRY(kiln_dataset_open(j->args->operands[1], &notices, &j->dataset, err));
    const bool only_test = !images_in(j->dataset, KILN_TRAIN) && !images_in(j->dataset, KILN_VALID);
    if (j->split == KILN_VALID && only_test) j->split = KILN_TEST;
    KILN_TRY(load_model(j->args, KILN_WEIGHTS_REQUIRED, &j->setup.model, err));
    const bool detects = kiln_model_describe(j->setup.model).is_detector;
    return detects ? judge_detector(j, err) : judge_classifier(j, err);
}

static kiln_status evaluate(const arguments *args, report *results, kiln_error *err)
{
    job j = {args, results, .split = args->split};
    const kiln_status status = judge(&j, err);
    detector_setup_close(&j.setup);
    kiln_dataset_free(j.dataset);
    return status;
}

const command eval_command = {
    .name = "eval",
    .operands = {"MODEL", "DATA"},
    .summary = "measure a model's mAP or accuracy on labelled images",
    .description =
        "Measures a detector's average precision as COCO does, from up to 300 boxes an\n"
        "image that score above 0.001, or a classifier's top-1 and top-k accuracy.\n\n" MODEL_HELP
            DATA_HELP,
    .example = "runs/train my-images --split valid",
    .options = {{OPTION_SPLIT},
                {OPTION_TOP, "the k of a classifier's top-k accuracy (default: 5)"},
                {OPTION_WEIGHTS},
                {OPTION_NAMES},
                {OPTION_PREPROCESS},
                {OPTION_SIZE},
                {OPTION_BATCH},
                {OPTION_DEVICE},
                {OPTION_THREADS},
                {OPTION_PRECISION},
                {OPTION_TUNE},
                {OPTION_JSON}},
    .run = evaluate,
};
