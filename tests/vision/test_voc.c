/* VOC-style average precision, against its definition. */
#include "support/check.h"
#include "support/dice.h"
#include "vision/voc.h"

#include <math.h>

enum { SIDE = 100, MOST_IMAGES = 30 };

static const kiln_label square = {0.3f, 0.3f, 0.2f, 0.2f, 0};

static kiln_voc *voc_with(int classes, int points)
{
    kiln_error err;
    kiln_voc *voc;
    assert_ok(kiln_voc_create(classes, &(kiln_voc_options){0.5f, 0.25f, points}, &voc, &err));
    return voc;
}

static kiln_sample sample_of(const kiln_label *labels, int count)
{
    return (kiln_sample){.width = SIDE, .height = SIDE, .labels = labels, .label_count = count};
}

static void a_box_has_no_second_choice_and_difficult_ones_do_not_count(void **)
{
    kiln_error err;
    kiln_voc *voc = voc_with(2, 0);
    const kiln_label labels[] = {square, {0.34f, 0.3f, 0.2f, 0.2f, 0}},
                     difficult = {0.8f, 0.8f, 0.2f, 0.2f, 0};
    const kiln_detection found[] = {{70, 70, 20, 20, 0.95f, 0},
                                    {20, 20, 20, 20, 0.9f, 0},
                                    {21, 20, 20, 20, 0.8f, 0},
                                    {24, 20, 20, 20, 0.2f, 0}};
    const kiln_sample sample = sample_of(labels, 2);
    assert_ok(kiln_voc_add(voc, &sample, &difficult, 1, &(kiln_detections){found, 4}, &err));
    const kiln_voc_score score = kiln_voc_finish(voc);
    assert_true(score.all.detections == 3 && score.all.hits == 1 && score.all.false_alarms == 1);
    assert_float_equal(score.all.iou_sum, 1, 1e-5);
    assert_float_equal(score.by_class[0].ap, (1 + 2. / 3) / 2, 1e-6);
    assert_float_equal(score.all.ap, score.by_class[0].ap / 2, 1e-6);
    kiln_voc_free(voc);
}

/* The best precision at a recall of at least part / whole. */
static double envelope(const bool *hits, int count, int part, int whole)
{
    double best = 0;
    for (int rank = 0, so_far = 0; rank < count; rank++) {
        so_far += hits[rank];
        if (so_far * whole >= part * count) best = fmax(best, (double)so_far / (rank + 1));
    }
    return best;
}

static void precision_is_averaged_over_the_area_or_the_points(void **)
{
    kiln_error err;
    for (int round = 0; round < 200; round++) {
        kiln_random dice = test_dice(0, round);
        const int count = test_between(&dice, 1, MOST_IMAGES),
                  points = TEST_ONE_OF(&dice, 0, 2, 11, 101);
        kiln_voc *voc = voc_with(1, points);
        const kiln_sample sample = sample_of(&square, 1);
        bool hits[MOST_IMAGES];
        for (int rank = count - 1; rank >= 0; rank--) {
            hits[rank] = !test_one_in(&dice, 3);
            const kiln_detection found = {hits[rank] ? 20 : 60, 20, 20, 20, 1.f / (rank + 1.f), 0};
            assert_ok(kiln_voc_add(voc, &sample, nullptr, 0, &(kiln_detections){&found, 1}, &err));
        }
        double expected = 0;
        for (int k = 0; k < (points ? points : count); k++)
            expected += points ? envelope(hits, count, k, points - 1) / points
                               : envelope(hits, count, k + 1, count) / count;
        assert_float_equal(kiln_voc_finish(voc).all.ap, expected, 1e-6);
        kiln_voc_free(voc);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_box_has_no_second_choice_and_difficult_ones_do_not_count),
        cmocka_unit_test(precision_is_averaged_over_the_area_or_the_points),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
