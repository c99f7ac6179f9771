#include "cli/setup.h"

#include "cli/console.h"
#include "data/listing.h"

#include <string.h>

kiln_status load_model(const arguments *args, kiln_weights_policy policy, kiln_model **out,
                       kiln_error *err)
{
    const char *source = args->operands[0];
    *out = nullptr;
    if (kiln_is_image_name(source) && !kiln_is_folder(source))
        return kiln_fail(err, KILN_INVALID, "%s is an image, but the model must come first",
                         source);
    const kiln_model_options options = {
        .weights = args->weights,
        .names = args->names,
        .policy = policy,
        .width = args->size.width,
        .height = args->size.height,
        .notices = printed_notices(),
        .preprocess = args->preprocess,
    };
    return kiln_model_load(source, &options, out, err);
}

kiln_run_options run_options(const arguments *args)
{
    kiln_run_options options = {.batch = args->batch, .precision = args->precision};
    if (args->tune) options.tuning = KILN_TUNE_NOW;
    if (args->no_tune) options.tuning = KILN_TUNE_NEVER;
    return options;
}

static bool is_cpu(const kiln_device_info *info)
{
    return strcmp(info->id, "cpu") == 0;
}

device_label label_device(kiln_device *device)
{
    const kiln_device_info info = kiln_device_describe(device);
    device_label label;
    snprintf(label.text, sizeof label.text, "%s (%s%s%s)", info.id, info.name,
             is_cpu(&info) ? ", " : "", is_cpu(&info) ? count_of(info.cores, "thread").text : "");
    return label;
}

/* A CPU is fastest while one image's maps fit its caches. A GPU keeps to a few batch sizes, since
 * kernel choices are remembered for each. */
static int choose_batch(const arguments *args, kiln_device *device, size_t image_count)
{
    if (args->batch) return (int)KILN_MIN((size_t)args->batch, KILN_MAX(image_count, 1));
    const kiln_device_info info = kiln_device_describe(device);
    if (is_cpu(&info) || image_count < GPU_BATCH / 2) return 1;
    return image_count < (size_t)4 * GPU_BATCH ? GPU_BATCH / 2 : GPU_BATCH;
}

kiln_status detector_setup_open(const arguments *args, size_t image_count, detector_setup *out,
                                kiln_error *err)
{
    *out = (detector_setup){};
    KILN_TRY(load_model(args, KILN_WEIGHTS_REQUIRED, &out->model, err));
    return detector_setup_start(args, image_count, out, err);
}

/* Opens the device, then calls `create` with ever smaller batches until one fits its memory. */
static kiln_status start(const arguments *args, size_t image_count, detector_setup *out,
                         kiln_status (*create)(detector_setup *, const kiln_run_options *,
                                               kiln_error *),
                         kiln_error *err)
{
    KILN_TRY(kiln_device_open(args->device, args->threads, &out->device, err));
    kiln_run_options options = run_options(args);
    options.batch = choose_batch(args, out->device, image_count);
    for (;; options.batch /= 2) {
        out->batch = options.batch;
        const kiln_status status = create(out, &options, err);
        const bool may_shrink = !args->batch && options.batch > 1;
        if (status != KILN_NO_MEMORY || !may_shrink) return status;
    }
}

static kiln_status create_detector(detector_setup *s, const kiln_run_options *options,
                                   kiln_error *err)
{
    return kiln_detector_create(s->model, s->device, options, &s->detector, err);
}

static kiln_status create_classifier(detector_setup *s, const kiln_run_options *options,
                                     kiln_error *err)
{
    return kiln_classifier_create(s->model, s->device, options, &s->classifier, err);
}

kiln_status detector_setup_start(const arguments *args, size_t image_count, detector_setup *out,
                                 kiln_error *err)
{
    return start(args, image_count, out, create_detector, err);
}

kiln_status classifier_setup_start(const arguments *args, size_t image_count, detector_setup *out,
                                   kiln_error *err)
{
    return start(args, image_count, out, create_classifier, err);
}

void detector_setup_close(detector_setup *setup)
{
    kiln_detector_free(setup->detector);
    kiln_classifier_free(setup->classifier);
    kiln_device_free(setup->device);
    kiln_model_free(setup->model);
    *setup = (detector_setup){};
}
