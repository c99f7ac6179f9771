#include "train/tailor.h"

#include "base/file.h"
#include "data/agreement.h"
#include "formats/model.h"
#include "vision/anchors.h"

/* A built-in recipe is for small data sets; a large one gets at least this many passes over it. */
enum { DETECTOR_EPOCHS = 100, CLASSIFIER_EPOCHS = 30 };
enum { LARGEST_THUMBNAIL = 48 };

static kiln_status first_head(const kiln_model *model, kiln_head *head, kiln_error *err)
{
    kiln_graph g;
    kiln_built built;
    kiln_graph_init(&g);
    const kiln_value input = kiln_graph_input(
        &g, KILN_F32, KILN_SHAPE(1, model->info.channels, model->info.height, model->info.width));
    const kiln_status status =
        kiln_model_build(model, &g, &(kiln_build_request){input}, &built, err);
    *head = built.heads[0].head;
    kiln_built_release(&built);
    kiln_graph_release(&g);
    return status;
}

/* Trained heads predict relative to their own anchors, which are in the cfg beside the weights. */
static bool inherit_anchors(const kiln_model *model, const kiln_train_options *options,
                            kiln_head *head)
{
    const char *weights = options->weights;
    kiln_path cfg;
    kiln_model *earlier = nullptr;
    kiln_head trained = {};
    if (!kiln_path_format(&cfg, nullptr, "%.*s.cfg", (int)(kiln_path_extension(weights) - weights),
                          weights) &&
        !kiln_model_load(cfg.text, &(kiln_model_options){.policy = KILN_WEIGHTS_NONE}, &earlier,
                         nullptr))
        first_head(earlier, &trained, nullptr);
    if (!earlier)
        kiln_notify(&options->notices,
                    "there is no cfg beside %s to give its anchors, so any heads in it must "
                    "relearn their boxes",
                    weights);
    kiln_model_free(earlier);
    if (trained.classes != model->info.classes || trained.anchor_count != head->anchor_count)
        return false;
    *head = trained;
    return true;
}

static kiln_status fit_built_in(const kiln_model *model, const kiln_dataset *dataset,
                                const kiln_train_options *options, float (*anchors)[2],
                                kiln_adaptation *adaptation, kiln_error *err)
{
    size_t count;
    const kiln_sample *samples = kiln_dataset_samples(dataset, KILN_TRAIN, &count);
    const size_t batch = options->batch ? options->batch : model->recipe.batch;
    const size_t epochs = model->info.is_detector ? DETECTOR_EPOCHS : CLASSIFIER_EPOCHS;
    const size_t steps = KILN_ROUND_UP(epochs * count / batch, 100);
    if (!adaptation->steps && steps > (size_t)model->recipe.schedule.max_batches)
        adaptation->steps = (int)KILN_MIN(steps, INT32_MAX);
    if (!model->info.is_detector) return KILN_OK;
    double mean_iou;
    adaptation->anchors = (const float (*)[2])anchors;
    kiln_head head;
    KILN_TRY(first_head(model, &head, err));
    adaptation->anchor_count = head.anchor_count;
    if (options->weights && inherit_anchors(model, options, &head)) {
        memcpy(anchors, head.anchors, sizeof head.anchors);
        return KILN_OK;
    }
    return kiln_fit_anchors(samples, count, model->info.width, model->info.height,
                            model->preprocessing.fit, adaptation->anchor_count, anchors, &mean_iou,
                            err);
}

static bool are_thumbnails(const kiln_dataset *dataset)
{
    size_t count, small = 0;
    const kiln_sample *samples = kiln_dataset_samples(dataset, KILN_TRAIN, &count);
    for (size_t i = 0; i < count; i++)
        small += KILN_MIN(samples[i].width, samples[i].height) <= LARGEST_THUMBNAIL;
    return 2 * small > count;
}

const char *kiln_model_to_train(const kiln_dataset *dataset, const kiln_device *device,
                                const kiln_train_options *options)
{
    if (options->model) return options->model;
    if (kiln_dataset_has_boxes(dataset)) return device->backend->is_host ? "nano" : "small";
    return are_thumbnails(dataset) ? "thumbnail" : "classifier";
}

kiln_status kiln_tailor_model(const kiln_dataset *dataset, kiln_device *device,
                              const kiln_train_options *options, kiln_model **out, kiln_error *err)
{
    *out = nullptr;
    const char *source = kiln_model_to_train(dataset, device, options);
    kiln_model_options loading = {
        .policy = KILN_WEIGHTS_NONE, .width = options->width, .height = options->height};
    kiln_adaptation adaptation = {kiln_dataset_classes(dataset), kiln_dataset_names(dataset),
                                  .steps = options->steps, .batch = options->batch};
    kiln_model *plain;
    KILN_TRY(kiln_model_load_adapted(source, &loading, &adaptation, &plain, err));
    float anchors[KILN_MAX_ANCHORS][2];
    kiln_status status =
        kiln_dataset_suits(kiln_dataset_has_boxes(dataset), plain->info.is_detector, err);
    if (!status && plain->recipe.obstacle.message[0])
        status = kiln_fail(err, KILN_UNSUPPORTED, "%s", plain->recipe.obstacle.message);
    if (!status && plain->built_in)
        status = fit_built_in(plain, dataset, options, anchors, &adaptation, err);
    kiln_model_free(plain);
    if (status) return status;

    loading.policy = KILN_WEIGHTS_START;
    loading.weights = options->weights;
    loading.seed = options->seed;
    loading.notices = options->notices;
    return kiln_model_load_adapted(source, &loading, &adaptation, out, err);
}
