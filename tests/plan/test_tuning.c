/* The tuning cache is remembered, and can never do harm. */
#include "plan/internal.h"
#include "plan/tuning_cache.h"
#include "support/devices.h"
#include "support/graphs.h"
#include "support/models.h"

#include <stdlib.h>
#include <sys/stat.h>

/* Plans one convolution, checks its result, and returns the tactic that was chosen. */
static kiln_tactic plan_and_check(kiln_device *device, kiln_tuning tuning)
{
    kiln_graph g;
    kiln_graph_init(&g);
    const kiln_value x = kiln_graph_input(&g, KILN_F32, KILN_SHAPE(1, 32, 12, 12));
    const kiln_value filters =
        kiln_keep_wide(&g, kiln_graph_input(&g, KILN_F32, KILN_SHAPE(32, 32, 3, 3)));
    kiln_graph_output(&g, kiln_conv(&g, x, filters, KILN_NONE, kiln_square_window(3, 1, 1), 1));
    /* A CPU's kernels for float32 are the stand-in's only rivals, as a GPU's for f16 are its most.
     */
    const kiln_dtype dtype = test_is_stand_in(device) ? KILN_F32 : KILN_F16;
    kiln_plan *plan = test_plan(&g, nullptr, device, (kiln_plan_options){dtype, false, tuning});
    kiln_random dice = test_dice(0, 0);
    test_values inputs = test_inputs_for(&g, &dice),
                expected = test_interpret(&g, nullptr, &inputs);
    test_values got = test_run_plan(plan, &g, device, &inputs);
    for (int64_t i = 0; i < kiln_count(got.at); i++)
        assert_true(fabs(kiln_load(got.at, i) - kiln_load(expected.at, i)) <
                    (dtype == KILN_F16 ? 0.05 : 1e-3));
    const kiln_tactic chosen = plan->steps.items[0].launch.tactic;
    test_values_release(&got);
    test_values_release(&expected);
    test_values_release(&inputs);
    kiln_plan_free(plan);
    kiln_graph_release(&g);
    return chosen;
}

static bool same_tactic(kiln_tactic a, kiln_tactic b)
{
    return a.kernel == b.kernel && memcmp(a.config, b.config, sizeof a.config) == 0;
}

static kiln_path use_cache_in(kiln_device *device, const char *folder)
{
    setenv("XDG_CACHE_HOME", test_scratch("%s", folder).text, 1);
    kiln_tuning_cache cache = {};
    kiln_tuning_cache_open(&cache, device);
    kiln_tuning_cache_close(&cache);
    return cache.path;
}

static void a_measurement_is_remembered(void **state)
{
    kiln_device *device = ((const test_devices *)*state)->at[1];
    const kiln_path file = use_cache_in(device, "remembered");
    plan_and_check(device, KILN_TUNE_CACHED);
    assert_false(kiln_is_file(file.text));
    const kiln_tactic measured = plan_and_check(device, KILN_TUNE_NOW);
    assert_true(kiln_is_file(file.text));
    assert_true(same_tactic(plan_and_check(device, KILN_TUNE_CACHED), measured));
}

static void an_entry_fits_only_its_own_call_and_tactic(void **state)
{
    kiln_device *device = ((const test_devices *)*state)->at[1];
    use_cache_in(device, "entries");
    const kiln_kernel kernel = {"some"};
    kiln_offers offers = {{{&kernel, {1}}, {&kernel, {2}}}, 2};
    kiln_call call = {KILN_OP_CONV,
                      .in = {kiln_view_dense(nullptr, KILN_F16, &KILN_SHAPE(1, 8, 4, 4))}};
    kiln_tuning_cache written = {}, read = {};
    kiln_tuning_cache_open(&written, device);
    kiln_tuning_cache_add(&written, &call, &offers.tactics[1]);
    kiln_tuning_cache_close(&written);

    int choice = 0;
    kiln_tuning_cache_open(&read, device);
    assert_true(kiln_tuning_cache_find(&read, &call, &offers, &choice) && choice == 1);
    offers.count = 1;
    assert_false(kiln_tuning_cache_find(&read, &call, &offers, &choice));
    offers.count = 2;
    call.in[0].dtype = KILN_BF16;
    assert_false(kiln_tuning_cache_find(&read, &call, &offers, &choice));
    kiln_tuning_cache_close(&read);
}

static void a_damaged_cache_is_harmless(void **state)
{
    kiln_device *device = ((const test_devices *)*state)->at[1];
    const kiln_path file = use_cache_in(device, "damaged");
    const char *name = strstr(file.text, "damaged");
    const kiln_tactic estimated = plan_and_check(device, KILN_TUNE_NEVER);
    plan_and_check(device, KILN_TUNE_NOW);
    size_t size;
    char *sound = test_read(file.text, &size);
    static const char noise[] = "\xff\xfe zz -1\n\n0\0 1e999 \r\nffffffffffffffffffffffff 1";
    for (size_t damage = 0; damage < 4; damage++) {
        if (damage)
            test_write_bytes(name, sound, size * (damage - 1) / 3);
        else
            test_write_bytes(name, noise, sizeof noise);
        assert_true(same_tactic(plan_and_check(device, KILN_TUNE_CACHED), estimated));
        const kiln_tactic measured = plan_and_check(device, KILN_TUNE_NOW);
        assert_true(same_tactic(plan_and_check(device, KILN_TUNE_CACHED), measured));
    }
    free(sound);
}

/* The superuser ignores permissions, but not a file where a folder should be. */
static void an_unwritable_cache_is_harmless(void **state)
{
    kiln_device *device = ((const test_devices *)*state)->at[1];
    assert_int_equal(mkdir(test_scratch("locked").text, 0555), 0);
    use_cache_in(device, "locked");
    plan_and_check(device, KILN_TUNE_NOW);
    test_write("blocked", "");
    const kiln_path file = use_cache_in(device, "blocked");
    plan_and_check(device, KILN_TUNE_NOW);
    assert_false(kiln_is_file(file.text));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_measurement_is_remembered),
        cmocka_unit_test(an_entry_fits_only_its_own_call_and_tactic),
        cmocka_unit_test(a_damaged_cache_is_harmless),
        cmocka_unit_test(an_unwritable_cache_is_harmless),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
