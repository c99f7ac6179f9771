/* detector test, and detect. */
#include "base/clock.h"
#include "cli/console.h"
#include "command/opening.h"
#include "command/prompt.h"
#include "command/showing.h"
#include "data/dataset/labels.h"
#include "draw/overlay.h"
#include "formats/model.h"
#include "vision/relative.h"
#include "vision/survey.h"
#include <math.h>
#include <string.h>

static const char picture[] = "predictions.jpg";

typedef struct job {
    const request *r;
    detector_setup setup;
    prompt input;
    showing shown;
    double last_time;
    double milliseconds; /* an image, in the latest batch */
    size_t batch_end;
} job;

/* Where Darknet looks for an image's labels. */
static kiln_status label_path(const char *image, kiln_path *out, kiln_error *err)
{
    static const char *const mirrored[] = {"/JPEGImages/", "/images/train2014/", "/images/val2014/",
                                           "/images/train2017/", "/images/val2017/"};
    kiln_path mirror;
    for (int i = 0; i < KILN_LENGTH(mirrored) && image != mirror.text; i++)
        if (strstr(image, mirrored[i]) && kiln_mirror_in_labels(image, "labels", &mirror))
            image = mirror.text;
    KILN_TRY(kiln_make_folder(kiln_folder_of(image).text, err));
    return kiln_path_format(out, err, "%.*s.txt", (int)(kiln_path_extension(image) - image), image);
}

static kiln_status save_labels(job *j, const char *path, const kiln_image *image,
                               const kiln_detections *found, kiln_error *err)
{
    kiln_path labels;
    if (kiln_find_label_files(path, &labels, nullptr)) {
        print_line(stderr, "darknet: %s is kept; to label %s anew, remove it", labels.text, path);
        j->input.failures++;
        return KILN_OK;
    }
    kiln_output file;
    KILN_TRY(label_path(path, &labels, err));
    KILN_TRY(kiln_output_open(labels.text, &file, err));
    file.expendable = true;
    for (int i = 0; i < found->count; i++) {
        if (!is_best_class(found, i)) continue;
        kiln_detection inside = found->items[i];
        const float right = fminf(inside.left + inside.width, image->width),
                    bottom = fminf(inside.top + inside.height, image->height);
        inside.left = fmaxf(inside.left, 0);
        inside.top = fmaxf(inside.top, 0);
        inside.width = right - inside.left;
        inside.height = bottom - inside.top;
        const kiln_box b = kiln_relative_box(&inside, image->width, image->height);
        if (b.w > 0 && b.h > 0)
            fprintf(file.stream, "%d %2.4f %2.4f %2.4f %2.4f\n", inside.class_id, b.x, b.y, b.w,
                    b.h);
    }
    return kiln_output_commit(&file, err);
}

static void print_boxes(const job *j, size_t index)
{
    const kiln_model *model = j->setup.model;
    for (int i = 0; i < model->info.layers; i++) {
        const int type = type_of_layer(&model->layers[i]);
        if (is_head(type)) printf(" Detection layer: %d - type = %d \n", i, type);
    }
    print_prediction_time(&j->input, index, j->milliseconds);
    for (size_t i = 0; i < j->shown.boxes.count; i++) {
        const kiln_detection *found = &j->shown.boxes.items[i];
        print_text(j->shown.names[found->class_id]);
        printf(": %.0f%%", 100 * found->score);
        if (j->r->ext_output) print_place(found);
        putchar('\n');
    }
}

/* Nobody asked for the picture, so a folder that takes no files does not end the run. */
static void save_picture(const job *j, const kiln_image *image)
{
    kiln_error why;
    if (overlay_save(image, showing_boxes(&j->shown), j->shown.names, picture, &why))
        print_line(stderr, "darknet: %s", why.message);
}

static kiln_status show_image(void *context, size_t index, const kiln_image *image,
                              const kiln_detections *found, kiln_error *err)
{
    job *j = context;
    const size_t left = j->input.paths.count - index;
    if (index >= j->batch_end) {
        const size_t batch = KILN_MIN(left, (size_t)j->setup.batch);
        j->milliseconds = 1000 * (kiln_now() - j->last_time) / (double)batch;
        j->batch_end = index + batch;
    }
    const char *path = j->input.paths.items[index];
    KILN_TRY(showing_take(&j->shown, found, err));
    print_boxes(j, index);
    KILN_TRY(
        showing_add_json(&j->shown, (int64_t)(j->input.earlier + index + 1), path, image, err));
    if (j->r->save_labels) KILN_TRY(save_labels(j, path, image, found, err));
    /* Nobody could see a picture that the next image is already waiting to replace. */
    if (left == 1) save_picture(j, image);
    prompt_again(&j->input);
    j->last_time = kiln_now();
    return KILN_OK;
}

static kiln_status pass_over(void *context, size_t index, const kiln_error *why, kiln_error *err)
{
    job *j = context;
    j->batch_end = 0;
    return prompt_pass_over(&j->input, index, why, err);
}

static kiln_status test_images(job *j, kiln_error *err)
{
    if (j->r->letter_box) j->setup.model->preprocessing.fit = KILN_LETTERBOX;
    for (;;) {
        KILN_TRY(prompt_read(&j->input, err));
        const size_t count = j->input.paths.count;
        if (!count) return KILN_OK;
        if (!j->setup.detector) KILN_TRY(start_model(j->r, count, &j->setup, err));
        j->batch_end = 0;
        j->last_time = kiln_now();
        const kiln_survey survey = {kiln_listed_path, &j->input.paths, count, options_to_show(j->r),
                                    show_image,       pass_over,       j};
        KILN_TRY(kiln_survey_run(j->setup.detector, &survey, err));
    }
}

kiln_status detector_test(const request *r, const kiln_data_file *data, kiln_error *err)
{
    job j = {r, .input = {r->input}};
    kiln_status status = open_model(r, data, KILN_WEIGHTS_REQUIRED, &j.setup.model, err);
    if (!status) status = showing_open(j.setup.model, r->out, &j.shown, err);
    if (!status) excuse_window(r, "the picture is predictions.jpg");
    if (!status) status = test_images(&j, err);
    status = prompt_close(&j.input, showing_close(&j.shown, status, err), err);
    detector_setup_close(&j.setup);
    return status;
}
