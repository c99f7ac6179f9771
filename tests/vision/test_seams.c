#include "support/check.h"
#include "support/dice.h"
#include "vision/seams.h"

#include <math.h>

enum { ROUNDS = 300, CELLS = 6, MOST_SIGHTINGS = 8192 };

static kiln_error err;

static kiln_tile_axis random_axis(kiln_random *dice, float overlap)
{
    return kiln_tile_axis_of(test_between(dice, 60, 900), test_between(dice, 100, 300), overlap);
}

static void tiles_cover_the_image_and_overlap_enough(void **)
{
    for (uint32_t round = 0; round < ROUNDS; round++) {
        kiln_random dice = test_dice(0, round);
        const float overlap = (float)test_between(&dice, 1, 75) / 100;
        const kiln_tile_axis axis = random_axis(&dice, overlap);
        assert_int_equal(kiln_tile_start(&axis, 0), 0);
        assert_int_equal(kiln_tile_start(&axis, axis.count - 1) + axis.tile, axis.length);
        for (int i = 1; i < axis.count; i++) {
            const int step = kiln_tile_start(&axis, i) - kiln_tile_start(&axis, i - 1);
            assert_true(step > 0 && axis.tile - step >= overlap * axis.tile);
        }
    }
}

/* An object in each cell of a coarse grid, from a few pixels to several tiles in size. */
static int place_objects(kiln_random *dice, const kiln_tile_grid *grid, kiln_area *objects)
{
    const int cells[2] = {test_between(dice, 1, CELLS), test_between(dice, 1, CELLS)};
    for (int i = 0; i < cells[0] * cells[1]; i++)
        for (int axis = 0; axis < 2; axis++) {
            const int cell = grid->axes[axis].length / cells[axis];
            const int size = test_between(dice, 4, cell), at = axis ? i / cells[0] : i % cells[0];
            objects[i].low[axis] = at * cell + test_between(dice, 0, cell - size);
            objects[i].high[axis] = objects[i].low[axis] + size;
        }
    return cells[0] * cells[1];
}

static bool clip(kiln_area *box, kiln_area view)
{
    for (int axis = 0; axis < 2; axis++) {
        box->low[axis] = fmaxf(box->low[axis], view.low[axis]);
        box->high[axis] = fminf(box->high[axis], view.high[axis]);
    }
    return box->low[0] < box->high[0] && box->low[1] < box->high[1];
}

/* Each view sees exactly its part of each object; the whole image sees only some objects. */
static void each_object_gets_one_whole_box(void **)
{
    static kiln_sighting sightings[MOST_SIGHTINGS];
    for (uint32_t round = 0; round < ROUNDS; round++) {
        kiln_random dice = test_dice(1, round);
        const kiln_tile_grid grid = {{random_axis(&dice, 0.2f), random_axis(&dice, 0.3f)}};
        kiln_area objects[CELLS * CELLS];
        const int object_count = place_objects(&dice, &grid, objects);
        const int tiles = grid.axes[0].count * grid.axes[1].count;
        int count = 0;
        for (int view = 0; view <= tiles; view++)
            for (int i = 0; i < object_count; i++) {
                kiln_area box = objects[i];
                if (!clip(&box, kiln_view_area(&grid, view)) ||
                    (view == tiles && test_one_in(&dice, 2)))
                    continue;
                sightings[count++] =
                    (kiln_sighting){box, test_between(&dice, 25, 99) / 100.f, i % 2, view};
            }
        assert_ok(kiln_merge_sightings(&grid, sightings, count, &err));

        int kept = 0, exact = 0;
        for (const kiln_sighting *s = sightings; s < sightings + count; s++) {
            if (s->fate != KILN_SIGHTING_KEPT) continue;
            kept++;
            for (const kiln_area *o = objects; o < objects + object_count; o++)
                exact += s->box.low[0] == o->low[0] && s->box.low[1] == o->low[1] &&
                         s->box.high[0] == o->high[0] && s->box.high[1] == o->high[1];
        }
        assert_that(kept == object_count && exact == kept,
                    "round %u: %d objects, %d boxes, %d exact", round, object_count, kept, exact);
    }
}

static void neighbours_and_other_classes_stay_apart(void **)
{
    const kiln_tile_grid grid = {
        {kiln_tile_axis_of(160, 100, 0.4f), kiln_tile_axis_of(100, 100, 0.4f)}};
    kiln_sighting sightings[] = {
        {{{70, 10}, {90, 30}}, 0.5f, 0, 0},
        {{{70, 15}, {90, 35}}, 0.6f, 0, 0},
        {{{70, 10}, {90, 30}}, 0.9f, 0, 1},
        {{{70, 15}, {90, 35}}, 0.7f, 1, 1},
    };
    assert_ok(kiln_merge_sightings(&grid, sightings, KILN_LENGTH(sightings), &err));
    for (int i = 0; i < KILN_LENGTH(sightings); i++)
        assert_int_equal(sightings[i].fate, i ? KILN_SIGHTING_KEPT : KILN_SIGHTING_MERGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_cover_the_image_and_overlap_enough),
        cmocka_unit_test(each_object_gets_one_whole_box),
        cmocka_unit_test(neighbours_and_other_classes_stay_apart),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
