/* Two views can only be compared where both look. So two sightings are of one object if their boxes
 * agree within that area, whatever either has outside it. */
#include "vision/seams.h"

#include <math.h>
#include <stdlib.h>

static const float least_agreement = 0.5f;
static const float edge_margin = 0.02f; /* of a tile: boxes of cut objects end about at its edge */

kiln_tile_axis kiln_tile_axis_of(int length, int tile, float overlap)
{
    if (length <= tile) return (kiln_tile_axis){length, length, 1};
    const int step = tile - (int)ceilf(overlap * (float)tile);
    return (kiln_tile_axis){length, tile, 1 + KILN_CEIL_DIV(length - tile, step)};
}

int kiln_tile_start(const kiln_tile_axis *axis, int index)
{
    if (axis->count < 2) return 0;
    return (int)((int64_t)index * (axis->length - axis->tile) / (axis->count - 1));
}

static int whole_view(const kiln_tile_grid *grid)
{
    return grid->axes[0].count * grid->axes[1].count;
}

kiln_area kiln_view_area(const kiln_tile_grid *grid, int view)
{
    const kiln_tile_axis *across = &grid->axes[0], *down = &grid->axes[1];
    if (view == whole_view(grid)) return (kiln_area){{0, 0}, {across->length, down->length}};
    const int left = kiln_tile_start(across, view % across->count);
    const int top = kiln_tile_start(down, view / across->count);
    return (kiln_area){{left, top}, {left + across->tile, top + down->tile}};
}

static kiln_area shared(kiln_area a, kiln_area b)
{
    return (kiln_area){{KILN_MAX(a.low[0], b.low[0]), KILN_MAX(a.low[1], b.low[1])},
                       {KILN_MIN(a.high[0], b.high[0]), KILN_MIN(a.high[1], b.high[1])}};
}

static kiln_area enclosing(kiln_area a, kiln_area b)
{
    return (kiln_area){{KILN_MIN(a.low[0], b.low[0]), KILN_MIN(a.low[1], b.low[1])},
                       {KILN_MAX(a.high[0], b.high[0]), KILN_MAX(a.high[1], b.high[1])}};
}

static float size_of(kiln_area a)
{
    return KILN_MAX(a.high[0] - a.low[0], 0) * KILN_MAX(a.high[1] - a.low[1], 0);
}

static float agreement(kiln_area a, kiln_area b, kiln_area within)
{
    const float both = size_of(shared(a, b));
    return both > 0 ? both / (size_of(shared(a, within)) + size_of(shared(b, within)) - both) : 0;
}

/* Whether the object may go on beyond what was seen. */
static bool is_cut(const kiln_tile_grid *grid, kiln_area box, kiln_area seen)
{
    bool cut = false;
    for (int i = 0; i < 2; i++) {
        const float margin = edge_margin * (float)grid->axes[i].tile;
        cut |= seen.low[i] > 0 && box.low[i] < seen.low[i] + margin;
        cut |= seen.high[i] < (float)grid->axes[i].length && box.high[i] > seen.high[i] - margin;
    }
    return cut;
}

/* The tiles, from `first` to before `end`, that reach into a stretch of an axis. */
typedef struct tile_range {
    int first, end;
} tile_range;

static tile_range tiles_over(const kiln_tile_axis *axis, float low, float high)
{
    const double step =
        axis->count > 1 ? (double)(axis->length - axis->tile) / (axis->count - 1) : axis->tile;
    tile_range range = {KILN_MAX((int)((low - (float)axis->tile) / step), 0)};
    while (range.first < axis->count &&
           (float)(kiln_tile_start(axis, range.first) + axis->tile) <= low)
        range.first++;
    for (range.end = range.first;
         range.end < axis->count && (float)kiln_tile_start(axis, range.end) < high;)
        range.end++;
    return range;
}

/* Whether some tile has all of the box clear of its edges. */
static bool fits_a_tile(const kiln_tile_grid *grid, kiln_area box)
{
    const tile_range columns = tiles_over(&grid->axes[0], box.low[0], box.high[0]);
    const tile_range rows = tiles_over(&grid->axes[1], box.low[1], box.high[1]);
    for (int row = rows.first; row < rows.end; row++)
        for (int column = columns.first; column < columns.end; column++)
            if (!is_cut(grid, box, kiln_view_area(grid, row * grid->axes[0].count + column)))
                return true;
    return false;
}

