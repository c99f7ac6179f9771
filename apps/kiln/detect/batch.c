#include "cli/console.h"
#include "detect/job.h"
#include "draw/overlay.h"

#include <math.h>
#include <stdlib.h>

enum {
    SCORE_DECIMALS = 6,
    SECOND_DECIMALS = 6,
    PIXEL_DECIMALS = 2,
    MOST_BATCH_PIXELS = 256 << 20, /* a batch of huge photos runs before it is full */
};

void batch_add(job *j, kiln_image image, outcome origin)
{
    j->pixels += (int64_t)image.width * image.height;
    j->images[j->count] = image;
    j->outcomes[j->count++] = origin;
}

bool batch_is_full(const job *j)
{
    return j->count == j->setup.batch || j->pixels >= MOST_BATCH_PIXELS;
}

void batch_empty(job *j)
{
    for (int i = 0; i < j->count; i++) {
        kiln_image_free(&j->images[i]);
        free(j->outcomes[i].json);
    }
    j->count = 0;
    j->pixels = 0;
}

static const char *name_of(const job *j, int i)
{
    return j->clip ? j->clip->name.text : j->inputs.paths.items[j->outcomes[i].input];
}

static json_t *boxes_json(const job *j, kiln_detections found)
{
    json_t *boxes = json_array();
    for (const kiln_detection *box = found.items; box < found.items + found.count; box++) {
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
    return boxes;
}

static json_t *image_json(const job *j, int i)
{
    const outcome *out = &j->outcomes[i];
    return json_pack("{so so* so* si si so}", "image", json_text(name_of(j, i)), "frame",
                     j->clip ? json_integer(out->frame) : nullptr, "time",
                     j->clip ? json_rounded(out->seconds, SECOND_DECIMALS) : nullptr, "width",
                     j->images[i].width, "height", j->images[i].height, "detections",
                     boxes_json(j, j->found[i]));
}

static kiln_status save_still(job *j, int i, kiln_error *err)
{
    const size_t input = j->outcomes[i].input;
    if (j->args->save_labels)
        KILN_TRY(labels_save(&j->labels, input, &j->images[i], j->found[i], err));
    if (!j->args->out) return KILN_OK;
    return overlay_save(&j->images[i], j->found[i], j->names, j->picture_paths.items[input], err);
}

static kiln_status prepare_frame(job *j, int i, kiln_error *err)
{
    if (j->args->save_labels)
        KILN_TRY(labels_save_frame(&j->labels, j->clip->label_folder.text, j->outcomes[i].frame,
                                   &j->images[i], j->found[i], err));
    return j->clip->writer ? overlay_paint(&j->images[i], j->found[i], j->names, err) : KILN_OK;
}

/* Runs for all images of a batch at once: one thread could not keep up with a GPU. */
static void render_outcome(void *context, size_t i)
{
    job *j = context;
    outcome *out = &j->outcomes[i];
    if (j->results->json) out->json = json_line(image_json(j, (int)i));
    out->saved = (j->clip ? prepare_frame : save_still)(j, (int)i, &out->why_not_saved);
}

static void print_image(const job *j, int i, FILE *stream)
{
    const kiln_detections found = j->found[i];
    char moment[64] = "";
    if (j->clip)
        snprintf(moment, sizeof moment, ", frame %lld at %.2f s", (long long)j->outcomes[i].frame,
                 j->outcomes[i].seconds);
    print_line(stream, "%s%s: %s", name_of(j, i), moment, count_of(found.count, "object").text);
    for (const kiln_detection *box = found.items; box < found.items + found.count; box++)
        print_line(stream, "  %3ld%%  %-16s left %4ld  top %4ld  width %4ld  height %4ld",
                   lroundf(100 * box->score), j->names[box->class_id], lroundf(box->left),
                   lroundf(box->top), lroundf(box->width), lroundf(box->height));
}

static void record_frame(clip *video, const kiln_image *image, const outcome *out)
{
    if (video->saved) return;
    video->saved = out->saved;
    if (out->saved)
        video->why_not_saved = out->why_not_saved;
    else if (video->writer)
        video->saved =
            kiln_video_writer_add(video->writer, image, out->seconds, &video->why_not_saved);
}

static kiln_status report_outcome(job *j, int i, kiln_error *err)
{
    const outcome *out = &j->outcomes[i];
    if (j->results->json && !out->json) return kiln_out_of_memory(err);
    report_json_line(j->results, out->json);
    if (j->results->text) print_image(j, i, j->results->text);
    if (j->clip) {
        record_frame(j->clip, &j->images[i], out);
        return KILN_OK;
    }
    j->images_done++;
    j->objects += j->found[i].count;
    if (out->saved) *err = out->why_not_saved;
    return tolerate(&j->inputs, out->saved, err);
}

static kiln_status detect_and_report(job *j, kiln_error *err)
{
    const kiln_detect_options *options = &j->args->detect;
    KILN_TRY(j->tiler
                 ? kiln_detect_tiled(j->tiler, j->images, j->count, options, j->found, err)
                 : kiln_detect(j->setup.detector, j->images, j->count, options, j->found, err));
    pthreadpool_parallelize_1d(j->writers, render_outcome, j, j->count,
                               PTHREADPOOL_FLAG_YIELD_WORKERS);
    for (int i = 0; i < j->count; i++)
        KILN_TRY(report_outcome(j, i, err));
    return report_flush(j->results, err);
}

kiln_status batch_run(job *j, kiln_error *err)
{
    const kiln_status status = j->count ? detect_and_report(j, err) : KILN_OK;
    batch_empty(j);
    return status;
}
