/* From images to boxes. One plan goes from bytes to thresholded boxes, which it writes straight
 * into host memory. */
#include "vision/detector.h"

#include "formats/model.h"
#include "graph/ops.h"
#include "math/frame.h"
#include "plan/plan.h"
#include "vision/frames.h"
#include "vision/suppression.h"

#include <stdlib.h>

enum { INPUT_FRAMES = 0, INPUT_THRESHOLD = 2, MOST_BATCH = 4096 };

struct kiln_detector {
    kiln_model *model;
    kiln_device *device;
    int batch, heads;
    kiln_plan_options options;
    kiln_plan *plan;
    kiln_ragged frames;
    kiln_buffer outputs; /* each head's objectness and rows */
    float threshold;     /* as the device has it */
    KILN_LIST(kiln_candidate) candidates;
    KILN_LIST(kiln_detection) found;
    int *per_class;
};

static kiln_status build(kiln_detector *d, kiln_graph *g, kiln_error *err)
{
    const kiln_model_info *info = &d->model->info;
    const kiln_ragged_value frames = kiln_ragged_input(g);
    const kiln_value threshold = kiln_graph_input(g, KILN_F32, KILN_SHAPE(1));
    const kiln_image_attr image = {d->batch, info->channels, info->height, info->width,
                                   d->model->fit};
    kiln_built built;
    const kiln_status status = kiln_model_build(
        d->model, g, &(kiln_build_request){kiln_resample(g, frames, &image)}, &built, err);
    d->heads = built.head_count;
    for (int h = 0; !status && h < d->heads; h++) {
        g->layer = built.heads[h].layer;
        const kiln_decoded decoded =
            kiln_head_decode(g, built.heads[h].raw, threshold, &built.heads[h].head);
        kiln_graph_output(g, decoded.objectness);
        kiln_graph_output(g, decoded.rows);
    }
    kiln_built_release(&built);
    return status;
}

/* Binds the outputs within `memory`, if there is any yet, and returns their size. */
static size_t bind_outputs(kiln_detector *d, char *memory)
{
    size_t used = 0;
    for (int i = 0; i < 2 * d->heads; i++) {
        const kiln_view view = kiln_plan_output(d->plan, i);
        if (memory) kiln_plan_bind_output(d->plan, i, memory + used);
        used += KILN_ROUND_UP(kiln_view_bytes(&view), KILN_ALIGNMENT);
    }
    return used;
}

static kiln_status make_plan(kiln_detector *d, kiln_error *err)
{
    kiln_plan_free(d->plan);
    d->plan = NULL;
    d->threshold = NAN;
    kiln_graph g;
    kiln_graph_init(&g);
    kiln_status status = build(d, &g, err);
    if (!status)
        status = kiln_plan_create(&g, &d->model->params, d->device, &d->options, &d->plan, err);
    kiln_graph_release(&g);
    if (!status && !d->outputs.data)
        status = kiln_buffer_create(d->device, KILN_PINNED_MEMORY, bind_outputs(d, NULL),
                                    &d->outputs, err);
    if (status) return status;
    bind_outputs(d, d->outputs.data);
    return kiln_plan_allocate(d->plan, NULL, err);
}

kiln_status kiln_detector_create(kiln_model *model, kiln_device *device,
                                 const kiln_run_options *options, kiln_detector **out,
                                 kiln_error *err)
{
    *out = NULL;
    const kiln_run_options run = options ? *options : (kiln_run_options){0};
    if (!model->info.is_detector)
        return kiln_fail(err, KILN_INVALID,
                         "the model is not a detector: its cfg has no [yolo] or [region] layer");
    if (run.batch < 0 || run.batch > MOST_BATCH)
        return kiln_fail(err, KILN_INVALID, "the batch must be from 1 to %d, not %d", MOST_BATCH,
                         run.batch);
    kiln_detector *d = calloc(1, sizeof *d);
    if (!d) return kiln_out_of_memory(err);
    *d = (kiln_detector){model, kiln_device_hold(device), KILN_MAX(run.batch, 1),
                         .options.tuning = run.tuning,
                         .per_class = calloc(model->info.classes + 1, sizeof(int))};
    kiln_status status =
        d->per_class ? kiln_device_dtype(device, run.precision, false, &d->options.dtype, err)
                     : kiln_out_of_memory(err);
    if (!status) status = make_plan(d, err);
    if (status)
        kiln_detector_free(d);
    else
        *out = d;
    return status;
}

void kiln_detector_free(kiln_detector *d)
{
    if (!d) return;
    kiln_plan_free(d->plan);
    kiln_ragged_release(&d->frames);
    kiln_buffer_release(&d->outputs);
    kiln_device_free(d->device);
    free(d->candidates.items);
    free(d->found.items);
    free(d->per_class);
    free(d);
}

static kiln_status send_frames(kiln_detector *d, const kiln_image *images, int count,
                               kiln_error *err)
{
    uint8_t black[3] = {0};
    const kiln_image filler = {1, 1, black};
    size_t bytes = 0;
    for (int i = 0; i < d->batch; i++) {
        const kiln_image *image = i < count ? &images[i] : &filler;
        if (image->width < 1 || image->height < 1 || !image->pixels ||
            (int64_t)image->width * image->height > KILN_MAX_IMAGE_PIXELS)
            return kiln_fail(err, KILN_INVALID, "an image must have from 1 to %d pixels, not %dx%d",
                             KILN_MAX_IMAGE_PIXELS, image->width, image->height);
        bytes += kiln_frame_bytes(image->width, image->height);
    }
    KILN_TRY(kiln_ragged_reset(&d->frames, d->device, d->batch, bytes, err));
    for (int i = 0; i < d->batch; i++)
        kiln_frames_append(&d->frames, i < count ? &images[i] : &filler);
    return kiln_ragged_send(&d->frames, err);
}

