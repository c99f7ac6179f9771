#include "base/clock.h"
#include "base/cores.h"
#include "cli/console.h"
#include "cli/naming.h"
#include "commands.h"
#include "data/batches.h"
#include "data/video_source.h"
#include "detect/job.h"
#include "draw/canvas.h"

#include <pthread.h>
#include <stdlib.h>

enum { MANY_IMAGES = 1 << 20 };

/* The reader gives an empty image in a video's turn. */
static const char *image_path_at(void *paths, size_t index)
{
    const char *path = kiln_listed_path(paths, index);
    return kiln_is_video(path) ? nullptr : path;
}

static bool wants_tiles(const arguments *args)
{
    return args->tile || args->tile_size.width || args->tile_overlap > 0;
}

/* For choosing the batch. Frames that arrive in real time run one by one. */
static size_t expected_images(const job *j)
{
    bool many = wants_tiles(j->args);
    for (size_t i = 0; i < j->inputs.paths.count && !many; i++) {
        const char *path = j->inputs.paths.items[i];
        many = j->args->frames != KILN_FRAMES_LATEST && kiln_is_video(path) &&
               (j->args->batch || kiln_source_kind_of(path) == KILN_SOURCE_FILE);
    }
    return many ? MANY_IMAGES : j->inputs.paths.count;
}

static kiln_status start(job *j, kiln_reader **reader, kiln_error *err)
{
    const arguments *args = j->args;
    kiln_strings *paths = &j->inputs.paths;
    /* The first images are decoded, and the fonts found, while the model loads. */
    const int cores = args->threads ? args->threads : (int)kiln_usable_cores();
    KILN_TRY(kiln_reader_start(image_path_at, paths, paths->count,
                               (int)KILN_MIN((size_t)cores, paths->count),
                               2 * KILN_MAX(args->batch, GPU_BATCH), reader, err));
    pthread_t fonts;
    const bool finds_fonts =
        args->out && !pthread_create(&fonts, nullptr, canvas_find_fonts, nullptr);
    const kiln_status status = detector_setup_open(args, expected_images(j), &j->setup, err);
    if (finds_fonts) pthread_join(fonts, nullptr);
    KILN_TRY(status);
    j->names = kiln_model_describe(j->setup.model).names;
    const kiln_tile_options tiles = {args->tile_size.width, args->tile_size.height,
                                     args->tile_overlap};
    if (wants_tiles(args)) KILN_TRY(kiln_tiler_create(j->setup.detector, &tiles, &j->tiler, err));
    if (args->save_labels) KILN_TRY(labels_open(args, paths, j->setup.model, &j->labels, err));
    if (args->out) {
        KILN_TRY(kiln_make_folder(args->out, err));
        KILN_TRY(name_pictures(paths, args->out, &j->picture_paths, err));
    }
    const int batch = j->setup.batch;
    if (batch > 1 && (args->out || args->save_labels || j->results->json))
        j->writers = pthreadpool_create(KILN_MIN(cores, batch));
    j->images = calloc(batch, sizeof *j->images);
    j->found = calloc(batch, sizeof *j->found);
    j->outcomes = calloc(batch, sizeof *j->outcomes);
    return j->images && j->found && j->outcomes ? KILN_OK : kiln_out_of_memory(err);
}

static kiln_status take_input(job *j, kiln_reader *reader, size_t input, kiln_error *err)
{
    kiln_image image;
    const kiln_status status = kiln_reader_next(reader, &image, err);
    if (status) return tolerate(&j->inputs, status, err);
    if (!image.pixels) {
        KILN_TRY(batch_run(j, err));
        return run_video(j, input, err);
    }
    batch_add(j, image, (outcome){input});
    return batch_is_full(j) ? batch_run(j, err) : KILN_OK;
}

static void summarise(const job *j, double seconds)
{
    if (j->images_done > 1)
        print_line(stderr, "Found %s in %s in %s (%.1f images/s)",
                   count_of(j->objects, "object").text, count_of(j->images_done, "image").text,
                   format_duration(seconds).text, (double)j->images_done / seconds);
    if (j->args->out && j->images_done && j->inputs.count == 1)
        print_line(stderr, "The labelled picture is %s", j->picture_paths.items[0]);
    else if (j->args->out && j->images_done)
        print_line(stderr, "The labelled pictures are in %s", j->args->out);
    if (j->args->save_labels)
        print_line(stderr, "Wrote %s in %s", count_of(j->labels.written, "label file").text,
                   j->args->save_labels);
    if (j->labels.kept)
        print_line(stderr, "Kept the labels that %s had already",
                   count_of(j->labels.kept, "image").text);
}

static kiln_status run_inputs(job *j, kiln_reader *reader, kiln_error *err)
{
    const double began = kiln_now();
    const bool results_show_progress = is_terminal(stdout);
    progress bar = progress_start("image");
    for (size_t done = 1; done <= j->inputs.paths.count; done++) {
        KILN_TRY(take_input(j, reader, done - 1, err));
        if (!results_show_progress && j->images_done && !j->count && progress_is_due(&bar, done))
            progress_show(&bar, done, j->inputs.paths.count, "");
    }
    KILN_TRY(batch_run(j, err));
    summarise(j, kiln_now() - began);
    return KILN_OK;
}

static kiln_status detect(const arguments *args, report *results, kiln_error *err)
{
    job j = {.args = args, .results = results};
    kiln_reader *reader = nullptr;
    kiln_status status = gather_inputs(args, &j.inputs, err);
    if (!status && j.inputs.paths.count) {
        status = start(&j, &reader, err);
        if (!status) status = run_inputs(&j, reader, err);
    }
    if (!status) status = judge_inputs(&j.inputs, err);

    batch_empty(&j);
    free(j.outcomes);
    free(j.found);
    free(j.images);
    pthreadpool_destroy(j.writers);
    kiln_reader_free(reader);
    kiln_tiler_free(j.tiler);
    detector_setup_close(&j.setup);
    labels_close(&j.labels);
    kiln_strings_free(&j.picture_paths);
    kiln_strings_free(&j.inputs.paths);
    return status;
}

const command detect_command = {
    .name = "detect",
    .operands = {"MODEL", "INPUT..."},
    .summary = "find objects in images and video",
    .description =
        "Finds objects in images and video. Boxes are in pixels of the upright "
        "image.\n\n" MODEL_HELP INPUT_HELP
        "It may also be a video file, a camera such as /dev/video0, a stream's URL, or -\n"
        "for a video on standard input.\n",
    .example = "runs/train photos --out labelled --json found.jsonl",
    .options = {{OPTION_OUT, "gets the pictures and videos, with their boxes drawn in"},
                {OPTION_SAVE_LABELS},
                {OPTION_THRESHOLD},
                {OPTION_OVERLAP},
                {OPTION_LIMIT},
                {OPTION_TILE},
                {OPTION_TILE_SIZE},
                {OPTION_TILE_OVERLAP},
                {OPTION_FRAMES},
                {OPTION_WEIGHTS},
                {OPTION_NAMES},
                {OPTION_PREPROCESS},
                {OPTION_SIZE},
                {OPTION_BATCH},
                {OPTION_DEVICE},
                {OPTION_THREADS},
                {OPTION_PRECISION},
                {OPTION_TUNE},
                {OPTION_JSON, "write a JSON line an image or frame; with -, to stdout"}},
    .run = detect,
};
