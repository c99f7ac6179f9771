/* Fits that ranks share, against the same fits by each rank alone. CTest starts this under mpirun;
 * one process with KILN_COLLECTIVE=nccl and a GPU runs it too. */
#include "support/devices.h"
#include "train/ranks.h"
#include "train/sequential/model.h"

#include <math.h>
#include <stdlib.h>

enum { FEATURES = 5, GROUP = 4, MOST_RANKS = 8 };

static kiln_ranks *ranks;

typedef struct task {
    kiln_dtype dtype;
    const kiln_layer_spec *layers;
    int layer_count, samples;
    int period; /* after which the samples repeat */
    kiln_fit_options options;
} task;

/* Only rank 0's first weights may count, so the others start from other seeds. */
static kiln_status fit(const task *t, kiln_device *device, kiln_sequential **model,
                       kiln_epoch *last, kiln_error *err)
{
    float x[GROUP * MOST_RANKS][FEATURES], y[GROUP * MOST_RANKS];
    for (int n = 0; n < t->samples; n++) {
        y[n] = (float)(n % t->period % 2);
        for (int f = 0; f < FEATURES; f++)
            x[n][f] = sinf((float)(n % t->period * 7 + f * f));
    }
    kiln_tensor *inputs, *targets;
    KILN_TRY(kiln_tensor_create(device, KILN_F32, KILN_SHAPE(t->samples, FEATURES), &inputs, err));
    KILN_TRY(kiln_tensor_create(device, KILN_F32, KILN_SHAPE(t->samples), &targets, err));
    KILN_TRY(kiln_tensor_write(inputs, KILN_F32, x, err));
    KILN_TRY(kiln_tensor_write(targets, KILN_F32, y, err));
    KILN_TRY(kiln_sequential_create(device, t->dtype, KILN_SHAPE(FEATURES), t->layers,
                                    t->layer_count, kiln_rank(t->options.ranks), model, err));
    kiln_fit_options options = t->options;
    options.validation = (kiln_examples){inputs, targets};
    options.precision = KILN_PRECISION_F32;
    options.tuning = KILN_TUNE_NEVER;
    const kiln_status status = kiln_sequential_fit(*model, options.validation, &options, last, err);
    kiln_tensor_free(inputs);
    kiln_tensor_free(targets);
    return status ? status : kiln_params_fetch(&(*model)->params, err);
}

/* Running variances are left out: they are over one less than a rank's samples. */
static void check_same_weights(kiln_params *got, kiln_params *wanted, double tolerance)
{
    for (int p = 0; p < (int)got->list.count; p++) {
        if (strstr(got->list.items[p].name, "variance")) continue;
        const kiln_view a = kiln_params_view(got, got->host, p),
                        b = kiln_params_view(wanted, wanted->host, p);
        for (int64_t i = 0; i < kiln_count(&a); i++)
            assert_that(fabs(kiln_load(&a, i) - kiln_load(&b, i)) <= tolerance, "%s has %g, not %g",
                        got->list.items[p].name, kiln_load(&a, i), kiln_load(&b, i));
    }
}

static void check_as_alone(task t, const test_devices *devices, bool validates_alike)
{
    kiln_error err;
    const double tolerance = t.dtype == KILN_F64 ? 1e-12 : 1e-5;
    for (int d = 0; d < devices->count; d++) {
        if (kiln_ranks_transport(ranks) == KILN_OVER_NCCL && !devices->at[d]->backend->collective)
            continue;
        kiln_sequential *models[2] = {};
        kiln_epoch last[2];
        for (int shared = 0; shared < 2; shared++) {
            t.options.ranks = shared ? ranks : nullptr;
            assert_ok(fit(&t, devices->at[d], &models[shared], &last[shared], &err));
        }
        check_same_weights(&models[1]->params, &models[0]->params, tolerance);
        assert_true(fabs(last[1].training.loss - last[0].training.loss) <= tolerance);
        assert_true(last[1].training.accuracy == last[0].training.accuracy);
        if (validates_alike)
            assert_true(fabs(last[1].validation.loss - last[0].validation.loss) <= tolerance);
        kiln_sequential_free(models[0]);
        kiln_sequential_free(models[1]);
    }
}