static kiln_status run_network(kiln_detector *d, float threshold, kiln_error *err)
{
    if (!d->plan) KILN_TRY(make_plan(d, err));
    kiln_plan_bind_ragged(d->plan, INPUT_FRAMES, &d->frames);
    if (d->threshold != threshold)
        KILN_TRY(kiln_device_copy(d->device, kiln_plan_input(d->plan, INPUT_THRESHOLD).data,
                                  &threshold, sizeof threshold, err));
    d->threshold = threshold;
    KILN_TRY(kiln_plan_run(d->plan, err));
    KILN_TRY(kiln_device_finish(d->device, err));
    if (!kiln_plan_overflowed(d->plan) || d->options.dtype == KILN_F32) return KILN_OK;
    d->options.dtype = KILN_F32;
    KILN_TRY(make_plan(d, err));
    return run_network(d, threshold, err);
}

kiln_box kiln_box_onto_image(const kiln_model_info *network, kiln_placement place, const float *box)
{
    const float across = (float)network->width / (float)place.width,
                down = (float)network->height / (float)place.height;
    return (kiln_box){box[0] * across - (float)place.left / (float)place.width,
                      box[1] * down - (float)place.top / (float)place.height, box[2] * across,
                      box[3] * down};
}

static kiln_status gather_candidates(kiln_detector *d, int index, const kiln_image *image,
                                     float threshold, kiln_error *err)
{
    const kiln_model_info *info = &d->model->info;
    const kiln_placement place =
        kiln_place_image(d->model->fit, image->width, image->height, info->width, info->height);
    d->candidates.count = 0;
    for (int h = 0; h < d->heads; h++) {
        const kiln_view rows = kiln_plan_output(d->plan, 2 * h + 1);
        const int64_t boxes = rows.shape.dims[1], fields = rows.shape.dims[2];
        const float *objectness =
            (const float *)kiln_plan_output(d->plan, 2 * h).data + index * boxes;
        for (int64_t b = 0; b < boxes; b++) {
            if (objectness[b] <= threshold) continue;
            const float *row = (const float *)rows.data + (index * boxes + b) * fields;
            if (isnan(objectness[b]) || isnan(row[0] + row[1] + row[2] + row[3]))
                return kiln_fail(
                    err, KILN_NOT_FINITE,
                    "the network's output is not a number, so its weights are damaged or diverged");
            const kiln_box box = kiln_box_onto_image(info, place, row);
            for (int c = 0; c < fields - 4; c++)
                if (row[4 + c] > threshold &&
                    !KILN_PUSH(d->candidates,
                               (kiln_candidate){box, row[4 + c], c, (int32_t)d->candidates.count}))
                    return kiln_out_of_memory(err);
        }
    }
    return KILN_OK;
}

static float edge(float fraction, int length, const kiln_detect_options *options)
{
    return (float)length * (options->unclipped ? fraction : KILN_MAX(0, KILN_MIN(fraction, 1)));
}

static kiln_status keep_best(kiln_detector *d, const kiln_image *image,
                             const kiln_detect_options *options, int *count, kiln_error *err)
{
    const int kept = kiln_suppress(d->candidates.items, (int)d->candidates.count, options->overlap,
                                   d->model->suppression.beta, options->limit, d->per_class,
                                   d->model->info.classes);
    if (!KILN_RESERVE(d->found, d->found.count + kept)) return kiln_out_of_memory(err);
    *count = 0;
    for (int i = 0; i < kept; i++) {
        const kiln_candidate *c = &d->candidates.items[i];
        const float left = edge(c->box.x - c->box.w / 2, image->width, options),
                    top = edge(c->box.y - c->box.h / 2, image->height, options);
        const float width = edge(c->box.x + c->box.w / 2, image->width, options) - left,
                    height = edge(c->box.y + c->box.h / 2, image->height, options) - top;
        if (width <= 0 || height <= 0) continue;
        d->found.items[d->found.count++] =
            (kiln_detection){left, top, width, height, c->score, c->class_id};
        ++*count;
    }
    return KILN_OK;
}

kiln_detect_options kiln_detect_defaults(void)
{
    return (kiln_detect_options){.threshold = 0.25f, .overlap = 0.45f};
}

kiln_status kiln_detect(kiln_detector *d, const kiln_image *images, int count,
                        const kiln_detect_options *options, kiln_detections *results,
                        kiln_error *err)
{
    const kiln_detect_options chosen = options ? *options : kiln_detect_defaults();
    if (!(chosen.threshold >= 0 && chosen.threshold <= 1 && chosen.overlap >= 0 &&
          chosen.overlap <= 1 && chosen.limit >= 0))
        return kiln_fail(
            err, KILN_INVALID,
            "the threshold and the overlap must be from 0 to 1, and the limit not negative");
    d->found.count = 0;
    for (int i = 0; i < count; i++) {
        if (i % d->batch == 0) {
            KILN_TRY(send_frames(d, images + i, KILN_MIN(d->batch, count - i), err));
            KILN_TRY(run_network(d, chosen.threshold, err));
        }
        KILN_TRY(gather_candidates(d, i % d->batch, &images[i], chosen.threshold, err));
        KILN_TRY(keep_best(d, &images[i], &chosen, &results[i].count, err));
    }
    const kiln_detection *next = d->found.items;
    for (int i = 0; i < count; next += results[i++].count)
        results[i].items = next;
    return KILN_OK;
}

const kiln_model *kiln_detector_model(const kiln_detector *detector)
{
    return detector->model;
}

int kiln_detector_batch(const kiln_detector *detector)
{
    return detector->batch;
}

int kiln_detector_threads(const kiln_detector *detector)
{
    return detector->device->threads;
}
