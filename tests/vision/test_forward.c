/* Runs on float planes: every device against the first, which is the CPU. */
#include "support/devices.h"
#include "support/dice.h"
#include "support/models.h"
#include "vision/forward.h"

enum { BATCH = 2, INPUTS = BATCH * 3 * 8 * 16, OUTPUTS = BATCH * 7 * 4 * 8, BOXES = 48 };

/* Of f16 maps, which a GPU has by default. */
static const float tolerance = 5e-3f;

static void check_proposals(kiln_forward *tried, kiln_forward *trusted, int index)
{
    kiln_error err;
    const kiln_proposal *got, *expected;
    int count;
    assert_ok(kiln_forward_proposals(trusted, index, 0, &expected, &count, &err));
    assert_int_equal(count, BOXES);
    assert_ok(kiln_forward_proposals(tried, index, 0, &got, &count, &err));
    assert_int_equal(count, BOXES);
    for (int b = 0; b < BOXES; b++) {
        assert_float_equal(got[b].objectness, expected[b].objectness, tolerance);
        for (int field = 0; field < 6; field++)
            assert_float_equal(got[b].row[field], expected[b].row[field], tolerance);
    }
}

static void devices_agree_run_after_run(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    kiln_model *model =
        test_model(test_detector_cfg, (kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL});
    test_scale_param(model, "0.variance", 0, 1);
    test_scale_param(model, "5.variance", 0, 1);
    kiln_forward *trusted, *tried;
    assert_ok(kiln_forward_create(model, devices->at[0], BATCH, &trusted, &err));
    for (int d = 1; d < devices->count; d++) {
        assert_ok(kiln_forward_create(model, devices->at[d], BATCH, &tried, &err));
        assert_fails(kiln_forward_proposals(tried, 0, 0, nullptr, nullptr, &err), KILN_INVALID,
                     "not run");
        for (int round = 0; round < 3; round++) {
            kiln_random dice = test_dice(d, round);
            float input[INPUTS], *got, *expected;
            for (int i = 0; i < INPUTS; i++)
                input[i] = (float)test_between(&dice, 0, 255) / 255;
            assert_ok(kiln_forward_run(trusted, input, &expected, &err));
            assert_ok(kiln_forward_run(tried, input, &got, &err));
            for (int i = 0; i < OUTPUTS; i++)
                assert_float_equal(got[i], expected[i], tolerance);
            for (int index = 0; index < BATCH; index++)
                check_proposals(tried, trusted, index);
        }
        kiln_forward_free(tried);
    }
    kiln_forward_free(trusted);
    kiln_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(devices_agree_run_after_run)};
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
