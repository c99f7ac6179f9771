#include "vision/forward.h"

#include "graph/ops.h"
#include "vision/detector.h"
#include "vision/runner.h"

#include <stdlib.h>

struct kiln_forward {
    kiln_runner runner;
    /* Decoding skips the boxes below this. Asking for a lower one costs one more run. */
    float threshold;
    bool has_run;
    KILN_LIST(kiln_proposal) proposals;
};

/* The network's output comes first, flat so that it is in planes. */
static void give_all(kiln_graph *g, const kiln_model *model, const kiln_built *built)
{
    const kiln_shape shape = kiln_shape_of(g, built->output);
    const kiln_value flat = kiln_reshape(g, built->output, KILN_SHAPE(kiln_shape_count(&shape)));
    kiln_graph_output(g, kiln_keep_wide(g, flat));
    if (model->info.is_detector) kiln_decode_heads(g, model, built);
}

kiln_status kiln_forward_create(kiln_model *model, kiln_device *device, int batch,
                                kiln_forward **out, kiln_error *err)
{
    *out = nullptr;
    if (batch < 1)
        return kiln_fail(err, KILN_INVALID, "the batch must be at least 1, not %d", batch);
    kiln_forward *f = calloc(1, sizeof *f);
    if (!f) return kiln_out_of_memory(err);
    f->threshold = 0.1f;
    const kiln_status status = kiln_runner_open_planes(&f->runner, model, device,
                                                       &(kiln_run_options){batch}, give_all, err);
    if (status)
        kiln_forward_free(f);
    else
        *out = f;
    return status;
}

void kiln_forward_free(kiln_forward *f)
{
    if (!f) return;
    kiln_runner_close(&f->runner);
    free(f->proposals.items);
    free(f);
}

static kiln_status run(kiln_forward *f, const float *input, kiln_error *err)
{
    const kiln_status status = kiln_runner_run_planes(&f->runner, input, f->threshold, err);
    f->has_run = !status;
    return status;
}

kiln_status kiln_forward_run(kiln_forward *f, const float *input, float **output, kiln_error *err)
{
    *output = f->runner.outputs.data;
    return run(f, input, err);
}

kiln_status kiln_forward_proposals(kiln_forward *f, int index, float threshold,
                                   const kiln_proposal **out, int *count, kiln_error *err)
{
    const kiln_runner *r = &f->runner;
    if (!f->has_run) return kiln_fail(err, KILN_INVALID, "the network has not run on an image yet");
    if (index < 0 || index >= r->batch)
        return kiln_fail(err, KILN_INVALID, "a batch of %d has no image %d", r->batch, index);
    if (threshold < f->threshold) {
        f->threshold = threshold;
        KILN_TRY(run(f, nullptr, err));
    }
    f->proposals.count = 0;
    for (int output = 1; output < r->output_count; output += 2) {
        const float *objectness = kiln_plan_output(r->plan, output).data;
        const kiln_view rows = kiln_plan_output(r->plan, output + 1);
        const int64_t boxes = rows.shape.dims[1], fields = rows.shape.dims[2];
        for (int64_t b = index * boxes; b < (index + 1) * boxes; b++) {
            if (isnan(objectness[b])) return kiln_fail_diverged(err);
            if (objectness[b] > threshold &&
                !KILN_PUSH(f->proposals,
                           (kiln_proposal){objectness[b], (const float *)rows.data + b * fields}))
                return kiln_out_of_memory(err);
        }
    }
    *out = f->proposals.items;
    *count = (int)f->proposals.count;
    return KILN_OK;
}
