/* From images to the scores of classes. */
#include "vision/classifier.h"

#include "graph/ops.h"

#include <math.h>
#include <stdlib.h>

/* 16 bits would round small probabilities to zero, and so lose their order. */
static void widen_ending(kiln_graph *g, kiln_value value)
{
    for (const kiln_node *node; (node = kiln_producer(g, value)); value = node->in[0]) {
        if (node->op != KILN_OP_RESHAPE && node->op != KILN_OP_SOFTMAX) return;
        kiln_keep_wide(g, value);
        if (node->op == KILN_OP_SOFTMAX) return;
    }
}

static void give_scores(kiln_graph *g, const kiln_model *model, const kiln_built *built)
{
    const kiln_shape shape = KILN_SHAPE(kiln_dim(g, built->output, 0), model->info.classes, 1, 1);
    kiln_value scores = kiln_reshape(g, built->output, shape);
    if (model->gives_logits) scores = kiln_softmax(g, scores, 1);
    widen_ending(g, scores);
    if (!kiln_info_of(g, scores).wide) scores = kiln_copy(g, scores, KILN_F32, shape);
    kiln_graph_output(g, kiln_keep_wide(g, scores));
}

kiln_status kiln_classifier_create(kiln_model *model, kiln_device *device,
                                   const kiln_run_options *options, kiln_classifier **out,
                                   kiln_error *err)
{
    *out = nullptr;
    if (model->info.is_detector || !model->info.classes)
        return kiln_fail(err, KILN_INVALID, "the model is not a classifier: %s",
                         model->info.is_detector ? "it is a detector"
                                                 : "it does not end in one score for each class");
    kiln_classifier *c = malloc(sizeof *c);
    if (!c) return kiln_out_of_memory(err);
    const kiln_status status =
        kiln_runner_open(&c->runner, model, device, options, give_scores, err);
    if (status)
        kiln_classifier_free(c);
    else
        *out = c;
    return status;
}

void kiln_classifier_free(kiln_classifier *c)
{
    if (!c) return;
    kiln_runner_close(&c->runner);
    free(c);
}

/* The scores of image `index`, which callers take in order; it runs each batch as it begins. */
static kiln_status scores_of(kiln_runner *runner, const kiln_image *images, int count, int index,
                             const float **out, kiln_error *err)
{
    const int place = index % runner->batch;
    if (place == 0) KILN_TRY(kiln_runner_run(runner, images + index, count - index, 0, err));
    const kiln_view all = kiln_plan_output(runner->plan, 0);
    *out = (const float *)all.data + place * all.strides[0];
    for (int c = 0; c < runner->model->info.classes; c++)
        if (!isfinite((*out)[c])) return kiln_fail_diverged(err);
    return KILN_OK;
}

kiln_status kiln_score_classes(kiln_classifier *c, const kiln_image *images, int count,
                               float *scores, kiln_error *err)
{
    const size_t classes = c->runner.model->info.classes;
    for (int i = 0; i < count; i++) {
        const float *own;
        KILN_TRY(scores_of(&c->runner, images, count, i, &own, err));
        memcpy(scores + i * classes, own, classes * sizeof *own);
    }
    return KILN_OK;
}

static int best_first(const void *left, const void *right)
{
    const kiln_guess *a = left, *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->class_id - b->class_id;
}

/* By insertion, as after the first few classes hardly any beats the worst that is kept. */
static void pick_best(const float *scores, int classes, int top, kiln_guess *best)
{
    for (int c = 0; c < top; c++)
        best[c] = (kiln_guess){scores[c], c};
    qsort(best, top, sizeof *best, best_first);
    for (int c = top; c < classes; c++) {
        if (scores[c] <= best[top - 1].score) continue;
        int place = top - 1;
        for (; place > 0 && scores[c] > best[place - 1].score; place--)
            best[place] = best[place - 1];
        best[place] = (kiln_guess){scores[c], c};
    }
}

kiln_status kiln_check_top(const kiln_model *model, int top, kiln_error *err)
{
    if (top >= 1 && top <= model->info.classes) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "cannot take the best %d of the model's %d classes", top,
                     model->info.classes);
}

kiln_status kiln_classify(kiln_classifier *c, const kiln_image *images, int count, int top,
                          kiln_guess *guesses, kiln_error *err)
{
    KILN_TRY(kiln_check_top(c->runner.model, top, err));
    for (int i = 0; i < count; i++) {
        const float *scores;
        KILN_TRY(scores_of(&c->runner, images, count, i, &scores, err));
        pick_best(scores, c->runner.model->info.classes, top, guesses + (size_t)i * top);
    }
    return KILN_OK;
}
