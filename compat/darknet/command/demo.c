/* detector demo: a video, a stream or a camera. */
#include "base/clock.h"
#include "cli/interrupt.h"
#include "command/opening.h"
#include "command/showing.h"
#include "draw/overlay.h"
#include "formats/model.h"

#include <kiln/video.h>

typedef struct job {
    const request *r;
    detector_setup setup;
    showing shown;
    kiln_video *video;
    kiln_video_writer *writer;
    double began;
    int64_t done;
    double rate; /* frames a second, smoothed */
} job;

static bool should_stop(void *context)
{
    const job *j = context;
    return interrupted() ||
           (j->r->time_limit && j->began && kiln_now() - j->began > j->r->time_limit);
}

/* A line for each box, with all its classes. */
static void print_objects(const job *j)
{
    const kiln_detections found = showing_boxes(&j->shown);
    printf("Objects:\n\n");
    for (int i = 0; i < found.count; i++) {
        const kiln_detection *d = &found.items[i];
        print_text(j->shown.names[d->class_id]);
        printf(": %.0f%% ", 100 * d->score);
        const bool goes_on = i + 1 < found.count && same_box(d, d + 1);
        if (!goes_on && j->r->ext_output) print_place(d);
        fputs(goes_on ? ", " : "\n", stdout);
    }
}

static kiln_status save_frame(const job *j, const kiln_video_frame *frame, kiln_error *err)
{
    const kiln_detections drawn =
        j->r->dontdraw_bbox ? (kiln_detections){} : showing_boxes(&j->shown);
    if (j->r->prefix) {
        kiln_path path;
        KILN_TRY(kiln_path_format(&path, err, "%s_%08lld.jpg", j->r->prefix, (long long)j->done));
        KILN_TRY(overlay_save(&frame->image, drawn, j->shown.names, path.text, err));
    }
    if (!j->writer) return KILN_OK;
    if (drawn.count) KILN_TRY(overlay_paint(&frame->image, drawn, j->shown.names, err));
    return kiln_video_writer_add(j->writer, &frame->image, frame->seconds, err);
}

static kiln_status show_frame(job *j, const kiln_video_frame *frame, const kiln_detections *found,
                              kiln_error *err)
{
    j->done++;
    KILN_TRY(showing_take(&j->shown, found, err));
    if (!j->r->benchmark) print_objects(j);
    printf("\nFPS:%.1f \t AVG_FPS:%.1f\n", j->rate, (double)j->done / (kiln_now() - j->began));
    KILN_TRY(showing_add_json(&j->shown, frame->number + 1, nullptr, &frame->image, err));
    return save_frame(j, frame, err);
}

/* Sets *ended at the end of the video. The frames before any damage are still shown. */
static kiln_status run_batch(job *j, bool *ended, kiln_error *err)
{
    kiln_video_frame frames[GPU_BATCH];
    kiln_image images[GPU_BATCH];
    kiln_detections found[GPU_BATCH];
    const double began = kiln_now();
    kiln_error why;
    kiln_status read = KILN_OK;
    int count = 0;
    while (count < j->setup.batch && !*ended) {
        read = kiln_video_next(j->video, &frames[count], &why);
        *ended = read || !frames[count].image.pixels;
        images[count] = frames[count].image;
        count += !*ended;
    }
    const kiln_detect_options options = options_to_show(j->r);
    kiln_status status = kiln_detect(j->setup.detector, images, count, &options, found, err);
    const double rate = count / (kiln_now() - began);
    j->rate = j->done ? 0.9 * j->rate + 0.1 * rate : rate;
    for (int i = 0; i < count; i++) {
        if (!status) status = show_frame(j, &frames[i], &found[i], err);
        kiln_image_free(&images[i]);
    }
    if (!status) status = report_flush(&j->shown.json, err);
    return status || !read ? status : kiln_fail(err, read, "%s", why.message);
}

static kiln_status run_frames(job *j, kiln_error *err)
{
    const request *r = j->r;
    char camera[32];
    snprintf(camera, sizeof camera, "/dev/video%d", r->camera);
    const char *source = r->input ? r->input : camera;
    if (r->out_filename && kiln_is_same_file(r->out_filename, source))
        return kiln_fail(err, KILN_INVALID, "-out_filename would replace the input, %s", source);
    KILN_TRY(kiln_video_open(
        source, &(kiln_video_options){.should_stop = should_stop, .context = j}, &j->video, err));
    const kiln_video_info info = kiln_video_describe(j->video);
    if (r->out_filename)
        KILN_TRY(kiln_video_writer_create(r->out_filename, info.rate, &j->writer, err));
    if (r->letter_box) j->setup.model->preprocessing.fit = KILN_LETTERBOX;
    KILN_TRY(start_model(r, info.live ? 1 : (size_t)info.frames, &j->setup, err));
    excuse_window(r, "-out_filename saves the video with its boxes");

    kiln_status status = KILN_OK;
    j->began = kiln_now();
    for (bool ended = false; !status && !ended && !should_stop(j);)
        status = run_batch(j, &ended, err);
    const kiln_status saved =
        j->writer ? kiln_video_writer_finish(j->writer, status ? nullptr : err) : KILN_OK;
    if (!status) printf("Stream closed.\ninput video stream closed. \n");
    return status ? status : saved;
}

kiln_status detector_demo(const request *r, const kiln_data_file *data, kiln_error *err)
{
    job j = {r};
    kiln_status status = open_model(r, data, KILN_WEIGHTS_REQUIRED, &j.setup.model, err);
    if (!status) status = showing_open(j.setup.model, r->json_file_output, &j.shown, err);
    interrupts_defer();
    if (!status) status = run_frames(&j, err);
    interrupts_restore();
    kiln_video_writer_free(j.writer);
    kiln_video_free(j.video);
    status = showing_close(&j.shown, status, err);
    detector_setup_close(&j.setup);
    return status;
}
