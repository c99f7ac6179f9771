#include "math/random.h"
#include "support/check.h"
#include "vision/anchors.h"

#include <math.h>

static kiln_error err;

static void finds_planted_clusters(void **)
{
    static const float sizes[][2] = {{10, 12}, {60, 15}, {20, 80}, {150, 120}};
    static kiln_label labels[12000];
    for (uint32_t trial = 0; trial < 8; trial++) {
        kiln_random random = kiln_random_stream(3, KILN_FOR_SYNTHETIC_DATA, trial, 0);
        /* In order of size, so that a sample from the front would miss some. */
        const int count = trial ? 200 : KILN_LENGTH(labels);
        for (int i = 0; i < count; i++) {
            const float *size = sizes[i < count * 9 / 10 ? i * 10 / 3 / count : 3];
            labels[i].width = size[0] / 400 * kiln_random_uniform(&random, 0.95f, 1.05f);
            labels[i].height = size[1] / 200 * kiln_random_uniform(&random, 0.95f, 1.05f);
        }
        const kiln_sample sample = {"", 640, 480, labels, count};
        float anchors[4][2], again[4][2];
        double iou;
        assert_ok(kiln_fit_anchors(&sample, 1, 400, 200, KILN_STRETCH, 4, anchors, &iou, &err));
        assert_ok(kiln_fit_anchors(&sample, 1, 400, 200, KILN_STRETCH, 4, again, &iou, &err));
        assert_memory_equal(anchors, again, sizeof anchors);
        assert_true(iou > 0.94 && iou < 0.97);
        for (int i = 0; i < 4; i++)
            for (int axis = 0; axis < 2; axis++)
                assert_true(fabsf(anchors[i][axis] / sizes[i][axis] - 1) < 0.025f);
    }
}

static void sizes_follow_the_fit_even_with_one_box(void **)
{
    const kiln_sample sample = {"", 200, 100, &(kiln_label){0.5f, 0.5f, 0.5f, 0.5f}, 1};
    const float expected[][2] = {
        [KILN_STRETCH] = {50, 50}, [KILN_LETTERBOX] = {50, 25}, [KILN_CENTRE_CROP] = {100, 50}};
    for (kiln_fit fit = KILN_STRETCH; fit <= KILN_CENTRE_CROP; fit++) {
        float anchors[3][2];
        double iou;
        assert_ok(kiln_fit_anchors(&sample, 1, 100, 100, fit, 3, anchors, &iou, &err));
        assert_true(iou == 1);
        for (int i = 0; i < 3; i++)
            assert_memory_equal(anchors[i], expected[fit], sizeof anchors[i]);
    }
}

static void needs_a_box(void **)
{
    float anchors[1][2];
    double iou;
    assert_fails(
        kiln_fit_anchors(&(kiln_sample){"", 9, 9}, 1, 32, 32, KILN_STRETCH, 1, anchors, &iou, &err),
        KILN_INVALID, "0 boxes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_planted_clusters),
        cmocka_unit_test(sizes_follow_the_fit_even_with_one_box),
        cmocka_unit_test(needs_a_box),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
