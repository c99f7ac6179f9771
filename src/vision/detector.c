/* From images to boxes. One plan goes from bytes to thresholded boxes, which it writes straight
 * into host memory. */
#include "vision/detector.h"

#include "graph/ops.h"
#include "math/frame.h"
#include "vision/runner.h"
#include "vision/suppression.h"

#include <stdlib.h>

struct kiln_detector {
    kiln_runner runner; /* its outputs are each head's objectness and rows */
    KILN_LIST(kiln_candidate) candidates;
    KILN_LIST(kiln_detection) found;
};

void kiln_decode_heads(kiln_graph *g, const kiln_model *model, const kiln_built *built)
{
    const kiln_value threshold = kiln_graph_input(g, KILN_F32, KILN_SHAPE(1));
    if (built->boxes) {
        const kiln_value scores = kiln_slice(g, built->boxes, 2, 4, model->info.classes);
        const kiln_value best = kiln_reduce(g, KILN_MAXIMUM, scores, 1u << 2);
        const kiln_shape shape = kiln_shape_of(g, best);
        kiln_graph_output(g, kiln_reshape(g, best, KILN_SHAPE(shape.dims[0], shape.dims[1])));
        kiln_graph_output(g, built->boxes);
    }
    for (int h = 0; h < built->head_count; h++) {
        g->layer = built->heads[h].layer;
        const kiln_decoded decoded =
            kiln_head_decode(g, built->heads[h].raw, threshold, &built->heads[h].head);
        kiln_graph_output(g, decoded.objectness);
        kiln_graph_output(g, decoded.rows);
    }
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
    const kiln_status status =
        kiln_runner_open(&d->runner, model, device, options, kiln_decode_heads, err);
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
    const kiln_model_info *info = &d->runner.model->info;
    const kiln_placement place = kiln_place_image(&d->runner.model->preprocessing, image->width,
                                                  image->height, info->width, info->height);
    d->candidates.count = 0;
    for (int h = 0; 2 * h < d->runner.output_count; h++) {
        const kiln_view rows = kiln_plan_output(d->runner.plan, 2 * h + 1);
        const int64_t boxes = rows.shape.dims[1], fields = rows.shape.dims[2];
        const float *objectness =
            (const float *)kiln_plan_output(d->runner.plan, 2 * h).data + index * boxes;
        for (int64_t b = 0; b < boxes; b++) {
            if (objectness[b] <= threshold) continue;
            const float *row = (const float *)rows.data + (index * boxes + b) * fields;
            if (isnan(objectness[b]) || isnan(row[0] + row[1] + row[2] + row[3]))
                return kiln_fail_diverged(err);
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
                                   d->runner.model->suppression.beta, options->limit);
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
    KILN_TRY(kiln_check_detect_options(&chosen, err));
    d->found.count = 0;
    for (int i = 0; i < count; i++) {
        if (i % d->runner.batch == 0)
            KILN_TRY(kiln_runner_run(&d->runner, images + i, count - i, chosen.threshold, err));
        KILN_TRY(gather_candidates(d, i % d->runner.batch, &images[i], chosen.threshold, err));
        KILN_TRY(keep_best(d, &images[i], &chosen, &results[i].count, err));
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
