#include "cli/console.h"
#include "cli/naming.h"
#include "cli/setup.h"
#include "commands.h"
#include "draw/chart.h"
#include "draw/overlay.h"
#include "draw/shapes.h"
#include "train.h"

#include <errno.h>

/* Together these reach mAP@0.5 of 0.9 in under a minute on two cores. */
enum {
    PICTURE_COUNT = 400,
    PICTURE_SIDE = 160,
    NETWORK_SIDE = 160,
    TRAINING_BATCH = 16,
    TRAINING_STEPS = 600,
};

/* The sheet of pictures that the detector has not seen, painted larger to be looked at. */
enum {
    SHEET_COLUMNS = 3,
    SHEET_ROWS = 2,
    TILE_COUNT = SHEET_COLUMNS * SHEET_ROWS,
    TILE_SIDE = 400,
    TILE_GAP = 12,
    TILE_PITCH = TILE_SIDE + TILE_GAP,
};

typedef struct demo_paths {
    kiln_path run, data, model, unseen, sheet;
} demo_paths;

/* Each run has a folder of its own, so nothing is ever replaced or deleted. */
static kiln_status choose_paths(demo_paths *paths, kiln_error *err)
{
    KILN_TRY(create_run_folder("kiln-demo", "run", &paths->run, err));
    KILN_TRY(kiln_path_format(&paths->data, err, "%s/data", paths->run.text));
    KILN_TRY(kiln_path_format(&paths->model, err, "%s/model", paths->run.text));
    KILN_TRY(kiln_path_format(&paths->unseen, err, "%s/unseen", paths->run.text));
    return kiln_path_format(&paths->sheet, err, "%s/detections.png", paths->run.text);
}

static kiln_status add_tile(cairo_t *sheet, int tile, const arguments *args, const char *folder,
                            const detector_setup *setup, kiln_error *err)
{
    kiln_path path;
    kiln_image image;
    KILN_TRY(kiln_path_format(&path, err, "%s/%d.jpg", folder, tile + 1));
    KILN_TRY(shapes_write_picture(args->seed, PICTURE_COUNT + tile, TILE_SIDE, path.text, err));
    KILN_TRY(kiln_image_read(path.text, &image, err));
    kiln_detections found;
    const kiln_status status = kiln_detect(setup->detector, &image, 1, &args->detect, &found, err);
    if (!status) {
        const int column = tile % SHEET_COLUMNS, row = tile / SHEET_COLUMNS;
        cairo_identity_matrix(sheet);
        cairo_translate(sheet, TILE_GAP + column * TILE_PITCH, TILE_GAP + row * TILE_PITCH);
        overlay_draw(sheet, &image, 1, found, kiln_model_describe(setup->model).names);
    }
    kiln_image_free(&image);
    return status;
}

static kiln_status detect_unseen(const arguments *given, demo_paths *paths, kiln_error *err)
{
    KILN_TRY(kiln_make_folder(paths->unseen.text, err));
    arguments args = *given;
    args.operands = (char *[]){paths->model.text};
    detector_setup setup;
    kiln_status status = detector_setup_open(&args, 1, &setup, err);
    cairo_t *sheet =
        canvas_create(TILE_GAP + SHEET_COLUMNS * TILE_PITCH, TILE_GAP + SHEET_ROWS * TILE_PITCH);
    for (int tile = 0; tile < TILE_COUNT && !status; tile++)
        status = add_tile(sheet, tile, &args, paths->unseen.text, &setup, err);
    if (!status) status = canvas_save(sheet, paths->sheet.text, err);
    cairo_destroy(sheet);
    detector_setup_close(&setup);
    return status;
}

static void print_next_steps(const demo_paths *paths, FILE *stream)
{
    const kiln_path program = shell_word(program_invocation_name);
    print_blank_line(stream);
    print_line(stream, "Look at:");
    print_line(stream, "  %s    what it finds in new pictures", paths->sheet.text);
    print_line(stream, "  %s/" CHART_NAME "   how it learned", paths->model.text);
    print_line(stream, "Run it yourself:");
    print_line(stream, "  %s detect %s %s --out labelled", program.text, paths->model.text,
               paths->unseen.text);
    print_line(stream, "Train on your own images, laid out like %s:", paths->data.text);
    print_line(stream, "  %s train FOLDER", program.text);
}

static kiln_status demo(const arguments *args, report *results, kiln_error *err)
{
    demo_paths paths;
    KILN_TRY(choose_paths(&paths, err));
    print_line(stderr, "Painting %d pictures of circles, squares and triangles in %s",
               PICTURE_COUNT, paths.data.text);
    KILN_TRY(shapes_write_dataset(args->seed, PICTURE_COUNT, PICTURE_SIDE, paths.data.text, err));

    arguments training = *args;
    training.model = "nano";
    training.out = paths.model.text;
    training.size = (input_size){NETWORK_SIDE, NETWORK_SIDE};
    training.batch = TRAINING_BATCH;
    if (!training.steps) training.steps = TRAINING_STEPS;
    kiln_progress last = {};
    KILN_TRY(train_and_chart(&training, paths.data.text, &last, err));
    FILE *stream = results->text ? results->text : stderr;
    print_training(&last, stream);

    KILN_TRY(detect_unseen(args, &paths, err));
    print_next_steps(&paths, stream);
    return report_json(results, training_json(&last, paths.model.text), err);
}

const command demo_command = {
    .name = "demo",
    .summary = "train and run a detector on pictures that it paints",
    .description =
        "Paints labelled pictures of shapes, trains the built-in nano on them, and runs\n"
        "it on new ones. Everything goes to a new folder in ./kiln-demo/.\n",
    .options = {{OPTION_STEPS, "train for longer or shorter"},
                {OPTION_SEED},
                {OPTION_DEVICE},
                {OPTION_THREADS},
                {OPTION_PRECISION},
                {OPTION_JSON}},
    .run = demo,
};
