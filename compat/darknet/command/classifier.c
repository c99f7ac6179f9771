/* classifier predict and classifier valid. */
#include "base/clock.h"
#include "cli/console.h"
#include "command/opening.h"
#include "command/prompt.h"
#include "data/batches.h"
#include "formats/model.h"
#include <stdlib.h>

typedef struct job {
    detector_setup setup;
    int top;
    kiln_guess *guesses; /* room for a batch */

    prompt input;
    double last_time;

    const kiln_sample *samples;
    size_t best_hits, top_hits;
} job;

static kiln_status start(job *j, const request *r, const kiln_data_file *data, size_t image_count,
                         kiln_error *err)
{
    KILN_TRY(count_guesses(r, data, j->setup.model, &j->top, err));
    KILN_TRY(start_model(r, image_count, &j->setup, err));
    j->guesses = calloc((size_t)j->setup.batch * j->top, sizeof *j->guesses);
    return j->guesses ? KILN_OK : kiln_out_of_memory(err);
}

static kiln_status walk(job *j, kiln_batch_walk way, kiln_error *err)
{
    way.batch = j->setup.batch;
    way.threads = j->setup.device->threads;
    way.context = j;
    return kiln_walk_batches(&way, err);
}

static kiln_status print_guesses(void *context, size_t first, const kiln_image *images, int count,
                                 kiln_error *err)
{
    job *j = context;
    KILN_TRY(kiln_classify(j->setup.classifier, images, count, j->top, j->guesses, err));
    const double milliseconds = 1000 * (kiln_now() - j->last_time) / count;
    const kiln_guess *guess = j->guesses;
    for (int i = 0; i < count; i++) {
        printf("%d %d\n", j->setup.model->info.width, j->setup.model->info.height);
        print_prediction_time(&j->input, first + i, milliseconds);
        for (int rank = 0; rank < j->top; rank++, guess++)
            print_line(stdout, "%s: %f", j->setup.model->info.names[guess->class_id], guess->score);
        prompt_again(&j->input);
    }
    j->last_time = kiln_now();
    return KILN_OK;
}

static kiln_status pass_over(void *context, size_t index, const kiln_error *why, kiln_error *err)
{
    return prompt_pass_over(&((job *)context)->input, index, why, err);
}

static kiln_status predict_all(job *j, const request *r, const kiln_data_file *data,
                               kiln_error *err)
{
    KILN_TRY(open_model(r, data, KILN_WEIGHTS_REQUIRED, &j->setup.model, err));
    for (kiln_strings *paths = &j->input.paths;;) {
        KILN_TRY(prompt_read(&j->input, err));
        if (!paths->count) return KILN_OK;
        if (!j->guesses) KILN_TRY(start(j, r, data, paths->count, err));
        j->last_time = kiln_now();
        KILN_TRY(walk(j,
                      (kiln_batch_walk){kiln_listed_path, paths, paths->count,
                                        .visit = print_guesses, .pass_over = pass_over},
                      err));
    }
}

kiln_status classifier_predict(const request *r, const kiln_data_file *data, kiln_error *err)
{
    job j = {.input = {r->input}};
    const kiln_status status = predict_all(&j, r, data, err);
    free(j.guesses);
    detector_setup_close(&j.setup);
    return prompt_close(&j.input, status, err);
}

static kiln_status print_accuracy(void *context, size_t first, const kiln_image *images, int count,
                                  kiln_error *err)
{
    job *j = context;
    KILN_TRY(kiln_classify(j->setup.classifier, images, count, j->top, j->guesses, err));
    const kiln_guess *guess = j->guesses;
    for (size_t i = first; i < first + count; i++) {
        const int truth = j->samples[i].labels->class_id;
        j->best_hits += guess->class_id == truth;
        for (int rank = 0; rank < j->top; rank++, guess++)
            j->top_hits += guess->class_id == truth;
        printf("%zu: top 1: %f, top %d: %f\n", i, (double)j->best_hits / (double)(i + 1), j->top,
               (double)j->top_hits / (double)(i + 1));
    }
    return KILN_OK;
}

kiln_status classifier_valid(const request *r, const kiln_data_file *data, kiln_error *err)
{
    job j = {};
    kiln_dataset *dataset = nullptr;
    size_t count = 0;
    kiln_status status = open_validation(r, data, &j.setup.model, &dataset, err);
    if (!status) {
        j.samples = kiln_dataset_samples(dataset, validation_split(data), &count);
        status = start(&j, r, data, count, err);
    }
    if (!status)
        status = walk(
            &j,
            (kiln_batch_walk){kiln_sample_path, (void *)j.samples, count, .visit = print_accuracy},
            err);
    free(j.guesses);
    detector_setup_close(&j.setup);
    kiln_dataset_free(dataset);
    return status;
}
