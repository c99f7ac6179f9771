#include "base/error.h"
#include "data/agreement.h"
#include "data/reader.h"
#include "vision/detector.h"
#include "vision/precision.h"

#include <stdlib.h>

typedef struct evaluation {
    kiln_detector *detector;
    kiln_reader *reader;
    kiln_matches *matches;
    kiln_image *images; /* room for a batch */
    kiln_detections *results;
} evaluation;

static const char *path_of_sample(void *samples, size_t index)
{
    return ((const kiln_sample *)samples)[index].path;
}

static kiln_status judge_batch(const evaluation *run, const kiln_sample *samples, int count,
                               kiln_error *err)
{
    kiln_detect_options options = kiln_detect_defaults();
    options.threshold = 0.001f;
    options.limit = KILN_SCORED_BOXES;
    kiln_status status = KILN_OK;
    for (int i = 0; i < count && !status; i++)
        status = kiln_reader_next(run->reader, &run->images[i], err);
    if (!status)
        status = kiln_detect(run->detector, run->images, count, &options, run->results, err);
    for (int i = 0; i < count; i++) {
        if (!status) status = kiln_matches_add(run->matches, &samples[i], &run->results[i], err);
        kiln_image_free(&run->images[i]);
    }
    return status;
}

kiln_status kiln_evaluate(kiln_detector *detector, const kiln_dataset *dataset, kiln_split split,
                          kiln_score *out, kiln_error *err)
{
    *out = (kiln_score){0};
    const kiln_model_info model = kiln_model_describe(kiln_detector_model(detector));
    KILN_TRY(kiln_classes_agree(&model, kiln_dataset_classes(dataset), kiln_dataset_names(dataset),
                                err));
    KILN_TRY(kiln_dataset_require(dataset, split, err));

    size_t count;
    const kiln_sample *samples = kiln_dataset_samples(dataset, split, &count);
    const int batch = kiln_detector_batch(detector), threads = kiln_detector_threads(detector);
    evaluation run = {detector, .images = calloc(batch, sizeof *run.images),
                      .results = calloc(batch, sizeof *run.results)};
    kiln_status status = run.images && run.results ? KILN_OK : kiln_out_of_memory(err);
    if (!status) status = kiln_matches_create(model.classes, &run.matches, err);
    if (!status)
        status = kiln_reader_start(path_of_sample, (void *)samples, count, threads,
                                   2 * KILN_MAX(batch, threads), &run.reader, err);
    for (size_t first = 0; first < count && !status; first += batch)
        status =
            judge_batch(&run, samples + first, (int)KILN_MIN((size_t)batch, count - first), err);
    if (!status) status = kiln_matches_score(run.matches, out, err);

    kiln_reader_free(run.reader);
    kiln_matches_free(run.matches);
    free(run.images);
    free(run.results);
    return status;
}
