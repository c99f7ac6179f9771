/* From images to boxes. One plan goes from bytes to thresholded boxes, and on a GPU on to those
 * that survive suppression. It writes them straight into host memory. */
#include "vision/detector.h"

#include "graph/ops.h"
#include "math/frame.h"
#include "math/sieve.h"
#include "vision/runner.h"
#include "vision/suppression.h"

#include <stdlib.h>

/* An image with more survivors than this sends a detector back to suppressing on the host. */
enum { MOST_FROM_DEVICE = 1024 };

struct kiln_detector {
    kiln_runner runner;
    KILN_LIST(kiln_candidate) candidates;
    KILN_LIST(kiln_detection) found;
};

/* Returns the number of heads. */
static int decode(kiln_graph *g, const kiln_model *model, const kiln_built *built,
                  kiln_decoded *heads)
{
    const kiln_value threshold = kiln_graph_input(g, KILN_F32, KILN_SHAPE(1));
    int count = 0;
    if (built->boxes) {
        const kiln_value scores = kiln_slice(g, built->boxes, 2, 4, model->info.classes);
        const kiln_value best = kiln_reduce(g, KILN_MAXIMUM, scores, 1u << 2);
        const kiln_shape shape = kiln_shape_of(g, best);
        heads[count++] = (kiln_decoded){
            kiln_reshape(g, best, KILN_SHAPE(shape.dims[0], shape.dims[1])), built->boxes};
    }
    for (int h = 0; h < built->head_count; h++) {
        g->layer = built->heads[h].layer;
        heads[count++] = kiln_head_decode(g, built->heads[h].raw, threshold, &built->heads[h].head);
    }
    return count;
}

void kiln_decode_heads(kiln_graph *g, const kiln_model *model, const kiln_built *built)
{
    kiln_decoded heads[1 + KILN_MAX_HEADS];
    for (int h = 0, count = decode(g, model, built, heads); h < count; h++) {
        kiln_graph_output(g, heads[h].objectness);
        kiln_graph_output(g, heads[h].rows);
    }
}

static void decode_and_suppress(kiln_graph *g, const kiln_model *model, const kiln_built *built)
{
    kiln_decoded heads[1 + KILN_MAX_HEADS] = {};
    const int count = decode(g, model, built, heads);
    const kiln_shape bytes =
        KILN_SHAPE(kiln_dim(g, heads[0].rows, 0) * (int64_t)sizeof(kiln_sieve));
    const kiln_survivors survivors =
        kiln_suppress_heads(g, kiln_graph_input(g, KILN_U8, bytes), heads, count, MOST_FROM_DEVICE);
    kiln_graph_output(g, survivors.boxes);
    kiln_graph_output(g, survivors.counts);
}

kiln_status kiln_detector_create(kiln_model *model, kiln_device *device,
                                 const kiln_run_options *options, kiln_detector **out,
                                 kiln_error *err)
{
    *out = nullptr;
    if (!model->info.is_detector)
        return kiln_fail(err, KILN_INVALID, "the model is not a detector: %s",
                         model->info.classes
                             ? "it is a classifier"
                             : "it does not end in a head such as [yolo], or in boxes");
    kiln_detector *d = calloc(1, sizeof *d);
    if (!d) return kiln_out_of_memory(err);
    kiln_ending *ending = device->backend->is_host || getenv("KILN_X_HOSTNMS")
                              ? kiln_decode_heads
                              : decode_and_suppress;
    const kiln_status status = kiln_runner_open(&d->runner, model, device, options, ending, err);
    if (status)
        kiln_detector_free(d);
    else
        *out = d;
    return status;
}

void kiln_detector_free(kiln_detector *d)
{
    if (!d) return;
    kiln_runner_close(&d->runner);
    free(d->candidates.items);
    free(d->found.items);
    free(d);
}

kiln_framing kiln_framing_of(const kiln_model_info *network, kiln_placement place)
{
    const float width = (float)place.width, height = (float)place.height;
    return (kiln_framing){(float)network->width / width, (float)network->height / height,
                          (float)place.left / width, (float)place.top / height};
}

static kiln_sieve sieve_for(const kiln_model *model, const kiln_image *image,
                            const kiln_detect_options *options)
{
    const kiln_placement place = kiln_place_image(
        &model->preprocessing, image->width, image->height, model->info.width, model->info.height);
    return (kiln_sieve){kiln_framing_of(&model->info, place), options->threshold, options->overlap,
                        model->suppression.beta, options->limit};
}

