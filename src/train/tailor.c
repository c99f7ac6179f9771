#include "train/tailor.h"

#include "formats/model.h"
#include "vision/anchors.h"

/* A built-in recipe is for small data sets; a large one gets at least this many passes over it. */
enum { FEWEST_EPOCHS = 100 };

static kiln_status count_anchors(const kiln_model *model, int *count, kiln_error *err)
{
    kiln_graph g;
    kiln_built built;
    kiln_graph_init(&g);
    const kiln_value input = kiln_graph_input(
        &g, KILN_F32, KILN_SHAPE(1, model->info.channels, model->info.height, model->info.width));
    const kiln_status status =
        kiln_model_build(model, &g, &(kiln_build_request){input}, &built, err);
    *count = built.heads[0].head.anchor_count;
    kiln_built_release(&built);
    kiln_graph_release(&g);
    return status;
}

static kiln_status fit_built_in(const kiln_model *model, const kiln_dataset *dataset,
                                const kiln_train_options *options, float (*anchors)[2],
                                kiln_adaptation *adaptation, kiln_error *err)
{
    size_t count;
    const kiln_sample *samples = kiln_dataset_samples(dataset, KILN_TRAIN, &count);
    const size_t batch = options->batch ? options->batch : model->recipe.batch;
    const size_t steps = KILN_ROUND_UP(FEWEST_EPOCHS * count / batch, 100);
    if (!adaptation->steps && steps > (size_t)model->recipe.schedule.max_batches)
        adaptation->steps = (int)KILN_MIN(steps, INT32_MAX);
    double mean_iou;
    adaptation->anchors = (const float(*)[2])anchors;
    KILN_TRY(count_anchors(model, &adaptation->anchor_count, err));
    return kiln_fit_anchors(samples, count, model->info.width, model->info.height, model->fit,
                            adaptation->anchor_count, anchors, &mean_iou, err);
}

const char *kiln_model_to_train(const kiln_device *device, const kiln_train_options *options)
{
    return options->model ? options->model : device->backend->is_host ? "nano" : "small";
}

kiln_status kiln_tailor_model(const kiln_dataset *dataset, kiln_device *device,
                              const kiln_train_options *options, kiln_model **out, kiln_error *err)
{
    *out = NULL;
    const char *source = kiln_model_to_train(device, options);
    kiln_model_options loading = {
        .policy = KILN_WEIGHTS_NONE, .width = options->width, .height = options->height};
    kiln_adaptation adaptation = {kiln_dataset_classes(dataset), kiln_dataset_names(dataset),
                                  .steps = options->steps, .batch = options->batch};
    kiln_model *plain;
    KILN_TRY(kiln_model_load_adapted(source, &loading, &adaptation, &plain, err));
    float anchors[KILN_MAX_ANCHORS][2];
    kiln_status status = KILN_OK;
    if (plain->recipe.obstacle.message[0])
        status = kiln_fail(err, KILN_UNSUPPORTED, "%s", plain->recipe.obstacle.message);
    else if (plain->built_in)
        status = fit_built_in(plain, dataset, options, anchors, &adaptation, err);
    kiln_model_free(plain);
    if (status) return status;

    loading.policy = KILN_WEIGHTS_START;
    loading.weights = options->weights;
    loading.seed = options->seed;
    loading.notices = options->notices;
    return kiln_model_load_adapted(source, &loading, &adaptation, out, err);
}
