#include "vision/runner.h"

#include "graph/ops.h"
#include "vision/frames.h"

#include <math.h>

enum { INPUT_IMAGES = 0, MOST_BATCH = 4096 };

static int setting_input(const kiln_runner *r)
{
    return r->planes.data ? 1 : 2;
}

static kiln_shape input_shape(const kiln_runner *r)
{
    const kiln_model_info *info = &r->model->info;
    return KILN_SHAPE(r->batch, info->channels, info->height, info->width);
}

/* Maps are stored channels last, so planes come as a flat row. */
static kiln_value planes_input(const kiln_runner *r, kiln_graph *g)
{
    const kiln_shape shape = input_shape(r);
    const kiln_value flat = kiln_graph_input(g, KILN_F32, KILN_SHAPE(kiln_shape_count(&shape)));
    return kiln_reshape(g, kiln_keep_wide(g, flat), shape);
}

static kiln_status build(kiln_runner *r, kiln_graph *g, kiln_error *err)
{
    const kiln_model_info *info = &r->model->info;
    const kiln_image_attr image = {r->batch, info->channels, info->height, info->width,
                                   r->model->preprocessing};
    const kiln_build_request request = {
        r->planes.data ? planes_input(r, g) : kiln_resample(g, kiln_ragged_input(g), &image)};
    kiln_built built;
    const kiln_status status = kiln_model_build(r->model, g, &request, &built, err);
    if (!status) r->ending(g, r->model, &built);
    r->has_setting = (int)g->inputs.count > setting_input(r);
    r->output_count = (int)g->outputs.count;
    kiln_built_release(&built);
    return status;
}

/* Binds the outputs within `memory`, if there is any yet, and returns their size. */
static size_t bind_outputs(kiln_runner *r, char *memory)
{
    size_t used = 0;
    for (int i = 0; i < r->output_count; i++) {
        const kiln_view view = kiln_plan_output(r->plan, i);
        if (memory) kiln_plan_bind_output(r->plan, i, memory + used);
        used += KILN_ROUND_UP(kiln_view_bytes(&view), KILN_ALIGNMENT);
    }
    return used;
}

static kiln_status make_plan(kiln_runner *r, kiln_error *err)
{
    kiln_plan_free(r->plan);
    r->plan = nullptr;
    r->setting = NAN;
    kiln_graph g;
    kiln_graph_init(&g);
    kiln_status status = build(r, &g, err);
    if (!status)
        status = kiln_plan_create(&g, &r->model->params, r->device, &r->options, &r->plan, err);
    kiln_graph_release(&g);
    if (!status && !r->outputs.data)
        status = kiln_buffer_create(r->device, KILN_PINNED_MEMORY, bind_outputs(r, nullptr),
                                    &r->outputs, err);
    if (status) return status;
    bind_outputs(r, r->outputs.data);
    if (r->planes.data) kiln_plan_bind_input(r->plan, INPUT_IMAGES, r->planes.data);
    return kiln_plan_allocate(r->plan, nullptr, err);
}

static kiln_status set_up(kiln_runner *r, kiln_model *model, kiln_device *device,
                          const kiln_run_options *options, kiln_ending *ending, kiln_error *err)
{
    const kiln_run_options run = options ? *options : (kiln_run_options){};
    *r = (kiln_runner){model, kiln_device_hold(device), ending, KILN_MAX(run.batch, 1),
                       .options.tuning = run.tuning};
    if (run.batch < 0 || run.batch > MOST_BATCH)
        return kiln_fail(err, KILN_INVALID, "the batch must be from 1 to %d, not %d", MOST_BATCH,
                         run.batch);
    return kiln_device_dtype(device, run.precision, false, &r->options.dtype, err);
}

