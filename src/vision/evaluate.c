#include "base/error.h"
#include "data/agreement.h"
#include "vision/detector.h"
#include "vision/precision.h"
#include "vision/survey.h"

typedef struct evaluation {
    const kiln_sample *samples;
    kiln_matches *matches;
} evaluation;

static kiln_status judge(void *context, size_t index, const kiln_image *,
                         const kiln_detections *found, kiln_error *err)
{
    const evaluation *run = context;
    return kiln_matches_add(run->matches, &run->samples[index], found, err);
}

kiln_status kiln_evaluate(kiln_detector *detector, const kiln_dataset *dataset, kiln_split split,
                          kiln_score *out, kiln_error *err)
{
    *out = (kiln_score){};
    const kiln_model_info model = kiln_model_describe(kiln_detector_model(detector));
    KILN_TRY(kiln_dataset_suits(kiln_dataset_has_boxes(dataset), true, err));
    KILN_TRY(kiln_classes_agree(&model, kiln_dataset_classes(dataset), kiln_dataset_names(dataset),
                                err));
    KILN_TRY(kiln_dataset_require(dataset, split, err));

    size_t count;
    evaluation run = {kiln_dataset_samples(dataset, split, &count)};
    kiln_survey survey = {
        kiln_sample_path, (void *)run.samples, count, kiln_detect_defaults(), judge,
        .context = &run};
    survey.options.threshold = 0.001f;
    survey.options.limit = KILN_SCORED_BOXES;
    KILN_TRY(kiln_matches_create(model.classes, &run.matches, err));
    kiln_status status = kiln_survey_run(detector, &survey, err);
    if (!status) status = kiln_matches_score(run.matches, out, err);
    kiln_matches_free(run.matches);
    return status;
}
