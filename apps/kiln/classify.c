#include "base/clock.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/progress.h"
#include "cli/setup.h"
#include "commands.h"
#include "data/batches.h"
#include "runtime/device.h"

#include <stdlib.h>

enum { SCORE_DECIMALS = 6 };

typedef struct job {
    report *results;
    input_list inputs;
    detector_setup setup;
    const char *const *names;
    int top;
    kiln_guess *guesses; /* room for a batch */
    progress bar;
    bool shows_bar;
    size_t images_done;
} job;

static json_t *image_json(const job *j, const char *path, const kiln_guess *best)
{
    json_t *classes = json_array();
    for (const kiln_guess *guess = best; guess < best + j->top; guess++)
        json_push(&classes, json_pack("{si so so}", "class_id", guess->class_id, "name",
                                      json_text(j->names[guess->class_id]), "score",
                                      json_rounded(guess->score, SCORE_DECIMALS)));
    return json_pack("{so so}", "image", json_text(path), "classes", classes);
}

static void print_image(const job *j, const char *path, const kiln_guess *best)
{
    print_line(j->results->text, "%s: %s", path, j->names[best->class_id]);
    for (const kiln_guess *guess = best; guess < best + j->top; guess++)
        print_line(j->results->text, "  %6.4f  %s", guess->score, j->names[guess->class_id]);
}

static kiln_status run_batch(void *context, size_t first, const kiln_image *images, int count,
                             kiln_error *err)
{
    job *j = context;
    KILN_TRY(kiln_classify(j->setup.classifier, images, count, j->top, j->guesses, err));
    for (int i = 0; i < count; i++, j->images_done++) {
        const char *path = j->inputs.paths.items[first + i];
        const kiln_guess *best = j->guesses + (size_t)i * j->top;
        if (j->results->json) KILN_TRY(report_json(j->results, image_json(j, path, best), err));
        print_image(j, path, best);
    }
    if (j->shows_bar && progress_is_due(&j->bar, first + count))
        progress_show(&j->bar, first + count, j->inputs.paths.count, "");
    return report_flush(j->results, err);
}

static kiln_status pass_over(void *context, size_t, const kiln_error *why, kiln_error *err)
{
    *err = *why;
    return tolerate(&((job *)context)->inputs, KILN_BAD_FILE, err);
}

static kiln_status run_batches(job *j, const arguments *args, kiln_error *err)
{
    kiln_strings *paths = &j->inputs.paths;
    KILN_TRY(load_model(args, KILN_WEIGHTS_REQUIRED, &j->setup.model, err));
    KILN_TRY(classifier_setup_start(args, paths->count, &j->setup, err));
    const kiln_model_info model = kiln_model_describe(j->setup.model);
    j->names = model.names;
    j->top = KILN_MIN(args->top ? args->top : KILN_USUAL_TOP, model.classes);
    j->guesses = calloc((size_t)j->setup.batch * j->top, sizeof *j->guesses);
    if (!j->guesses) return kiln_out_of_memory(err);

    const double began = kiln_now();
    j->bar = progress_start("image");
    j->shows_bar = !is_terminal(stdout);
    const kiln_batch_walk walk = {kiln_listed_path,         paths,     paths->count, j->setup.batch,
                                  j->setup.device->threads, run_batch, pass_over,    j};
    KILN_TRY(kiln_walk_batches(&walk, err));
    const double seconds = kiln_now() - began;
    if (j->images_done > 1)
        print_line(stderr, "Classified %s in %s (%.1f images/s)",
                   count_of(j->images_done, "image").text, format_duration(seconds).text,
                   (double)j->images_done / seconds);
    return KILN_OK;
}

static kiln_status classify(const arguments *args, report *results, kiln_error *err)
{
    job j = {.results = results};
    kiln_status status = gather_inputs(args, &j.inputs, err);
    if (!status && j.inputs.paths.count) status = run_batches(&j, args, err);
    if (!status) status = judge_inputs(&j.inputs, err);
    free(j.guesses);
    detector_setup_close(&j.setup);
    kiln_strings_free(&j.inputs.paths);
    return status;
}

const command classify_command = {
    .name = "classify",
    .operands = {"MODEL", "INPUT..."},
    .summary = "say what whole images show",
    .description = "Gives each image's best classes, with their scores.\n\n" MODEL_HELP INPUT_HELP,
    .example = "runs/train photos --top 1 --json classes.jsonl",
    .options = {{OPTION_TOP},
                {OPTION_WEIGHTS},
                {OPTION_NAMES},
                {OPTION_PREPROCESS},
                {OPTION_SIZE},
                {OPTION_BATCH},
                {OPTION_DEVICE},
                {OPTION_THREADS},
                {OPTION_PRECISION},
                {OPTION_TUNE},
                {OPTION_JSON, "write a line of JSON for each image; with -, to stdout"}},
    .run = classify,
};
