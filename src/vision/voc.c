#include "vision/voc.h"

#include "data/dataset/labels.h"
#include "vision/relative.h"
#include "vision/survey.h"

#include <stdlib.h>

typedef struct outcome {
    float score;
    uint32_t order; /* breaks ties in score */
    bool hit;
} outcome;

typedef KILN_LIST(outcome) outcomes;

struct kiln_voc {
    kiln_voc_options options;
    int classes;
    KILN_LIST(bool) taken; /* for each label of the image being added */
    kiln_voc_tally *tallies;
    outcomes by_class[];
};

kiln_status kiln_voc_create(int classes, const kiln_voc_options *options, kiln_voc **out,
                            kiln_error *err)
{
    *out = nullptr;
    if (options->points < 0 || options->points == 1)
        return kiln_fail(err, KILN_INVALID, "AP needs 0 points of recall, or at least 2, not %d",
                         options->points);
    kiln_voc *voc = calloc(1, sizeof *voc + classes * sizeof(outcomes));
    kiln_voc_tally *tallies = calloc(classes, sizeof *tallies);
    if (!voc || !tallies) {
        free(voc);
        free(tallies);
        return kiln_out_of_memory(err);
    }
    *voc = (kiln_voc){*options, classes, .tallies = tallies};
    *out = voc;
    return KILN_OK;
}

void kiln_voc_free(kiln_voc *voc)
{
    if (!voc) return;
    for (int i = 0; i < voc->classes; i++)
        free(voc->by_class[i].items);
    free(voc->taken.items);
    free(voc->tallies);
    free(voc);
}

/* The label of its class that the box overlaps most and by more than *iou, or -1. */
static int link_to_truth(kiln_box box, int class_id, const kiln_label *labels, int count,
                         float *iou)
{
    int best = -1;
    for (int i = 0; i < count; i++) {
        const kiln_label *label = &labels[i];
        if (label->class_id != class_id) continue;
        const float overlap =
            kiln_iou(box, (kiln_box){label->x, label->y, label->width, label->height});
        if (overlap <= *iou) continue;
        *iou = overlap;
        best = i;
    }
    return best;
}

kiln_status kiln_voc_add(kiln_voc *voc, const kiln_sample *sample, const kiln_label *difficult,
                         int difficult_count, const kiln_detections *found, kiln_error *err)
{
    if (!KILN_RESERVE(voc->taken, (size_t)sample->label_count)) return kiln_out_of_memory(err);
    for (int i = 0; i < sample->label_count; i++) {
        voc->tallies[sample->labels[i].class_id].truths++;
        voc->taken.items[i] = false;
    }
    for (int i = 0; i < found->count; i++) {
        const kiln_detection *d = &found->items[i];
        const kiln_box box = kiln_relative_box(d, sample->width, sample->height);
        float iou = voc->options.iou;
        const int truth =
            link_to_truth(box, d->class_id, sample->labels, sample->label_count, &iou);
        if (truth < 0 && link_to_truth(box, d->class_id, difficult, difficult_count, &iou) >= 0)
            continue;
        const bool hit = truth >= 0 && !voc->taken.items[truth];
        if (hit) voc->taken.items[truth] = true;

        kiln_voc_tally *tally = &voc->tallies[d->class_id];
        if (!KILN_PUSH(voc->by_class[d->class_id],
                       (outcome){d->score, (uint32_t)tally->detections++, hit}))
            return kiln_out_of_memory(err);
        if (d->score <= voc->options.threshold) continue;
        tally->hits += hit;
        tally->false_alarms += !hit;
        tally->iou_sum += hit ? iou : 0;
    }
    return KILN_OK;
}

typedef struct judging {
    kiln_voc *voc;
    const kiln_sample *samples;
    const kiln_strings *difficult;
    KILN_LIST(kiln_label) excused;
} judging;

static kiln_status read_difficult(judging *j, char *image, kiln_error *err)
{
    kiln_entry entry = {image};
    kiln_read_label_file(&entry);
    kiln_status status = kiln_faults_summarise(&entry.faults, image, nullptr, err);
    if (!status && !KILN_RESERVE(j->excused, entry.boxes.count)) status = kiln_out_of_memory(err);
    j->excused.count = status ? 0 : entry.boxes.count;
    for (size_t i = 0; i < j->excused.count; i++) {
        const kiln_written_box *box = &entry.boxes.items[i];
        j->excused.items[i] = (kiln_label){box->x, box->y, box->width, box->height,
                                           fmax(-1, fmin(box->class_id, j->voc->classes))};
    }
    free(entry.label_path);
    free(entry.label_copy);
    free(entry.boxes.items);
    kiln_faults_free(&entry.faults);
    return status;
}

static kiln_status judge(void *context, size_t index, const kiln_image *,
                         const kiln_detections *found, kiln_error *err)
{
    judging *j = context;
    if (j->difficult) KILN_TRY(read_difficult(j, j->difficult->items[index], err));
    return kiln_voc_add(j->voc, &j->samples[index], j->excused.items, (int)j->excused.count, found,
                        err);
}

kiln_status kiln_voc_survey(kiln_voc *voc, kiln_detector *detector, const kiln_sample *samples,
                            size_t count, const kiln_strings *difficult, kiln_error *err)
{
    if (difficult && difficult->count != count)
        return kiln_fail(err, KILN_BAD_FILE,
                         "the list of difficult boxes has %zu images, but the valid list has %zu",
                         difficult->count, count);
    judging j = {voc, samples, difficult};
    const kiln_survey survey = {kiln_sample_path,
                                (void *)samples,
                                count,
                                {.threshold = 0.005f, .overlap = 0.45f, .unclipped = true},
                                judge,
                                .context = &j};
    const kiln_status status = kiln_survey_run(detector, &survey, err);
    free(j.excused.items);
    return status;
}

static int worst_first(const void *left, const void *right)
{
    const outcome *a = left, *b = right;
    return a->score != b->score ? (a->score > b->score) - (a->score < b->score)
                                : (a->order < b->order) - (a->order > b->order);
}

/* How many of the recalls k / (points - 1) are at most hits / truths. */
static int64_t points_reached(int points, size_t hits, size_t truths)
{
    return (int64_t)(hits * (points - 1) / truths) + 1;
}

/* Goes from the highest recall down, so that the envelope of the precision is a running maximum. */
static double average_precision(outcomes *list, size_t truths, int points)
{
    if (!list->count || !truths) return 0;
    qsort(list->items, list->count, sizeof *list->items, worst_first);
    size_t hits = 0;
    for (size_t i = 0; i < list->count; i++)
        hits += list->items[i].hit;
    double sum = 0, envelope = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!list->items[i].hit) continue;
        envelope = fmax(envelope, (double)hits / (double)(list->count - i));
        hits--;
        sum += envelope * (double)(points ? points_reached(points, hits + 1, truths) -
                                                (hits ? points_reached(points, hits, truths) : 0)
                                          : 1);
    }
    return sum / (points ? points : (double)truths);
}

kiln_voc_score kiln_voc_finish(kiln_voc *voc)
{
    kiln_voc_score score = {.by_class = voc->tallies};
    for (int i = 0; i < voc->classes; i++) {
        kiln_voc_tally *tally = &voc->tallies[i];
        tally->ap = average_precision(&voc->by_class[i], tally->truths, voc->options.points);
        score.all.detections += tally->detections;
        score.all.truths += tally->truths;
        score.all.hits += tally->hits;
        score.all.false_alarms += tally->false_alarms;
        score.all.iou_sum += tally->iou_sum;
        score.all.ap += tally->ap / voc->classes;
    }
    return score;
}
