#include "math/random.h"
#include "support/check.h"
#include "vision/precision.h"

#include <math.h>

enum { SIDE = 64 };

static kiln_error err;

static void assert_close(double value, double expected)
{
    assert_that(fabs(value - expected) < 1e-12, "%.17g is not %.17g", value, expected);
}

static kiln_label label_at(kiln_detection box)
{
    return (kiln_label){(box.left + box.width / 2) / SIDE, (box.top + box.height / 2) / SIDE,
                        box.width / SIDE, box.height / SIDE, box.class_id};
}

static void add(kiln_matches *matches, const kiln_label *labels, int label_count,
                const kiln_detection *found, int count)
{
    assert_ok(kiln_matches_add(matches, &(kiln_sample){"", SIDE, SIDE, labels, label_count},
                               &(kiln_detections){found, count}, &err));
}

static void assert_score(kiln_matches *matches, double map50, double map50_95)
{
    kiln_score score;
    assert_ok(kiln_matches_score(matches, &score, &err));
    assert_close(score.map50, map50);
    assert_close(score.map50_95, map50_95);
    kiln_score_free(&score);
    kiln_matches_free(matches);
}

static void a_worked_example(void **)
{
    const kiln_detection first = {0, 0, 10, 10, 0.9f}, second = {20, 20, 10, 10};
    const kiln_label labels[] = {label_at(first), label_at(second)};
    /* A hit, its duplicate, a class without truths, and a hit at an IoU of exactly 0.6. */
    const kiln_detection found[] = {first, first, {20, 20, 10, 10, 0.8f, 1}, {20, 20, 10, 6, 0.7f}};
    kiln_matches *matches;
    assert_ok(kiln_matches_create(2, &matches, &err));
    add(matches, labels, 2, found, 4);
    const double both = (51 + 50 * 2.0 / 3) / 101, one = 51.0 / 101;
    assert_score(matches, both, (3 * both + 7 * one) / 10);
}

static void only_the_best_300_count(void **)
{
    for (int misses = 299; misses <= 300; misses++) {
        kiln_detection found[301];
        for (int i = 0; i <= misses; i++)
            found[i] = (kiln_detection){i < misses ? 30 : 0, 0, 10, 10, 0.5f};
        const kiln_label label = label_at(found[misses]);
        kiln_matches *matches;
        assert_ok(kiln_matches_create(1, &matches, &err));
        add(matches, &label, 1, found, misses + 1);
        const double expected = misses < 300 ? 1.0 / 300 : 0;
        assert_score(matches, expected, expected);
    }
}

static float draw(kiln_random *random, int least, int most)
{
    return (float)(least + (int)kiln_random_below(random, most - least + 1));
}

/* Whole pixels and few scores make ties of every kind. The figures are those of pycocotools 2.0.11
 * for the same boxes, with maxDets = [300]. */
static void crowded_scenes_score_as_in_pycocotools(void **)
{
    static const double expected[][2] = {{0.316350003070498, 0.126512662426964},
                                         {0.200991270586748, 0.071689870808086},
                                         {0.126749638254633, 0.050965266330058},
                                         {0.333307958559312, 0.134241950088182}};
    for (int trial = 0; trial < KILN_LENGTH(expected); trial++) {
        kiln_random random = kiln_random_stream(4, KILN_FOR_SYNTHETIC_DATA, trial, 0);
        kiln_matches *matches;
        assert_ok(kiln_matches_create(3, &matches, &err));
        for (int image = 0; image < 20; image++) {
            kiln_detection truths[10], found[25];
            kiln_label labels[10];
            for (int i = 0; i < 10; i++) {
                truths[i].left = draw(&random, 2, 8);
                truths[i].top = draw(&random, 2, 8);
                truths[i].width = draw(&random, 8, 20);
                truths[i].height = draw(&random, 8, 20);
                truths[i].class_id = i % 2;
                labels[i] = label_at(truths[i]);
            }
            for (int i = 0; i < 25; i++) {
                found[i] = truths[kiln_random_below(&random, 10)];
                found[i].left += draw(&random, -2, 2);
                found[i].height += draw(&random, -4, 4);
                found[i].class_id += i % 7 == 0;
                found[i].score = 1 - floorf((float)i / 3) / 10;
            }
            add(matches, labels, (int)draw(&random, 0, 10), found, image % 6 * 5);
        }
        assert_score(matches, expected[trial][0], expected[trial][1]);
    }
}

static void unknown_classes_are_refused(void **)
{
    kiln_matches *matches;
    assert_ok(kiln_matches_create(2, &matches, &err));
    const kiln_detections found = {&(kiln_detection){.class_id = 2}, 1};
    assert_fails(kiln_matches_add(matches, &(kiln_sample){"", SIDE, SIDE}, &found, &err),
                 KILN_INVALID, "class 2");
    assert_score(matches, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_worked_example),
        cmocka_unit_test(only_the_best_300_count),
        cmocka_unit_test(crowded_scenes_score_as_in_pycocotools),
        cmocka_unit_test(unknown_classes_are_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
