#include "vision/survey.h"

#include "base/error.h"
#include "vision/detector.h"

#include <stdlib.h>

typedef struct run {
    const kiln_survey *survey;
    kiln_detector *detector;
    kiln_detections *results; /* room for a batch */
} run;

static kiln_status run_batch(void *context, size_t first, const kiln_image *images, int count,
                             kiln_error *err)
{
    const run *r = context;
    const kiln_survey *s = r->survey;
    KILN_TRY(kiln_detect(r->detector, images, count, &s->options, r->results, err));
    for (int i = 0; i < count; i++)
        KILN_TRY(s->visit(s->context, first + i, &images[i], &r->results[i], err));
    return KILN_OK;
}

static kiln_status pass_over(void *context, size_t index, const kiln_error *why, kiln_error *err)
{
    const kiln_survey *s = ((const run *)context)->survey;
    return s->pass_over(s->context, index, why, err);
}

kiln_status kiln_survey_run(kiln_detector *detector, const kiln_survey *survey, kiln_error *err)
{
    const int batch = kiln_detector_batch(detector);
    run r = {survey, detector, calloc(batch, sizeof *r.results)};
    if (!r.results) return kiln_out_of_memory(err);
    const kiln_batch_walk walk = {survey->path_at,
                                  survey->paths,
                                  survey->count,
                                  batch,
                                  kiln_detector_threads(detector),
                                  run_batch,
                                  survey->pass_over ? pass_over : nullptr,
                                  &r};
    const kiln_status status = kiln_walk_batches(&walk, err);
    free(r.results);
    return status;
}
