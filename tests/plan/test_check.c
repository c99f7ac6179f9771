/* The check of a plan's kernels must find a wrong one, and blame no other. */
#include "plan/benchmark.h"
#include "plan/check.h"
#include "plan/internal.h"
#include "support/devices.h"

#include <math.h>

/* Spoils the last value: a little, or with a NaN. */
static kiln_status run_wrongly(void *, const kiln_launch *launch, kiln_error *)
{
    kiln_reference(&launch->call, 0, launch->call.items);
    float *last = (float *)launch->call.out[0].data + kiln_count(launch->call.out) - 1;
    *last = launch->tactic.config[0] ? NAN : *last + 1e-4f;
    return KILN_OK;
}

static void one_wrong_value_fails_its_step_alone(void **state)
{
    kiln_error err;
    kiln_graph g;
    kiln_graph_init(&g);
    const kiln_value x = kiln_graph_input(&g, KILN_F32, KILN_SHAPE(2, 32, 6, 6));
    const kiln_value y = kiln_apply(&g, x, (kiln_activation){KILN_TANH});
    kiln_graph_output(&g, kiln_pool(&g, KILN_MEAN, y, kiln_square_window(2, 2, 0)));
    kiln_plan *plan = nullptr;
    kiln_device *cpu = ((test_devices *)*state)->at[0];
    assert_ok(kiln_plan_on_noise(&g, nullptr, cpu, &(kiln_plan_options){}, &plan, &err));

    static const kiln_kernel wrong = {.name = "wrong", .run = run_wrongly};
    for (int gives_nan = 0; gives_nan < 2; gives_nan++) {
        plan->steps.items[0].launch.tactic = (kiln_tactic){&wrong, {gives_nan}};
        kiln_timing found = {};
        assert_ok(kiln_plan_check(plan, &found, &err));
        assert_int_equal(found.check_count, 2);
        assert_false(found.checks[0].passed);
        assert_int_equal(found.checks[0].wrong, 1);
        assert_true(found.checks[0].error > 1);
        assert_true(found.checks[1].passed);
        kiln_timing_free(&found);
    }
    kiln_plan_free(plan);
    kiln_graph_release(&g);
}

static void every_device_passes_in_its_own_types(void **state)
{
    kiln_error err;
    const test_devices *devices = *state;
    const kiln_path file =
        test_write("chain.dnnmark", "[DNNMark]\nrun_mode=composed\n"
                                    "[Convolution]\nname=a\nn=4\nc=3\nh=6\nw=5\nnum_output=10\n"
                                    "[BatchNorm]\nname=b\nprevious_layer=a\n"
                                    "[Activation]\nname=c\nprevious_layer=b\n"
                                    "[LRN]\nname=d\nprevious_layer=c\n"
                                    "[Pooling]\nname=e\nprevious_layer=d\n"
                                    "[Dropout]\nname=f\nprevious_layer=e\n"
                                    "[Bypass]\nname=g\nprevious_layer=f\n"
                                    "[FullyConnected]\nname=h\nprevious_layer=g\nnum_output=5\n"
                                    "[Softmax]\nprevious_layer=h\n");
    for (int d = 0; d < devices->count; d++) {
        const bool narrows = devices->at[d]->backend->narrows;
        for (int p = KILN_PRECISION_F32; p <= (narrows ? KILN_PRECISION_BF16 : KILN_PRECISION_F32);
             p++) {
            const kiln_dnnmark_options options = {{.precision = p}, .backward = true};
            kiln_timing found;
            assert_ok(kiln_time_dnnmark(file.text, devices->at[d], &options, KILN_CHECK_KERNELS,
                                        &found, &err));
            assert_true(found.check_count > 9);
            for (const kiln_kernel_check *c = found.checks; c < found.checks + found.check_count;
                 c++)
                assert_that(c->passed, "%s on %s in %s errs by %g tolerances", c->label.op,
                            devices->names[d], kiln_dtype_name(found.dtype), c->error);
            kiln_timing_free(&found);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_wrong_value_fails_its_step_alone),
        cmocka_unit_test(every_device_passes_in_its_own_types),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
