/* Learning rates, sizes and averaging, against values worked out by hand from Darknet's rules. */
#include "support/check.h"
#include "train/schedule.h"

#include <math.h>

static void each_policy_gives_darknets_rate(void **)
{
    kiln_schedule s = {.max_batches = 1000,
                       .burn_in = 10,
                       .learning_rate = 2,
                       .learning_rate_min = 1,
                       .power = 4,
                       .gamma = 0.5,
                       .scale = 0.1,
                       .step = 100,
                       .sgdr_cycle = 100,
                       .sgdr_mult = 2,
                       .step_count = 3,
                       .steps = {100, 300, 200},
                       .scales = {0.1, 0.5, 3}};
    static const struct {
        kiln_policy policy;
        int step;
        double rate;
    } cases[] = {
        {KILN_POLICY_CONSTANT, 1, 2e-4}, {KILN_POLICY_CONSTANT, 10, 2},
        {KILN_POLICY_POLY, 5, 0.125},    {KILN_POLICY_POLY, 500, 0.125},
        {KILN_POLICY_POLY, 1000, 0},     {KILN_POLICY_STEPS, 99, 2},
        {KILN_POLICY_STEPS, 100, 0.2},   {KILN_POLICY_STEPS, 250, 0.2},
        {KILN_POLICY_STEPS, 300, 0.3},   {KILN_POLICY_STEP, 199, 0.2},
        {KILN_POLICY_STEP, 200, 0.02},   {KILN_POLICY_EXP, 11, 0x1p-10},
        {KILN_POLICY_SIGMOID, 100, 1},   {KILN_POLICY_SIGMOID, 102, 2 / (1 + M_E)},
        {KILN_POLICY_SGDR, 50, 1.5},     {KILN_POLICY_SGDR, 100, 1},
        {KILN_POLICY_SGDR, 200, 1.5},    {KILN_POLICY_SGDR, 300, 1},
        {KILN_POLICY_SGDR, 500, 1.5},
    };
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        s.policy = cases[i].policy;
        const double rate = kiln_rate_at(&s, 0, cases[i].step);
        assert_that(fabs(rate - cases[i].rate) < 1e-12, "case %d has the rate %g", i, rate);
    }
    s.policy = KILN_POLICY_RANDOM;
    double sum = 0;
    for (int step = 10; step < 4010; step++)
        sum += kiln_rate_at(&s, 3, step);
    assert_float_equal(sum / 4000, 2.0 / 5, 0.03);
}

static void sizes_change_every_ten_steps_and_are_largest_at_both_ends(void **)
{
    kiln_model model = {
        .info = {416, 320},
        .recipe = {.schedule.max_batches = 3000, .random = 1.4f, .resize_step = 32}};
    kiln_size previous = {};
    int smallest = 416, changes = 0;
    for (int step = 1; step <= 3000; step++) {
        const kiln_size size = kiln_size_at(&model, 1, step);
        assert_true(size.width % 32 == 0 && size.height % 32 == 0 && size.width <= 608 &&
                    size.height <= 480);
        if (step <= 10 || step > 2900) assert_true(size.width == 608 && size.height == 480);
        if (step % 10 != 1) assert_memory_equal(&size, &previous, sizeof size);
        changes += size.width != previous.width;
        smallest = KILN_MIN(smallest, size.width);
        previous = size;
    }
    assert_int_equal(smallest, 320);
    assert_true(changes > 200);
    model.recipe.random = 1;
    assert_int_equal(kiln_size_at(&model, 1, 1).width, 416);
}

static void weights_are_averaged_from_half_way_until_they_are_replaced(void **)
{
    kiln_recipe recipe = {.batch = 4, .ema_alpha = 0.99f, .schedule.max_batches = 20000};
    assert_int_equal(kiln_average_due(&recipe), 19000);
    assert_true(kiln_step_controls(&recipe, 0, 10000, 2).averaging == 0);
    assert_true(kiln_step_controls(&recipe, 0, 10001, 2).averaging == 1);
    assert_float_equal(kiln_step_controls(&recipe, 0, 19000, 2).averaging, 0.01, 1e-6);
    assert_true(kiln_step_controls(&recipe, 0, 19001, 2).averaging == 0);
    recipe.schedule.max_batches = 500;
    assert_int_equal(kiln_average_due(&recipe), 500);
    recipe.ema_alpha = 0;
    assert_int_equal(kiln_average_due(&recipe), 0);
    assert_true(kiln_step_controls(&recipe, 0, 400, 2).averaging == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_policy_gives_darknets_rate),
        cmocka_unit_test(sizes_change_every_ten_steps_and_are_largest_at_both_ends),
        cmocka_unit_test(weights_are_averaged_from_half_way_until_they_are_replaced),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
