/* A classifier's top-1 and top-k accuracy. */
#include "data/agreement.h"
#include "data/batches.h"
#include "vision/classifier.h"

#include <stdlib.h>

typedef struct mistake {
    int truth, guess;
} mistake;

typedef struct judgement {
    kiln_classifier *classifier;
    int *numbers;        /* in the model, of each of the data set's classes */
    kiln_guess *guesses; /* room for a batch */
    const kiln_sample *samples;
    KILN_LIST(mistake) mistakes;
    kiln_accuracy *tally; /* whose shares are counts until the end */
} judgement;

static kiln_status judge_batch(void *context, size_t first, const kiln_image *images, int count,
                               kiln_error *err)
{
    judgement *j = context;
    const int k = j->tally->k;
    KILN_TRY(kiln_classify(j->classifier, images, count, k, j->guesses, err));
    for (int i = 0; i < count; i++) {
        const kiln_guess *best = j->guesses + (size_t)i * k;
        const int truth = j->numbers[j->samples[first + i].labels->class_id];
        kiln_class_accuracy *own = &j->tally->by_class[truth];
        own->images++;
        own->top1 += best->class_id == truth;
        for (int rank = 0; rank < k; rank++)
            own->top_k += best[rank].class_id == truth;
        if (best->class_id != truth && !KILN_PUSH(j->mistakes, (mistake){truth, best->class_id}))
            return kiln_out_of_memory(err);
    }
    return KILN_OK;
}

static int by_classes(const void *left, const void *right)
{
    const mistake *a = left, *b = right;
    return a->truth != b->truth ? a->truth - b->truth : a->guess - b->guess;
}

static void find_usual_mistakes(mistake *all, size_t count, kiln_class_accuracy *by_class)
{
    if (count) qsort(all, count, sizeof *all, by_classes);
    for (size_t i = 0, repeats = 0; i < count; i++) {
        repeats = i && by_classes(&all[i - 1], &all[i]) == 0 ? repeats + 1 : 1;
        kiln_class_accuracy *own = &by_class[all[i].truth];
        if (repeats <= own->mistakes) continue;
        own->mistaken_for = all[i].guess;
        own->mistakes = repeats;
    }
}

static void take_shares(kiln_accuracy *tally)
{
    for (int c = 0; c < tally->classes; c++) {
        kiln_class_accuracy *own = &tally->by_class[c];
        tally->top1 += own->top1;
        tally->top_k += own->top_k;
        own->top1 /= (double)KILN_MAX(own->images, 1);
        own->top_k /= (double)KILN_MAX(own->images, 1);
        if (!own->mistakes) own->mistaken_for = -1;
    }
    tally->top1 /= (double)tally->images;
    tally->top_k /= (double)tally->images;
}

static kiln_status judge_split(judgement *j, const kiln_dataset *dataset, kiln_split split,
                               kiln_error *err)
{
    const kiln_runner *runner = &j->classifier->runner;
    KILN_TRY(kiln_match_classes(&runner->model->info, kiln_dataset_classes(dataset),
                                kiln_dataset_names(dataset), j->numbers, err));
    j->samples = kiln_dataset_samples(dataset, split, &j->tally->images);
    const kiln_batch_walk walk = {kiln_sample_path, (void *)j->samples,      j->tally->images,
                                  runner->batch,    runner->device->threads, judge_batch,
                                  .context = j};
    KILN_TRY(kiln_walk_batches(&walk, err));
    find_usual_mistakes(j->mistakes.items, j->mistakes.count, j->tally->by_class);
    take_shares(j->tally);
    return KILN_OK;
}

kiln_status kiln_measure_accuracy(kiln_classifier *classifier, const kiln_dataset *dataset,
                                  kiln_split split, int k, kiln_accuracy *out, kiln_error *err)
{
    *out = (kiln_accuracy){};
    const kiln_runner *runner = &classifier->runner;
    const int classes = runner->model->info.classes;
    if (k == 0) k = KILN_MIN(KILN_USUAL_TOP, classes);
    KILN_TRY(kiln_check_top(runner->model, k, err));
    KILN_TRY(kiln_dataset_suits(kiln_dataset_has_boxes(dataset), false, err));
    KILN_TRY(kiln_dataset_require(dataset, split, err));

    *out = (kiln_accuracy){
        .k = k, .classes = classes, .by_class = calloc(classes, sizeof *out->by_class)};
    judgement j = {classifier, calloc(kiln_dataset_classes(dataset), sizeof *j.numbers),
                   calloc((size_t)runner->batch * k, sizeof *j.guesses), .tally = out};
    const kiln_status status = out->by_class && j.numbers && j.guesses
                                   ? judge_split(&j, dataset, split, err)
                                   : kiln_out_of_memory(err);
    free(j.numbers);
    free(j.guesses);
    free(j.mistakes.items);
    if (status) kiln_accuracy_free(out);
    return status;
}

void kiln_accuracy_free(kiln_accuracy *accuracy)
{
    if (!accuracy) return;
    free(accuracy->by_class);
    *accuracy = (kiln_accuracy){};
}
