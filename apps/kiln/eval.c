#include "cli/console.h"
#include "cli/setup.h"
#include "cli/table.h"
#include "commands.h"

enum { AP_DECIMALS = 6 };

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
                            one->truths ? json_rounded(one->ap50, AP_DECIMALS) : json_null(),
                            "ap50_95",
                            one->truths ? json_rounded(one->ap50_95, AP_DECIMALS) : json_null()));
    }
    return json_pack("{so so sI so}", "map50", json_rounded(score->map50, AP_DECIMALS), "map50_95",
                     json_rounded(score->map50_95, AP_DECIMALS), "images",
                     (json_int_t)score->images, "by_class", by_class);
}

static kiln_status evaluate(const arguments *args, report *results, kiln_error *err)
{
    const kiln_notices notices = printed_notices();
    kiln_dataset *dataset;
    KILN_TRY(kiln_dataset_open(args->operands[1], &notices, &dataset, err));
    const char *const *names = kiln_dataset_names(dataset);
    size_t image_count;
    kiln_dataset_samples(dataset, args->split, &image_count);

    detector_setup setup;
    kiln_score score = {0};
    kiln_status status = detector_setup_open(args, image_count, &setup, err);
    if (!status) status = kiln_evaluate(setup.detector, dataset, args->split, &score, err);
    if (!status) status = print_score(&score, names, results->text, err);
    if (!status) status = report_json(results, score_json(&score, names), err);
    kiln_score_free(&score);
    detector_setup_close(&setup);
    kiln_dataset_free(dataset);
    return status;
}

const command eval_command = {
    .name = "eval",
    .operands = {"MODEL", "DATA"},
    .summary = "measure a detector's mAP on labelled images",
    .description = "Measures a detector's average precision as COCO does, from up to 300 boxes an\n"
                   "image that score above 0.001.\n\n" MODEL_HELP DATA_HELP,
    .example = "runs/train my-images --split valid",
    .options = {{OPTION_SPLIT},
                {OPTION_WEIGHTS},
                {OPTION_NAMES},
                {OPTION_SIZE},
                {OPTION_BATCH},
                {OPTION_DEVICE},
                {OPTION_THREADS},
                {OPTION_PRECISION},
                {OPTION_TUNE},
                {OPTION_JSON}},
    .run = evaluate,
};
