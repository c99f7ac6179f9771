#include "vision/suppression.h"

#include <string.h>

enum { MOST_SLOTS = 4093, MOST_SIDE = 32, SURVIVORS_A_CELL = 32 };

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

/* The survivors, chained by class and by the cell that their centre is in, so that a candidate
 * meets only those near it. Chains that share a slot cost time, but change nothing. */
typedef struct grid {
    int side, slots;
    float origin[2], cells_per_unit[2];
    int latest[MOST_SLOTS];
} grid;

static void lay_grid(grid *g, const kiln_candidate *candidates, int count, int most_kept)
{
    float low[] = {INFINITY, INFINITY}, high[] = {-INFINITY, -INFINITY};
    g->side = KILN_MIN(1 + (int)sqrtf((float)most_kept / SURVIVORS_A_CELL), MOST_SIDE);
    for (int i = 0; i < count; i += 1 + count / 1024) {
        const float centre[] = {candidates[i].box.x, candidates[i].box.y};
        for (int axis = 0; axis < 2; axis++)
            low[axis] = fminf(low[axis], centre[axis]),
            high[axis] = fmaxf(high[axis], centre[axis]);
    }
    for (int axis = 0; axis < 2; axis++) {
        const float density = (float)g->side / (high[axis] - low[axis]);
        g->origin[axis] = low[axis];
        g->cells_per_unit[axis] = isfinite(density) ? density : 0;
    }
    g->slots = KILN_MIN(2 * most_kept + 1, MOST_SLOTS);
    memset(g->latest, -1, g->slots * sizeof *g->latest);
}

static int cell_of(const grid *g, int axis, float position)
{
    const float cell = (position - g->origin[axis]) * g->cells_per_unit[axis];
    return cell >= (float)g->side ? g->side - 1 : cell > 0 ? (int)cell : 0;
}

static int *chain_of(grid *g, int class_id, int row, int column)
{
    return &g->latest[(((uint32_t)class_id * g->side + row) * g->side + column) % g->slots];
}

/* An IoU above `overlap` keeps the other centre within this many of a box's widths or heights. */
static float reach_for(float overlap)
{
    return overlap > 0 ? 0.01f + (1 - overlap) * fmaxf(1, 0.5f / overlap) : INFINITY;
}

static bool is_hidden(grid *g, const kiln_candidate *kept, const kiln_candidate *c, float overlap,
                      float beta)
{
    const kiln_box b = c->box;
    const float reach = reach_for(overlap);
    const int left = cell_of(g, 0, b.x - reach * b.w), right = cell_of(g, 0, b.x + reach * b.w),
              top = cell_of(g, 1, b.y - reach * b.h), bottom = cell_of(g, 1, b.y + reach * b.h);
    for (int row = top; row <= bottom; row++)
        for (int column = left; column <= right; column++)
            for (int i = *chain_of(g, c->class_id, row, column); i >= 0; i = kept[i].rival)
                if (kept[i].class_id == c->class_id &&
                    kiln_suppresses(kept[i].box, b, overlap, beta))
                    return true;
    return false;
}

/* A heap, not a sort: with a limit, most of a low threshold's candidates are never looked at. */
int kiln_suppress(kiln_candidate *candidates, int count, float overlap, float beta, int limit)
{
    if (!count) return 0;
    const int most = limit ? KILN_MIN(limit, count) : count;
    grid g;
    lay_grid(&g, candidates, count, KILN_MIN(most, MOST_SIDE * MOST_SIDE * SURVIVORS_A_CELL));
    kiln_candidate *top = candidates + count - 1;
    for (int at = count / 2; at >= 0; at--)
        sift(top, count, at);
    int kept = 0;
    for (int size = count - 1; size >= 0 && kept < most; size--) {
        kiln_candidate next = *top;
        *top = top[-size];
        sift(top, size, 0);
        if (is_hidden(&g, candidates, &next, overlap, beta)) continue;
        int *chain =
            chain_of(&g, next.class_id, cell_of(&g, 1, next.box.y), cell_of(&g, 0, next.box.x));
        next.rival = *chain;
        *chain = kept;
        candidates[kept++] = next;
    }
    return kept;
}