typedef struct merger {
    const kiln_tile_grid *grid;
    kiln_sighting *sightings;
    int *view_starts;
    const kiln_sighting **view_users; /* each view adds at most one sighting to an object */
    kiln_sighting *object;
    kiln_area seen; /* by the object's sightings so far */
} merger;

/* Returns whether the object's box grew. */
static bool absorb_from(merger *m, int view)
{
    kiln_sighting *object = m->object, *best = nullptr;
    if (m->view_users[view] == object) return false;
    const kiln_area area = kiln_view_area(m->grid, view), common = shared(area, m->seen);
    float most = least_agreement;
    for (int i = m->view_starts[view]; i < m->view_starts[view + 1]; i++) {
        kiln_sighting *other = &m->sightings[i];
        const bool is_free =
            other->fate == KILN_SIGHTING_NEW || other->fate == KILN_SIGHTING_DOUBTED;
        if (!is_free || other->class_id != object->class_id) continue;
        const float found = agreement(object->box, other->box, common);
        if (found > most) most = found, best = other;
    }
    if (!best) return false;
    m->view_users[view] = object;
    best->fate = KILN_SIGHTING_MERGED;
    object->score = KILN_MAX(object->score, best->score);
    if (!is_cut(m->grid, object->box, m->seen)) return false;
    object->box = enclosing(object->box, best->box);
    m->seen = enclosing(m->seen, area);
    return true;
}

static void gather_object(merger *m, kiln_sighting *first)
{
    m->object = first;
    m->seen = kiln_view_area(m->grid, first->view);
    m->view_users[first->view] = first;
    first->fate = KILN_SIGHTING_KEPT;
    for (bool grew = true; grew;) {
        const kiln_area box = first->box;
        const tile_range columns = tiles_over(&m->grid->axes[0], box.low[0], box.high[0]);
        const tile_range rows = tiles_over(&m->grid->axes[1], box.low[1], box.high[1]);
        grew = absorb_from(m, whole_view(m->grid));
        for (int row = rows.first; row < rows.end; row++)
            for (int column = columns.first; column < columns.end; column++)
                grew |= absorb_from(m, row * m->grid->axes[0].count + column);
    }
}

/* Better evidence founds objects first. */
typedef enum evidence { WHOLE_IN_TILE, WHOLE_IN_IMAGE, PART } evidence;

typedef struct turn {
    evidence kind;
    float score;
    int index;
} turn;

static int compare_turns(const void *first, const void *second)
{
    const turn *a = first, *b = second;
    if (a->kind != b->kind) return a->kind < b->kind ? -1 : 1;
    return a->score != b->score ? (a->score > b->score ? -1 : 1) : a->index - b->index;
}

static evidence weigh(const kiln_tile_grid *grid, const kiln_sighting *s)
{
    if (s->view == whole_view(grid)) return WHOLE_IN_IMAGE;
    return is_cut(grid, s->box, kiln_view_area(grid, s->view)) ? PART : WHOLE_IN_TILE;
}

static void merge(merger *m, turn *turns, int count)
{
    for (int i = 0; i < count; i++) {
        turns[i] = (turn){weigh(m->grid, &m->sightings[i]), m->sightings[i].score, i};
        m->view_starts[m->sightings[i].view + 1]++;
    }
    for (int view = 0; view <= whole_view(m->grid); view++)
        m->view_starts[view + 1] += m->view_starts[view];
    qsort(turns, count, sizeof *turns, compare_turns);
    for (const turn *t = turns; t < turns + count; t++) {
        kiln_sighting *s = &m->sightings[t->index];
        if (s->fate != KILN_SIGHTING_NEW) continue;
        /* Some tile had a better look at this place, and its own sightings had their turn. */
        if (t->kind != WHOLE_IN_TILE && fits_a_tile(m->grid, s->box))
            s->fate = KILN_SIGHTING_DOUBTED;
        else
            gather_object(m, s);
    }
}

kiln_status kiln_merge_sightings(const kiln_tile_grid *grid, kiln_sighting *sightings, int count,
                                 kiln_error *err)
{
    const int views = whole_view(grid) + 1;
    merger m = {grid, sightings, calloc(views + 1, sizeof(int)), calloc(views, sizeof(void *))};
    turn *turns = calloc(count + 1, sizeof *turns);
    const bool allocated = m.view_starts && m.view_users && turns;
    if (allocated) merge(&m, turns, count);
    free(turns);
    free(m.view_users);
    free(m.view_starts);
    return allocated ? KILN_OK : kiln_out_of_memory(err);
}
