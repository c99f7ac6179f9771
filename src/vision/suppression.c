#include "vision/suppression.h"

#include <string.h>

static bool better(const kiln_candidate *a, const kiln_candidate *b)
{
    return a->score != b->score ? a->score > b->score : a->order < b->order;
}

/* The heap grows down from `top`, so that survivors can collect at the array's other end. */
static void sift(kiln_candidate *top, int size, int at)
{
    const kiln_candidate moved = top[-at];
    for (int child; (child = 2 * at + 1) < size; at = child) {
        if (child + 1 < size && better(&top[-child - 1], &top[-child])) child++;
        if (!better(&top[-child], &moved)) break;
        top[-at] = top[-child];
    }
    top[-at] = moved;
}

/* A heap, not a sort: with a limit, most of a low threshold's candidates are never looked at. */
int kiln_suppress(kiln_candidate *candidates, int count, float overlap, float beta, int limit,
                  int *latest, int classes)
{
    if (!count) return 0;
    kiln_candidate *top = candidates + count - 1;
    for (int at = count / 2; at >= 0; at--)
        sift(top, count, at);
    memset(latest, -1, classes * sizeof *latest);
    int kept = 0;
    for (int size = count - 1; size >= 0 && (!limit || kept < limit); size--) {
        kiln_candidate next = *top;
        *top = top[-size];
        sift(top, size, 0);
        int rival = next.rival = latest[next.class_id];
        while (rival >= 0 && !kiln_suppresses(candidates[rival].box, next.box, overlap, beta))
            rival = candidates[rival].rival;
        if (rival >= 0) continue;
        latest[next.class_id] = kept;
        candidates[kept++] = next;
    }
    return kept;
}
