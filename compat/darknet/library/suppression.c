/* Darknet's three suppressions. All scores are taken out, and the survivors' are put back. */
#include "vision/suppression.h"

#include "base/list.h"
#include "library/library.h"

typedef KILN_LIST(kiln_candidate) candidates;

static void take(candidates *list, const detection *dets, int index, float *score, int class_id)
{
    const box b = dets[index].bbox;
    if (*score == 0) return;
    if (!KILN_PUSH(*list, (kiln_candidate){{b.x, b.y, b.w, b.h}, *score, class_id, index}))
        give_up("out of host memory");
    *score = 0;
}

static void suppress_by_class(detection *dets, int total, int classes, float overlap, float beta)
{
    candidates list = {};
    for (int i = 0; i < total; i++)
        for (int c = 0; dets[i].objectness != 0 && c < classes; c++)
            take(&list, dets, i, &dets[i].prob[c], c);
    if (!list.count) return;
    const int kept = kiln_suppress(list.items, (int)list.count, overlap, beta, 0);
    for (int i = 0; i < kept; i++)
        dets[list.items[i].order].prob[list.items[i].class_id] = list.items[i].score;
    free(list.items);
}

void do_nms_sort(detection *dets, int total, int classes, float thresh)
{
    suppress_by_class(dets, total, classes, thresh, 0);
}

void diounms_sort(detection *dets, int total, int classes, float thresh, NMS_KIND nms_kind,
                  float beta1)
{
    if (nms_kind == DEFAULT_NMS) return;
    suppress_by_class(dets, total, classes, thresh,
                      nms_kind == GREEDY_NMS ? 0.6f
                      : nms_kind == DIOU_NMS ? beta1
                                             : 0);
}

static int by_falling_objectness(const void *left, const void *right)
{
    const detection *a = left, *b = right;
    return (a->objectness < b->objectness) - (a->objectness > b->objectness);
}

void do_nms_obj(detection *dets, int total, int classes, float thresh)
{
    if (total < 1) return;
    qsort(dets, total, sizeof *dets, by_falling_objectness);
    candidates list = {};
    for (int i = 0; i < total; i++)
        take(&list, dets, i, &dets[i].objectness, 0);
    const int kept = list.count ? kiln_suppress(list.items, (int)list.count, thresh, 0, 0) : 0;
    for (int i = 0; i < kept; i++)
        dets[list.items[i].order].objectness = list.items[i].score;
    for (int i = 0; i < total; i++)
        if (dets[i].objectness == 0) memset(dets[i].prob, 0, classes * sizeof(float));
    free(list.items);
}