kiln_status kiln_runner_open(kiln_runner *r, kiln_model *model, kiln_device *device,
                             const kiln_run_options *options, kiln_ending *ending, kiln_error *err)
{
    KILN_TRY(set_up(r, model, device, options, ending, err));
    if (model->lacks_preprocessing)
        return kiln_fail(err, KILN_INVALID,
                         "the model does not say how to prepare its images; give --preprocess "
                         "imagenet or --preprocess yolo, whichever it was trained with");
    return make_plan(r, err);
}

kiln_status kiln_runner_open_planes(kiln_runner *r, kiln_model *model, kiln_device *device,
                                    const kiln_run_options *options, kiln_ending *ending,
                                    kiln_error *err)
{
    KILN_TRY(set_up(r, model, device, options, ending, err));
    const kiln_shape shape = input_shape(r);
    KILN_TRY(kiln_buffer_create(device, KILN_DEVICE_MEMORY,
                                kiln_shape_count(&shape) * sizeof(float), &r->planes, err));
    return make_plan(r, err);
}

void kiln_runner_close(kiln_runner *r)
{
    kiln_plan_free(r->plan);
    kiln_ragged_release(&r->frames);
    kiln_buffer_release(&r->planes);
    kiln_buffer_release(&r->outputs);
    kiln_device_free(r->device);
    *r = (kiln_runner){};
}

static kiln_status send_frames(kiln_runner *r, const kiln_image *images, int count, kiln_error *err)
{
    uint8_t black[3] = {};
    const kiln_image filler = {1, 1, black};
    size_t bytes = 0;
    for (int i = 0; i < r->batch; i++) {
        const kiln_image *image = i < count ? &images[i] : &filler;
        if (image->width < 1 || image->height < 1 || !image->pixels ||
            (int64_t)image->width * image->height > KILN_MAX_IMAGE_PIXELS)
            return kiln_fail(err, KILN_INVALID, "an image must have from 1 to %d pixels, not %dx%d",
                             KILN_MAX_IMAGE_PIXELS, image->width, image->height);
        bytes += kiln_frame_bytes(image->width, image->height);
    }
    KILN_TRY(kiln_ragged_reset(&r->frames, r->device, r->batch, bytes, err));
    for (int i = 0; i < r->batch; i++)
        kiln_frames_append(&r->frames, i < count ? &images[i] : &filler);
    return kiln_ragged_send(&r->frames, err);
}

static kiln_status run_network(kiln_runner *r, float setting, kiln_error *err)
{
    if (!r->plan) KILN_TRY(make_plan(r, err));
    if (!r->planes.data) kiln_plan_bind_ragged(r->plan, INPUT_IMAGES, &r->frames);
    if (r->has_setting && r->setting != setting)
        KILN_TRY(kiln_device_copy(r->device, kiln_plan_input(r->plan, setting_input(r)).data,
                                  &setting, sizeof setting, err));
    r->setting = setting;
    KILN_TRY(kiln_plan_run(r->plan, err));
    KILN_TRY(kiln_device_finish(r->device, err));
    if (!kiln_plan_overflowed(r->plan) || r->options.dtype == KILN_F32) return KILN_OK;
    r->options.dtype = KILN_F32;
    KILN_TRY(make_plan(r, err));
    return run_network(r, setting, err);
}

kiln_status kiln_runner_run(kiln_runner *r, const kiln_image *images, int count, float setting,
                            kiln_error *err)
{
    KILN_TRY(kiln_device_may_go_on(r->device, err));
    KILN_TRY(send_frames(r, images, count, err));
    return run_network(r, setting, err);
}

kiln_status kiln_runner_run_planes(kiln_runner *r, const float *planes, float setting,
                                   kiln_error *err)
{
    if (planes) KILN_TRY(kiln_device_copy(r->device, r->planes.data, planes, r->planes.bytes, err));
    return run_network(r, setting, err);
}

kiln_status kiln_fail_diverged(kiln_error *err)
{
    return kiln_fail(
        err, KILN_NOT_FINITE,
        "the network's output is not a number, so its weights are damaged or diverged");
}
