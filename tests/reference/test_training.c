/* Five steps of training must give Darknet's weights, losses and rates. */
#include "support/devices.h"
#include "support/models.h"

#include <kiln/train.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEPS = 5, HEADER_FLOATS = 5 };

typedef struct record {
    int stop_after;
    double losses[STEPS], rates[STEPS];
} record;

static bool note_step(void *context, const kiln_progress *progress)
{
    record *r = context;
    r->losses[progress->step - 1] = progress->loss;
    r->rates[progress->step - 1] = progress->rate;
    return progress->step < r->stop_after;
}

static void check_weights(const char *saved, const char *expected)
{
    size_t size, expected_size;
    float *got = (float *)test_read(saved, &size),
          *wanted = (float *)test_read(expected, &expected_size);
    assert_int_equal(size, expected_size);
    for (size_t i = HEADER_FLOATS; i < size / sizeof *got; i++)
        assert_that(fabsf(got[i] - wanted[i]) <= 2e-5f, "float %zu of %s is %g, not %g", i, saved,
                    got[i], wanted[i]);
    free(got);
    free(wanted);
}

static void check_losses(const record *r)
{
    char *table = test_read("loss.tsv", nullptr), *next = strchr(table, '\n');
    for (int i = 0; i < r->stop_after; i++) {
        assert_int_equal(strtol(next, &next, 10), i + 1);
        const double loss = strtod(next, &next), rate = strtod(next, &next);
        assert_that(fabs(r->losses[i] / loss - 1) <= 1e-4 && fabs(r->rates[i] / rate - 1) <= 1e-4,
                    "step %d has loss %g and rate %g, not %g and %g", i + 1, r->losses[i],
                    r->rates[i], loss, rate);
    }
    free(table);
}

static void check_run(const char *name, kiln_device *device, const char *device_name, int steps)
{
    kiln_error err;
    kiln_dataset *dataset;
    assert_ok(kiln_dataset_open("obj.data", nullptr, &dataset, &err));
    const kiln_path folder = test_scratch("%s/%s/%d", name, device_name, steps);
    record r = {steps};
    const kiln_train_options options = {"net.cfg",
                                        "start.weights",
                                        folder.text,
                                        .precision = KILN_PRECISION_F32,
                                        .on_progress = note_step,
                                        .context = &r};
    kiln_progress last;
    assert_ok(kiln_train(dataset, device, &options, &last, &err));
    kiln_dataset_free(dataset);
    assert_int_equal(last.step, steps);
    check_losses(&r);
    check_weights(test_scratch("%s/%s/%d/model.weights", name, device_name, steps).text,
                  steps == 1 ? "step1.weights" : "step5.weights");
}

static void trains_as_darknet_does(void **state)
{
    const char *name = *state;
    assert_int_equal(chdir(test_data("expected/train/%s", name).text), 0);
    test_devices devices = test_open_devices(true);
    for (int d = 0; d < devices.count; d++) {
        check_run(name, devices.at[d], devices.names[d], 1);
        check_run(name, devices.at[d], devices.names[d], STEPS);
    }
    test_close_devices(&devices);
}

int main(void)
{
    if (!test_has_data()) return TEST_SKIPPED;
    /* The cases name their files from their own folders. */
    kiln_path data;
    if (!realpath(test_data(".").text, data.text)) return 1;
    setenv("KILN_TEST_DATA", data.text, 1);
#define CASE(name)                                                                                 \
    {                                                                                              \
        #name, trains_as_darknet_does, .initial_state = #name                                      \
    }
    const struct CMUnitTest tests[] = {CASE(mse_no_bn), CASE(mse_bn), CASE(ciou_no_bn),
                                       CASE(ciou_new_coords_bn)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
