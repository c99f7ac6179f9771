/* Holds non-maximum suppression to the naive way of doing it. */
#include "support/check.h"
#include "support/dice.h"
#include "vision/suppression.h"

#include <stdlib.h>
#include <string.h>

enum { MOST = 2000, CLASSES = 3 };

static int best_first(const void *left, const void *right)
{
    const kiln_candidate *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score) - (a->score > b->score)
                                : a->order - b->order;
}

static double closeness(kiln_box a, kiln_box b, double beta)
{
    const double dx = fabs((double)a.x - b.x), dy = fabs((double)a.y - b.y);
    const double w = fmin(fminf(a.w, b.w), (a.w + b.w) / 2.0 - dx),
                 h = fmin(fminf(a.h, b.h), (a.h + b.h) / 2.0 - dy);
    const double shared = fmax(w, 0) * fmax(h, 0), iou = shared / (a.w * a.h + b.w * b.h - shared);
    return beta == 0 ? iou
                     : iou - pow(hypot(dx, dy) / hypot(a.w + b.w - w, a.h + b.h - h), 2 * beta);
}

static int suppress_naively(kiln_candidate *all, int count, float overlap, float beta)
{
    qsort(all, count, sizeof *all, best_first);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        bool hidden = false;
        for (int j = 0; j < kept; j++)
            hidden |= all[j].class_id == all[i].class_id &&
                      closeness(all[j].box, all[i].box, beta) > overlap;
        if (!hidden) all[kept++] = all[i];
    }
    return kept;
}

static kiln_candidate some_candidate(kiln_random *dice, int order, float smallest)
{
    kiln_candidate c = {.order = order};
    c.box.x = kiln_random_uniform(dice, 0.3f, 0.7f);
    c.box.y = kiln_random_uniform(dice, 0.3f, 0.7f);
    c.box.w = smallest * exp2f(kiln_random_uniform(dice, 0, 3));
    c.box.h = smallest * exp2f(kiln_random_uniform(dice, 0, 3));
    c.score = (float)test_between(dice, 1, 40) / 40; /* with ties */
    c.class_id = test_between(dice, 0, CLASSES - 1);
    return c;
}

static void suppression_matches_the_naive_way(void **)
{
    int dropped = 0;
    for (int round = 0; round < 200; round++) {
        kiln_random dice = test_dice(0, round);
        const int count = round < 10 ? round : test_between(&dice, 1, round % 10 == 5 ? MOST : 300);
        const int limit = round % 3 ? 0 : test_between(&dice, 1, 60);
        const float overlap = round % 50 == 4 ? 0 : kiln_random_uniform(&dice, 0.02f, 0.7f),
                    beta = round % 2 ? 0.6f : 0;
        kiln_candidate got[MOST], expected[MOST];
        for (int i = 0; i < count; i++)
            got[i] = expected[i] = some_candidate(&dice, i, round % 4 < 2 ? 0.05f : 0.01f);
        const int survivors = suppress_naively(expected, count, overlap, beta);
        const int kept = kiln_suppress(got, count, overlap, beta, limit);
        assert_int_equal(kept, limit ? KILN_MIN(limit, survivors) : survivors);
        for (int i = 0; i < kept; i++)
            assert_memory_equal(&got[i], &expected[i], offsetof(kiln_candidate, rival));
        dropped += count - survivors;
    }
    assert_true(dropped > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(suppression_matches_the_naive_way)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
