/* Follows pycocotools' COCOeval down to its ties and to the last bit of its thresholds. */
#include "vision/precision.h"

#include "base/error.h"
#include "base/list.h"

#include <math.h>
#include <stdlib.h>

enum { OVERLAPS = 10, RECALLS = 101 };

static const double overlaps[OVERLAPS] = {
    0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95};

typedef struct outcome {
    float score;
    uint32_t order; /* breaks ties in score */
    uint16_t hits;  /* a bit for each overlap at which it found a truth */
} outcome;

typedef struct class_record {
    KILN_LIST(outcome) outcomes;
    int truths;
    int in_image; /* detections so far in the image being added */
} class_record;

typedef struct truth {
    double iou;     /* with the detection being matched */
    uint16_t taken; /* a bit for each overlap */
} truth;

struct kiln_matches {
    int classes;
    size_t images;
    KILN_LIST(truth) truths;
    class_record by_class[];
};

kiln_status kiln_matches_create(int classes, kiln_matches **out, kiln_error *err)
{
    *out = nullptr;
    if (classes < 1) return kiln_fail(err, KILN_INVALID, "cannot score %d classes", classes);
    *out = calloc(1, sizeof **out + classes * sizeof(class_record));
    if (!*out) return kiln_out_of_memory(err);
    (*out)->classes = classes;
    return KILN_OK;
}

void kiln_matches_free(kiln_matches *matches)
{
    if (!matches) return;
    for (int i = 0; i < matches->classes; i++)
        free(matches->by_class[i].outcomes.items);
    free(matches->truths.items);
    free(matches);
}

static double iou_of(const kiln_detection *found, const kiln_label *label,
                     const kiln_sample *sample)
{
    const double width = (double)label->width * sample->width;
    const double height = (double)label->height * sample->height;
    const double left = (double)label->x * sample->width - width / 2;
    const double top = (double)label->y * sample->height - height / 2;
    const double across =
        fmin(left + width, (double)found->left + found->width) - fmax(left, found->left);
    const double down =
        fmin(top + height, (double)found->top + found->height) - fmax(top, found->top);
    if (across <= 0 || down <= 0) return 0;
    return across * down / ((double)found->width * found->height + width * height - across * down);
}

/* At each overlap, takes the free truth that the detection covers best. */
static uint16_t match(const kiln_detection *found, const kiln_sample *sample, truth *truths)
{
    double most = 0;
    for (int i = 0; i < sample->label_count; i++) {
        const kiln_label *label = &sample->labels[i];
        truths[i].iou = label->class_id == found->class_id ? iou_of(found, label, sample) : 0;
        most = fmax(most, truths[i].iou);
    }
    uint16_t hits = 0;
    for (int level = 0; level < OVERLAPS && overlaps[level] <= most; level++) {
        truth *best = nullptr;
        for (int i = 0; i < sample->label_count; i++)
            if (!(truths[i].taken >> level & 1) &&
                truths[i].iou >= (best ? best->iou : overlaps[level]))
                best = &truths[i];
        if (!best) continue;
        best->taken |= 1 << level;
        hits |= 1 << level;
    }
    return hits;
}

static kiln_status check_class(const kiln_matches *matches, int class_id, kiln_error *err)
{
    if (class_id >= 0 && class_id < matches->classes) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "class %d is not among the %d being scored", class_id,
                     matches->classes);
}

kiln_status kiln_matches_add(kiln_matches *matches, const kiln_sample *sample,
                             const kiln_detections *detections, kiln_error *err)
{
    if (!KILN_RESERVE(matches->truths, (size_t)sample->label_count)) return kiln_out_of_memory(err);
    for (int i = 0; i < sample->label_count; i++) {
        KILN_TRY(check_class(matches, sample->labels[i].class_id, err));
        matches->by_class[sample->labels[i].class_id].truths++;
        matches->truths.items[i].taken = 0;
    }
    for (int i = 0; i < detections->count; i++) {
        KILN_TRY(check_class(matches, detections->items[i].class_id, err));
        matches->by_class[detections->items[i].class_id].in_image = 0;
    }
    for (int i = 0; i < detections->count; i++) {
        const kiln_detection *found = &detections->items[i];
        class_record *record = &matches->by_class[found->class_id];
        if (record->in_image++ >= KILN_SCORED_BOXES) continue;
        const outcome result = {found->score, (uint32_t)record->outcomes.count,
                                match(found, sample, matches->truths.items)};
        if (!KILN_PUSH(record->outcomes, result)) return kiln_out_of_memory(err);
    }
    matches->images++;
    return KILN_OK;
}

static int best_first(const void *left, const void *right)
{
    const outcome *a = left, *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static double average_precision(const class_record *record, int level)
{
    /* peaks[i] is the best precision at recalls from point i up to the next. */
    double peaks[RECALLS] = {};
    int hits = 0, point = 0;
    for (size_t i = 0; i < record->outcomes.count; i++) {
        if (!(record->outcomes.items[i].hits >> level & 1)) continue;
        hits++;
        while (point + 1 < RECALLS && (point + 1) * 0.01 <= (double)hits / record->truths)
            point++;
        peaks[point] = fmax(peaks[point], hits / (double)(i + 1));
    }
    double sum = 0, envelope = 0;
    for (int i = RECALLS - 1; i >= 0; i--) {
        envelope = fmax(envelope, peaks[i]);
        sum += envelope;
    }
    return sum / RECALLS;
}

kiln_status kiln_matches_score(kiln_matches *matches, kiln_score *out, kiln_error *err)
{
    *out = (kiln_score){.images = matches->images,
                        .classes = matches->classes,
                        .by_class = calloc(matches->classes, sizeof *out->by_class)};
    if (!out->by_class) return kiln_out_of_memory(err);
    int scored = 0;
    for (int i = 0; i < matches->classes; i++) {
        class_record *record = &matches->by_class[i];
        if (record->truths == 0) continue;
        if (record->outcomes.count)
            qsort(record->outcomes.items, record->outcomes.count, sizeof(outcome), best_first);
        const double ap50 = average_precision(record, 0);
        double sum = ap50;
        for (int level = 1; level < OVERLAPS; level++)
            sum += average_precision(record, level);
        out->by_class[i] = (kiln_class_score){record->truths, ap50, sum / OVERLAPS};
        out->map50 += ap50;
        out->map50_95 += sum / OVERLAPS;
        scored++;
    }
    out->map50 /= KILN_MAX(scored, 1);
    out->map50_95 /= KILN_MAX(scored, 1);
    return KILN_OK;
}

void kiln_score_free(kiln_score *score)
{
    if (!score) return;
    free(score->by_class);
    *score = (kiln_score){};
}
