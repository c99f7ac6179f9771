/* Compiled networks on tensors, and stopping a device's work. */
#include "support/devices.h"
#include "support/models.h"

#include <kiln/classify.h>

static const char cfg[] = "[net]\nwidth=8\nheight=8\nchannels=3\n"
                          "[convolutional]\nfilters=8\nsize=3\npad=1\nactivation=leaky\n"
                          "[convolutional]\nfilters=5\nsize=1\nactivation=linear\n"
                          "[avgpool]\n";

static kiln_model *random_model(void)
{
    return test_model(cfg, (kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL});
}

/* Runs layer 1 twice on a channels-last f64 input of values up to `scale`. */
static void assert_runs_as_on_the_cpu(const test_devices *devices, double scale, double tolerance)
{
    kiln_error err;
    kiln_model *model = random_model();
    kiln_tensor *expected[2] = {nullptr};
    for (int d = 0; d < devices->count; d++) {
        kiln_device *device = devices->at[d];
        kiln_tensor *stored, *input;
        kiln_network *network;
        assert_ok(kiln_tensor_create(device, KILN_F64, KILN_SHAPE(2, 20, 24, 3), &stored, &err));
        assert_ok(kiln_tensor_transpose(stored, (int[]){0, 3, 1, 2}, &input, &err));
        assert_ok(kiln_network_create(model, device, nullptr, KILN_SHAPE(2, 3, 20, 24), 1, &network,
                                      &err));
        for (int seed = 0; seed < 2; seed++) {
            kiln_tensor *output;
            kiln_comparison c;
            assert_ok(kiln_tensor_fill_uniform(stored, 0, scale, seed, &err));
            assert_ok(
                kiln_tensor_create(device, KILN_F32, KILN_SHAPE(2, 5, 20, 24), &output, &err));
            assert_ok(kiln_network_run(network, input, output, &err));
            if (d == 0)
                assert_ok(kiln_tensor_cast(output, nullptr, KILN_F32, &expected[seed], &err));
            assert_ok(kiln_tensor_compare(output, expected[0], 0, tolerance * scale, &c, &err));
            assert_int_equal(c.mismatches > 0, seed > 0);
            assert_ok(kiln_tensor_compare(output, expected[seed], 0, tolerance * scale, &c, &err));
            assert_that(!c.mismatches, "%s: %g", devices->names[d], c.largest_difference);
            kiln_tensor_free(output);
        }
        assert_fails(kiln_network_run(network, input, input, &err), KILN_INVALID, "differ");
        kiln_network_free(network);
        kiln_tensor_free(input);
        kiln_tensor_free(stored);
    }
    kiln_tensor_free(expected[0]);
    kiln_tensor_free(expected[1]);
    kiln_model_free(model);
}

static void a_network_runs_again_on_tensors_of_any_layout(void **state)
{
    assert_runs_as_on_the_cpu(*state, 1, 1e-2);
}

static void an_input_too_large_for_f16_runs_in_f32(void **state)
{
    assert_runs_as_on_the_cpu(*state, 1e6, 1e-5);
}

static bool is_used_up(void *batches)
{
    return (*(int *)batches)-- == 0;
}

static void a_watcher_stops_work_between_batches(void **state)
{
    kiln_error err;
    kiln_device *cpu = ((test_devices *)*state)->at[0];
    kiln_model *model = random_model();
    kiln_classifier *classifier;
    assert_ok(kiln_classifier_create(model, cpu, nullptr, &classifier, &err));
    uint8_t pixel[3] = {};
    const kiln_image images[] = {{1, 1, pixel}, {1, 1, pixel}};
    kiln_guess best[] = {{.class_id = -1}, {.class_id = -1}};
    int batches = 1;
    kiln_device_watch(cpu, is_used_up, &batches);
    assert_fails(kiln_classify(classifier, images, 2, 1, best, &err), KILN_STOPPED, "stopped");
    assert_true(best[0].class_id >= 0 && best[1].class_id == -1);
    kiln_device_watch(cpu, nullptr, nullptr);
    assert_ok(kiln_classify(classifier, images, 2, 1, best, &err));
    assert_int_equal(best[1].class_id, best[0].class_id);
    kiln_classifier_free(classifier);
    kiln_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_network_runs_again_on_tensors_of_any_layout),
        cmocka_unit_test(an_input_too_large_for_f16_runs_in_f32),
        cmocka_unit_test(a_watcher_stops_work_between_batches),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
