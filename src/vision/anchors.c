#include "vision/anchors.h"

#include "base/error.h"
#include "math/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* More boxes than MOST_BOXES barely move the anchors, so a large data set is sampled. */
enum { MOST_BOXES = 10000, ATTEMPTS = 4, MOST_ROUNDS = 100 };

typedef float extent[2];

typedef struct cluster {
    double width, height;
    size_t members;
} cluster;

static float centred_iou(const extent a, const extent b)
{
    const float shared = KILN_MIN(a[0], b[0]) * KILN_MIN(a[1], b[1]);
    return shared / (a[0] * a[1] + b[0] * b[1] - shared);
}

static int nearest(const extent box, const extent *anchors, int count, float *iou)
{
    int best = 0;
    *iou = 0;
    for (int i = 0; i < count; i++) {
        const float overlap = centred_iou(box, anchors[i]);
        if (overlap > *iou) {
            *iou = overlap;
            best = i;
        }
    }
    return best;
}

static double mean_best_iou(const extent *boxes, size_t box_count, const extent *anchors, int count)
{
    double sum = 0;
    for (size_t i = 0; i < box_count; i++) {
        float iou;
        nearest(boxes[i], anchors, count, &iou);
        sum += iou;
    }
    return sum / (double)box_count;
}

/* k-means++: a box becomes the next anchor with odds of its squared distance from those so far. */
static void seed(const extent *boxes, size_t box_count, kiln_random *random, extent *anchors,
                 int count)
{
    for (int next = 0; next < count; next++) {
        double total = 0;
        for (size_t i = 0; i < box_count; i++) {
            float iou;
            nearest(boxes[i], anchors, next, &iou);
            const double odds = (1 - iou) * (1 - iou);
            total += odds;
            if (kiln_random_uniform(random, 0, 1) * total <= odds)
                memcpy(anchors[next], boxes[i], sizeof(extent));
        }
    }
}

/* Moves each anchor to the mean of its boxes, and says whether any moved. */
static bool refine(const extent *boxes, size_t box_count, cluster *clusters, extent *anchors,
                   int count)
{
    memset(clusters, 0, count * sizeof *clusters);
    for (size_t i = 0; i < box_count; i++) {
        float iou;
        cluster *home = &clusters[nearest(boxes[i], anchors, count, &iou)];
        home->width += boxes[i][0];
        home->height += boxes[i][1];
        home->members++;
    }
    bool moved = false;
    for (int i = 0; i < count; i++) {
        const double members = (double)clusters[i].members;
        if (members == 0) continue;
        const extent mean = {(float)(clusters[i].width / members),
                             (float)(clusters[i].height / members)};
        moved |= mean[0] != anchors[i][0] || mean[1] != anchors[i][1];
        memcpy(anchors[i], mean, sizeof mean);
    }
    return moved;
}

static void gather(const kiln_sample *samples, size_t sample_count, int width, int height,
                   kiln_fit fit, extent *boxes)
{
    for (const kiln_sample *sample = samples; sample < samples + sample_count; sample++) {
        float x_scale = (float)width / (float)sample->width;
        float y_scale = (float)height / (float)sample->height;
        if (fit == KILN_LETTERBOX) x_scale = y_scale = fminf(x_scale, y_scale);
        if (fit == KILN_CENTRE_CROP) x_scale = y_scale = fmaxf(x_scale, y_scale);
        for (int i = 0; i < sample->label_count; i++, boxes++) {
            (*boxes)[0] = sample->labels[i].width * (float)sample->width * x_scale;
            (*boxes)[1] = sample->labels[i].height * (float)sample->height * y_scale;
        }
    }
}

/* Moves a random choice of `wanted` boxes to the front. */
static void choose(extent *boxes, size_t box_count, size_t wanted, kiln_random *random)
{
    for (size_t i = 0; i < wanted; i++) {
        float *other = boxes[i + kiln_random_below(random, (uint32_t)(box_count - i))];
        const extent chosen = {other[0], other[1]};
        memmove(other, boxes[i], sizeof chosen);
        memcpy(boxes[i], chosen, sizeof chosen);
    }
}

static int by_area(const void *left, const void *right)
{
    const float *a = left, *b = right;
    const float order = a[0] * a[1] != b[0] * b[1] ? a[0] * a[1] - b[0] * b[1] : a[0] - b[0];
    return (order > 0) - (order < 0);
}

kiln_status kiln_fit_anchors(const kiln_sample *samples, size_t sample_count, int width, int height,
                             kiln_fit fit, int count, float (*anchors)[2], double *mean_iou,
                             kiln_error *err)
{
    size_t box_count = 0;
    for (size_t i = 0; i < sample_count; i++)
        box_count += samples[i].label_count;
    if (box_count == 0 || count < 1)
        return kiln_fail(err, KILN_INVALID, "cannot fit %d anchors to %zu boxes", count, box_count);

    extent *boxes = calloc(box_count, sizeof *boxes), *trial = calloc(count, sizeof *trial);
    cluster *clusters = calloc(count, sizeof *clusters);
    const bool allocated = boxes && trial && clusters;
    if (allocated) {
        kiln_random random = kiln_random_stream(0, KILN_FOR_ANCHORS, 0, 0);
        const size_t used = KILN_MIN(box_count, (size_t)MOST_BOXES);
        gather(samples, sample_count, width, height, fit, boxes);
        choose(boxes, box_count, used, &random);
        double best = -1;
        for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
            seed(boxes, used, &random, trial, count);
            for (int round = 0; round < MOST_ROUNDS; round++)
                if (!refine(boxes, used, clusters, trial, count)) break;
            const double quality = mean_best_iou(boxes, used, trial, count);
            if (quality > best) memcpy(anchors, trial, count * sizeof *trial);
            best = fmax(best, quality);
        }
        qsort(anchors, count, sizeof *anchors, by_area);
        *mean_iou = mean_best_iou(boxes, box_count, anchors, count);
    }
    free(boxes);
    free(trial);
    free(clusters);
    return allocated ? KILN_OK : kiln_out_of_memory(err);
}
