#include "train/validator.h"

#include "base/error.h"

static kiln_status score_detector(kiln_detector *detector, const kiln_dataset *dataset,
                                  kiln_progress *progress, kiln_error *err)
{
    kiln_score score;
    KILN_TRY(kiln_evaluate(detector, dataset, KILN_VALID, &score, err));
    progress->map50 = score.map50;
    progress->map50_95 = score.map50_95;
    kiln_score_free(&score);
    return KILN_OK;
}

static kiln_status score_classifier(kiln_classifier *classifier, const kiln_dataset *dataset,
                                    kiln_progress *progress, kiln_error *err)
{
    kiln_accuracy accuracy;
    KILN_TRY(kiln_measure_accuracy(classifier, dataset, KILN_VALID, 0, &accuracy, err));
    progress->top1 = accuracy.top1;
    progress->top5 = accuracy.top_k;
    kiln_accuracy_free(&accuracy);
    return KILN_OK;
}

kiln_status kiln_validate(kiln_validator *v, kiln_model *model, kiln_device *device,
                          const kiln_run_options *options, const kiln_dataset *dataset,
                          kiln_progress *progress, kiln_error *err)
{
    if (kiln_dataset_has_boxes(dataset)) {
        if (!v->detector) KILN_TRY(kiln_detector_create(model, device, options, &v->detector, err));
        KILN_TRY(score_detector(v->detector, dataset, progress, err));
    } else {
        if (!v->classifier)
            KILN_TRY(kiln_classifier_create(model, device, options, &v->classifier, err));
        KILN_TRY(score_classifier(v->classifier, dataset, progress, err));
    }
    progress->validated = true;
    return KILN_OK;
}

void kiln_validator_release(kiln_validator *validator)
{
    kiln_detector_free(validator->detector);
    kiln_classifier_free(validator->classifier);
    *validator = (kiln_validator){};
}
