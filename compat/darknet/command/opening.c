#include "command/opening.h"

#include "cli/console.h"
#include "data/agreement.h"

kiln_status open_model(const request *r, const kiln_data_file *data, kiln_weights_policy policy,
                       kiln_model **out, kiln_error *err)
{
    *out = nullptr;
    kiln_model_options options = {r->weights, .policy = policy};
    /* Training loads the model again, and has its say then. */
    if (policy != KILN_WEIGHTS_NONE) options.notices = printed_notices();
    kiln_path names;
    const char *key = names_key(data);
    if (kiln_data_file_setting(data, key).value) {
        KILN_TRY(kiln_data_file_locate(data, key, &names, err));
        options.names = names.text;
    }
    KILN_TRY(load_cfg(r->cfg, &options, out, err));
    if (kiln_model_describe(*out).is_detector != r->classifies) return KILN_OK;
    return kiln_fail(err, KILN_INVALID,
                     r->classifies ? "%s is a detector, not a classifier"
                                   : "%s is not a detector: it has no [yolo] or [region] layer",
                     r->cfg);
}

kiln_split validation_split(const kiln_data_file *data)
{
    return kiln_data_file_setting(data, "valid").value ? KILN_VALID : KILN_TRAIN;
}

kiln_status open_dataset(const request *r, const kiln_data_file *data, const kiln_model *model,
                         bool trains, bool validates, kiln_dataset **out, kiln_error *err)
{
    const kiln_notices notices = printed_notices();
    const kiln_split scored = validation_split(data);
    if (validates && scored == KILN_TRAIN)
        print_line(stderr, "%s has no valid = line, so scores are for the training images",
                   r->data);
    KILN_TRY(kiln_dataset_open_splits(r->data, trains << KILN_TRAIN | validates << scored, trains,
                                      &notices, out, err));
    KILN_TRY(kiln_dataset_suits(kiln_dataset_has_boxes(*out), !r->classifies, err));
    if (validates) KILN_TRY(kiln_dataset_require(*out, scored, err));
    /* Darknet would go by the cfg, and drop the labels of other classes. */
    const int classes = kiln_model_describe(model).classes;
    if (classes == kiln_dataset_classes(*out)) return KILN_OK;
    return kiln_fail(err, KILN_BAD_FILE, "%s has %s, but %s has %d", r->cfg,
                     count_of(classes, "class").text, r->data, kiln_dataset_classes(*out));
}

kiln_status open_validation(const request *r, const kiln_data_file *data, kiln_model **model,
                            kiln_dataset **dataset, kiln_error *err)
{
    KILN_TRY(open_model(r, data, KILN_WEIGHTS_REQUIRED, model, err));
    return open_dataset(r, data, *model, false, true, dataset, err);
}

kiln_status count_guesses(const request *r, const kiln_data_file *data, const kiln_model *model,
                          int *out, kiln_error *err)
{
    int top = r->top ? r->top : r->topk ? 5 : 1;
    if (!r->top) KILN_TRY(read_count(data, "top", &top, err));
    *out = KILN_MIN(top, kiln_model_describe(model).classes);
    return KILN_OK;
}

kiln_status start_model(const request *r, size_t image_count, detector_setup *setup,
                        kiln_error *err)
{
    const device_name device = device_of_gpu(r->gpu);
    KILN_TRY((r->classifies ? classifier_setup_start : detector_setup_start)(
        &(arguments){.device = device.text}, image_count, setup, err));
    announce_device(setup->device);
    return KILN_OK;
}

kiln_status read_list(const kiln_data_file *data, const char *key, kiln_strings *out,
                      kiln_error *err)
{
    kiln_path list;
    KILN_TRY(kiln_data_file_locate(data, key, &list, err));
    return kiln_read_image_list(list.text, out, err);
}

void announce_device(kiln_device *device)
{
    print_line(stderr, "Kiln %s on %s", kiln_version(), label_device(device).text);
}
