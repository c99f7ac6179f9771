#include "base/clock.h"
#include "base/cores.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/naming.h"
#include "cli/progress.h"
#include "cli/setup.h"
#include "commands.h"
#include "data/batches.h"
#include "draw/overlay.h"

#include <math.h>
#include <pthreadpool.h>
#include <stdlib.h>

enum {
    SCORE_DECIMALS = 6,
    PIXEL_DECIMALS = 2,
    MOST_BATCH_PIXELS = 256 << 20, /* a batch of huge photos runs before it is full */
};

/* What becomes of one image of a batch. */
typedef struct outcome {
    size_t number; /* among all the images */
    char *json;
    kiln_status saved;
    kiln_error why_not_saved;
} outcome;

typedef struct job {
    const arguments *args;
    report *results;
    input_list inputs;
    kiln_strings picture_paths;
    detector_setup setup;
    const char *const *names;
    kiln_reader *reader;
    pthreadpool_t writers; /* NULL does their work on this thread */

    int count; /* in the batch */
    kiln_image *images;
    kiln_detections *found;
    outcome *outcomes;

    size_t next, images_done, objects;
} job;

static kiln_status start(job *j, kiln_error *err)
{
    /* The first images are decoded while the model loads. */
    const size_t cores = j->args->threads ? j->args->threads : kiln_usable_cores();
    const int threads = (int)KILN_MIN(cores, j->inputs.paths.count);
    const int ahead = 2 * KILN_MAX(j->args->batch, GPU_BATCH);
    KILN_TRY(kiln_reader_start(kiln_listed_path, &j->inputs.paths, j->inputs.paths.count, threads,
                               ahead, &j->reader, err));
    KILN_TRY(detector_setup_open(j->args, j->inputs.paths.count, &j->setup, err));
    j->names = kiln_model_describe(j->setup.model).names;
    if (j->args->out) {
        KILN_TRY(kiln_make_folder(j->args->out, err));
        KILN_TRY(name_pictures(&j->inputs.paths, j->args->out, &j->picture_paths, err));
    }
    const int batch = j->setup.batch;
    if (batch > 1 && (j->args->out || j->results->json))
        j->writers = pthreadpool_create(KILN_MIN(threads, batch));
    j->images = calloc(batch, sizeof *j->images);
    j->found = calloc(batch, sizeof *j->found);
    j->outcomes = calloc(batch, sizeof *j->outcomes);
    return j->images && j->found && j->outcomes ? KILN_OK : kiln_out_of_memory(err);
}

static kiln_status fill_batch(job *j, kiln_error *err)
{
    int64_t pixels = 0;
    for (;
         j->next < j->inputs.paths.count && j->count < j->setup.batch && pixels < MOST_BATCH_PIXELS;
         j->next++) {
        kiln_image *image = &j->images[j->count];
        const kiln_status status = kiln_reader_next(j->reader, image, err);
        KILN_TRY(tolerate(&j->inputs, status, err));
        if (status) continue;
        pixels += (int64_t)image->width * image->height;
        j->outcomes[j->count++].number = j->next;
    }
    return KILN_OK;
}

static void empty_batch(job *j)
{
    for (int i = 0; i < j->count; i++) {
        kiln_image_free(&j->images[i]);
        free(j->outcomes[i].json);
        j->outcomes[i].json = NULL;
    }
    j->count = 0;
}

static json_t *image_json(const job *j, int i)
{
    json_t *boxes = json_array();
    for (int k = 0; k < j->found[i].count; k++) {
        const kiln_detection *box = &j->found[i].items[k];
        /* Edges are rounded rather than sizes, so that a clipped box stays inside the image. */
        json_t *left = json_rounded(box->left, PIXEL_DECIMALS);
        json_t *top = json_rounded(box->top, PIXEL_DECIMALS);
        const double width = box->left + box->width - json_real_value(left);
        const double height = box->top + box->height - json_real_value(top);
        json_push(&boxes, json_pack("{si so so s[oooo]}", "class_id", box->class_id, "name",
                                    json_text(j->names[box->class_id]), "score",
                                    json_rounded(box->score, SCORE_DECIMALS), "box", left, top,
                                    json_rounded(width, PIXEL_DECIMALS),
                                    json_rounded(height, PIXEL_DECIMALS)));
    }
    return json_pack("{so si si so}", "image",
                     json_text(j->inputs.paths.items[j->outcomes[i].number]), "width",
                     j->images[i].width, "height", j->images[i].height, "detections", boxes);
}

