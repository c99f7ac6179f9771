#include "vision/survey.h"

#include "data/listing.h"
#include "vision/detector.h"

#include <stdlib.h>

typedef struct run {
    const kiln_survey *survey;
    kiln_detector *detector;
    kiln_reader *reader;
    kiln_image *images; /* room for a batch */
    kiln_detections *results;
    size_t next;
} run;

const char *kiln_sample_path(void *samples, size_t index)
{
    return ((const kiln_sample *)samples)[index].path;
}

const char *kiln_listed_path(void *strings, size_t index)
{
    return ((const kiln_strings *)strings)->items[index];
}

/* An unreadable image ends its batch, so that it is passed over in its turn. */
static kiln_status run_batch(run *r, kiln_error *err)
{
    const kiln_survey *s = r->survey;
    const int most = (int)KILN_MIN((size_t)kiln_detector_batch(r->detector), s->count - r->next);
    kiln_error why;
    kiln_status read = KILN_OK;
    int count = 0;
    while (count < most && !(read = kiln_reader_next(r->reader, &r->images[count], &why)))
        count++;
    kiln_status status = kiln_detect(r->detector, r->images, count, &s->options, r->results, err);
    for (int i = 0; i < count; i++, r->next++) {
        if (!status) status = s->visit(s->context, r->next, &r->images[i], &r->results[i], err);
        kiln_image_free(&r->images[i]);
    }
    if (status || !read) return status;
    return s->pass_over ? s->pass_over(s->context, r->next++, &why, err)
                        : kiln_fail(err, read, "%s", why.message);
}

kiln_status kiln_survey_run(kiln_detector *detector, const kiln_survey *survey, kiln_error *err)
{
    const int batch = kiln_detector_batch(detector);
    const int threads = (int)KILN_MIN((size_t)kiln_detector_threads(detector), survey->count);
    run r = {survey, detector, .images = calloc(batch, sizeof *r.images),
             .results = calloc(batch, sizeof *r.results)};
    kiln_status status = r.images && r.results ? KILN_OK : kiln_out_of_memory(err);
    if (!status && survey->count)
        status = kiln_reader_start(survey->path_at, survey->paths, survey->count, threads,
                                   2 * KILN_MAX(batch, threads), &r.reader, err);
    while (!status && r.next < survey->count)
        status = run_batch(&r, err);
    kiln_reader_free(r.reader);
    free(r.images);
    free(r.results);
    return status;
}