static const kiln_layer_spec dropping[] = {{KILN_LAYER_DENSE, 8},
                                           {KILN_LAYER_TANH},
                                           {KILN_LAYER_DROPOUT, .value = 0.25f},
                                           {KILN_LAYER_DENSE, 2}};

/* Batches of 7 divide unevenly, and the last, of one sample, leaves ranks with nothing to do. */
static task uneven_task(kiln_dtype dtype)
{
    const kiln_fit_options options = {
        .optimiser = {KILN_ADAMW, 0.02}, .epochs = 3, .batch = 7, .seed = 4};
    return (task){dtype, dropping, KILN_LENGTH(dropping), 22, 22, options};
}

static void ranks_take_the_steps_of_one_process(void **state)
{
    check_as_alone(uneven_task(KILN_F64), *state, true);
    check_as_alone(uneven_task(KILN_F32), *state, true);
}

/* Every rank gets the same samples, so its statistics are those of the whole batch. */
static void running_statistics_follow_the_mean_over_ranks(void **state)
{
    static const kiln_layer_spec layers[] = {
        {KILN_LAYER_DENSE, 8}, {KILN_LAYER_BATCH_NORM}, {KILN_LAYER_TANH}, {KILN_LAYER_DENSE, 2}};
    const int samples = GROUP * kiln_rank_count(ranks);
    const kiln_fit_options options = {
        .optimiser = {KILN_SGD, 0.1}, .epochs = 4, .batch = samples, .in_order = true};
    check_as_alone((task){KILN_F64, layers, KILN_LENGTH(layers), samples, GROUP, options}, *state,
                   false);
}

static bool until_the_last_rank_tires(void *, const kiln_epoch *epoch)
{
    return kiln_rank(ranks) + 1 < kiln_rank_count(ranks) || epoch->epoch != 2;
}

static void any_rank_stops_a_fit_that_all_resume(void **state)
{
    const test_devices *devices = *state;
    kiln_device *device = devices->at[devices->count - 1];
    kiln_error err;
    kiln_path folder = test_scratch("fit");
    assert_ok(kiln_ranks_spread(ranks, &folder, sizeof folder, &err));
    task t = uneven_task(KILN_F64);
    kiln_sequential *whole = nullptr, *first = nullptr, *resumed = nullptr;
    kiln_epoch last;
    assert_ok(fit(&t, device, &whole, &last, &err));
    t.options.ranks = ranks;
    t.options.folder = folder.text;
    t.options.on_epoch = until_the_last_rank_tires;
    assert_ok(fit(&t, device, &first, &last, &err));
    assert_int_equal(last.epoch, 2);
    t.options.resume = true;
    assert_ok(fit(&t, device, &resumed, &last, &err));
    check_same_weights(&resumed->params, &whole->params, 1e-12);
    kiln_sequential_free(whole);
    kiln_sequential_free(first);
    kiln_sequential_free(resumed);
}

/* It comes last, as ranks do not recover. */
static void a_failure_on_one_rank_reaches_all(void **state)
{
    if (kiln_rank_count(ranks) == 1) skip();
    kiln_error err;
    task t = uneven_task(KILN_F32);
    t.options.ranks = ranks;
    t.samples -= kiln_rank(ranks) == 1;
    kiln_sequential *model = nullptr;
    assert_fails(fit(&t, ((const test_devices *)*state)->at[0], &model, nullptr, &err),
                 KILN_INVALID, "rank 1: it has 21 samples in batches of 7, but rank 0 has 22");
    kiln_sequential_free(model);
}

int main(void)
{
    kiln_error err;
    if (kiln_ranks_join(&ranks, &err)) return fprintf(stderr, "%s\n", err.message), 1;
    if (!ranks || kiln_rank_count(ranks) > MOST_RANKS) return TEST_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_take_the_steps_of_one_process),
        cmocka_unit_test(running_statistics_follow_the_mean_over_ranks),
        cmocka_unit_test(any_rank_stops_a_fit_that_all_resume),
        cmocka_unit_test(a_failure_on_one_rank_reaches_all),
    };
    const int failed = cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
    kiln_ranks_leave(ranks);
    return failed;
}