/* Runs for all images of a batch at once: one thread could not keep up with a GPU. */
static void render_outcome(void *context, size_t i)
{
    const job *j = context;
    outcome *out = &j->outcomes[i];
    if (j->results->json) out->json = json_line(image_json(j, (int)i));
    if (j->args->out)
        out->saved = overlay_save(&j->images[i], j->found[i], j->names,
                                  j->picture_paths.items[out->number], &out->why_not_saved);
}

static void print_image(const job *j, int i, FILE *stream)
{
    const kiln_detections found = j->found[i];
    print_line(stream, "%s: %s", j->inputs.paths.items[j->outcomes[i].number],
               count_of(found.count, "object").text);
    for (const kiln_detection *box = found.items; box < found.items + found.count; box++)
        print_line(stream, "  %3ld%%  %-16s left %4ld  top %4ld  width %4ld  height %4ld",
                   lroundf(100 * box->score), j->names[box->class_id], lroundf(box->left),
                   lroundf(box->top), lroundf(box->width), lroundf(box->height));
}

static kiln_status run_batch(job *j, kiln_error *err)
{
    KILN_TRY(fill_batch(j, err));
    if (!j->count) return KILN_OK;
    KILN_TRY(kiln_detect(j->setup.detector, j->images, j->count, &j->args->detect, j->found, err));
    pthreadpool_parallelize_1d(j->writers, render_outcome, j, j->count,
                               PTHREADPOOL_FLAG_YIELD_WORKERS);
    for (int i = 0; i < j->count; i++) {
        const outcome *out = &j->outcomes[i];
        if (j->results->json && !out->json) return kiln_out_of_memory(err);
        report_json_line(j->results, out->json);
        if (j->results->text) print_image(j, i, j->results->text);
        if (out->saved) *err = out->why_not_saved;
        KILN_TRY(tolerate(&j->inputs, out->saved, err));
        j->images_done++;
        j->objects += j->found[i].count;
    }
    return report_flush(j->results, err);
}

static kiln_status run_batches(job *j, kiln_error *err)
{
    const double began = kiln_now();
    const bool results_show_progress = is_terminal(stdout);
    progress bar = progress_start("image");
    while (j->next < j->inputs.paths.count) {
        const kiln_status status = run_batch(j, err);
        empty_batch(j);
        if (status) return status;
        if (!results_show_progress && progress_is_due(&bar, j->next))
            progress_show(&bar, j->next, j->inputs.paths.count, "");
    }
    const double seconds = kiln_now() - began;
    if (j->images_done > 1)
        print_line(stderr, "Found %s in %s in %s (%.1f images/s)",
                   count_of(j->objects, "object").text, count_of(j->images_done, "image").text,
                   format_duration(seconds).text, (double)j->images_done / seconds);
    if (j->args->out && j->inputs.count == 1)
        print_line(stderr, "The labelled picture is %s", j->picture_paths.items[0]);
    else if (j->args->out && j->images_done)
        print_line(stderr, "The labelled pictures are in %s", j->args->out);
    return KILN_OK;
}

static kiln_status detect(const arguments *args, report *results, kiln_error *err)
{
    job j = {.args = args, .results = results};
    kiln_status status = gather_inputs(args, &j.inputs, err);
    if (!status && j.inputs.paths.count) {
        status = start(&j, err);
        if (!status) status = run_batches(&j, err);
    }
    if (!status) status = judge_inputs(&j.inputs, err);

    free(j.outcomes);
    free(j.found);
    free(j.images);
    pthreadpool_destroy(j.writers);
    kiln_reader_free(j.reader);
    detector_setup_close(&j.setup);
    kiln_strings_free(&j.picture_paths);
    kiln_strings_free(&j.inputs.paths);
    return status;
}

const command detect_command = {
    .name = "detect",
    .operands = {"MODEL", "INPUT..."},
    .summary = "find objects in images",
    .description =
        "Finds objects in images. Boxes are in pixels of the upright image.\n\n" MODEL_HELP
            INPUT_HELP,
    .example = "runs/train photos --out labelled --json found.jsonl",
    .options = {{OPTION_OUT, "gets the pictures, with their boxes drawn in"},
                {OPTION_THRESHOLD},
                {OPTION_OVERLAP},
                {OPTION_LIMIT},
                {OPTION_WEIGHTS},
                {OPTION_NAMES},
                {OPTION_SIZE},
                {OPTION_BATCH},
                {OPTION_DEVICE},
                {OPTION_THREADS},
                {OPTION_PRECISION},
                {OPTION_TUNE},
                {OPTION_JSON, "write a line of JSON for each image; with -, to stdout"}},
    .run = detect,
};