static kiln_status gather_candidates(kiln_detector *d, int index, const kiln_sieve *sieve,
                                     kiln_error *err)
{
    const float threshold = sieve->threshold;
    d->candidates.count = 0;
    for (int h = 0; 2 * h < d->runner.output_count; h++) {
        const kiln_view rows = kiln_plan_output(d->runner.plan, 2 * h + 1);
        const int64_t boxes = rows.shape.dims[1], fields = rows.shape.dims[2];
        const float *objectness =
            (const float *)kiln_plan_output(d->runner.plan, 2 * h).data + index * boxes;
        for (int64_t b = 0; b < boxes; b++) {
            if (objectness[b] <= threshold) continue;
            const float *row = (const float *)rows.data + (index * boxes + b) * fields;
            if (kiln_is_diverged(objectness[b], row)) return kiln_fail_diverged(err);
            const kiln_box box = kiln_framed_box(sieve->framing, row);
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

/* There must be room for it. */
static void report(kiln_detector *d, kiln_survivor s, const kiln_image *image,
                   const kiln_detect_options *options)
{
    const float left = edge(s.box.x - s.box.w / 2, image->width, options),
                top = edge(s.box.y - s.box.h / 2, image->height, options);
    const float width = edge(s.box.x + s.box.w / 2, image->width, options) - left,
                height = edge(s.box.y + s.box.h / 2, image->height, options) - top;
    if (width <= 0 || height <= 0) return;
    d->found.items[d->found.count++] =
        (kiln_detection){left, top, width, height, s.score, (int)s.class_id};
}

static kiln_status suppress_on_host(kiln_detector *d, int index, const kiln_image *image,
                                    const kiln_detect_options *options, kiln_error *err)
{
    const kiln_sieve sieve = sieve_for(d->runner.model, image, options);
    KILN_TRY(gather_candidates(d, index, &sieve, err));
    const int kept = kiln_suppress(d->candidates.items, (int)d->candidates.count, sieve.overlap,
                                   sieve.beta, sieve.limit);
    if (!KILN_RESERVE(d->found, d->found.count + kept)) return kiln_out_of_memory(err);
    for (const kiln_candidate *c = d->candidates.items; c < d->candidates.items + kept; c++)
        report(d, (kiln_survivor){c->box, c->score, (float)c->class_id}, image, options);
    return KILN_OK;
}

static int survivors_in(const kiln_detector *d, int index)
{
    return ((const int32_t *)kiln_plan_output(d->runner.plan, 1).data)[index];
}

static kiln_status take_from_device(kiln_detector *d, int index, const kiln_image *image,
                                    const kiln_detect_options *options, kiln_error *err)
{
    const kiln_survivor *survivors = kiln_plan_output(d->runner.plan, 0).data;
    const int kept = survivors_in(d, index);
    if (kept < 0) return kiln_fail_diverged(err);
    if (!KILN_RESERVE(d->found, d->found.count + kept)) return kiln_out_of_memory(err);
    for (int i = 0; i < kept; i++)
        report(d, survivors[index * MOST_FROM_DEVICE + i], image, options);
    return KILN_OK;
}

static kiln_status run_batch(kiln_detector *d, const kiln_image *images, int count,
                             const kiln_detect_options *options, kiln_error *err)
{
    kiln_runner *r = &d->runner;
    kiln_sieve *sieves = r->notes.data;
    KILN_TRY(kiln_runner_send(r, images, count, err));
    for (int i = 0; sieves && i < r->batch; i++)
        sieves[i] = i < count ? sieve_for(r->model, &images[i], options)
                              : (kiln_sieve){.threshold = INFINITY};
    KILN_TRY(kiln_runner_run(r, options->threshold, err));
    for (int i = 0; sieves && i < r->batch; i++) {
        if (survivors_in(d, i) < MOST_FROM_DEVICE || options->limit == MOST_FROM_DEVICE) continue;
        KILN_TRY(kiln_runner_change_ending(r, kiln_decode_heads, err));
        return kiln_runner_run(r, options->threshold, err);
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
    KILN_TRY(kiln_check_detect_options(&chosen, err));
    d->found.count = 0;
    for (int i = 0; i < count; i++) {
        const int index = i % d->runner.batch;
        const size_t before = d->found.count;
        if (index == 0) KILN_TRY(run_batch(d, images + i, count - i, &chosen, err));
        KILN_TRY((d->runner.ending == kiln_decode_heads ? suppress_on_host : take_from_device)(
            d, index, &images[i], &chosen, err));
        results[i].count = (int)(d->found.count - before);
    }
    const kiln_detection *next = d->found.items;
    for (int i = 0; i < count; next += results[i++].count)
        results[i].items = next;
    return KILN_OK;
}

const kiln_model *kiln_detector_model(const kiln_detector *detector)
{
    return detector->runner.model;
}

int kiln_detector_batch(const kiln_detector *detector)
{
    return detector->runner.batch;
}

int kiln_detector_threads(const kiln_detector *detector)
{
    return detector->runner.device->threads;
}
