/* A sequential model's files, resumption, dropout, summary and refusals. */
#include "support/devices.h"

#include <kiln/layers.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 21, FEATURES = 6 };

static const kiln_layer_spec layers[] = {
    {KILN_LAYER_SCALE, .value = 0.3f},
    {KILN_LAYER_DENSE, 8, .no_bias = true},
    {KILN_LAYER_BATCH_NORM},
    {KILN_LAYER_RELU},
    {KILN_LAYER_DROPOUT, .value = 0.25f},
    {KILN_LAYER_DENSE, 2},
};

static const kiln_fit_options usual = {.optimiser = {KILN_ADAM, 0.05},
                                       .schedule = {KILN_RATE_PLATEAU, 2, 0.5},
                                       .epochs = 12,
                                       .batch = 8,
                                       .seed = 5,
                                       .tuning = KILN_TUNE_NEVER};

typedef struct task {
    kiln_sequential *model;
    kiln_tensor *x, *t;
    kiln_examples examples;
} task;

static task task_on(kiln_device *device, kiln_dtype dtype, int layer_count)
{
    kiln_error err;
    task t;
    assert_ok(kiln_sequential_create(device, dtype, KILN_SHAPE(FEATURES), layers, layer_count, 1,
                                     &t.model, &err));
    assert_ok(kiln_tensor_create(device, KILN_F32, KILN_SHAPE(SAMPLES, FEATURES), &t.x, &err));
    assert_ok(kiln_tensor_create(device, KILN_U8, KILN_SHAPE(SAMPLES), &t.t, &err));
    assert_ok(kiln_tensor_fill_uniform(t.x, -1, 1, 2, &err));
    assert_ok(kiln_tensor_fill_bernoulli(t.t, 0.5, 3, &err));
    t.examples = (kiln_examples){t.x, t.t};
    return t;
}

static void release(task *t)
{
    kiln_sequential_free(t->model);
    kiln_tensor_free(t->x);
    kiln_tensor_free(t->t);
}

static double loss_of(kiln_sequential *model, const task *t)
{
    kiln_error err;
    kiln_metrics metrics;
    assert_ok(kiln_sequential_evaluate(model, t->examples, KILN_CROSS_ENTROPY, 0, &metrics, &err));
    return metrics.loss;
}

static void a_saved_model_comes_back_the_same(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    const kiln_path path = test_scratch("model.safetensors");
    for (int run = 0; run < 2 * devices->count; run++) {
        kiln_device *device = devices->at[run / 2];
        task t = task_on(device, run % 2 ? KILN_F64 : KILN_F32, KILN_LENGTH(layers));
        const double before = loss_of(t.model, &t);
        assert_ok(kiln_sequential_fit(t.model, t.examples, &usual, nullptr, &err));
        assert_true(loss_of(t.model, &t) < before);
        assert_ok(kiln_sequential_save(t.model, path.text, &err));
        kiln_sequential *again;
        assert_ok(kiln_sequential_load(path.text, device, &again, &err));
        assert_true(loss_of(again, &t) == loss_of(t.model, &t));
        kiln_sequential_free(again);
        assert_ok(kiln_tensors_save(path.text, &(kiln_named_tensor){"x", t.x}, 1, &err));
        assert_fails(kiln_sequential_load(path.text, device, &again, &err), KILN_BAD_FILE,
                     "does not describe");
        assert_null(again);
        release(&t);
    }
}

static bool stop_halfway(void *, const kiln_epoch *epoch)
{
    return epoch->epoch != epoch->epochs / 2;
}

static void a_resumed_fit_ends_as_an_unbroken_one(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    for (int d = 0; d < devices->count; d++) {
        task t[3];
        for (int i = 0; i < 3; i++)
            t[i] = task_on(devices->at[d], KILN_F64, KILN_LENGTH(layers));
        kiln_fit_options options = usual;
        options.validation = t[0].examples;
        options.optimiser.rate = 0.5;
        kiln_epoch whole, last;
        assert_ok(kiln_sequential_fit(t[0].model, t[0].examples, &options, &whole, &err));
        assert_true(whole.rate < options.optimiser.rate);
        assert_true(fabs(whole.validation.loss - loss_of(t[0].model, &t[0])) < 1e-14);

        const kiln_path folder = test_scratch("fit%d", d);
        options.folder = folder.text;
        options.on_epoch = stop_halfway;
        assert_ok(kiln_sequential_fit(t[1].model, t[1].examples, &options, &last, &err));
        assert_int_equal(last.epoch, options.epochs / 2);
        assert_fails(kiln_sequential_fit(t[2].model, t[2].examples, &options, nullptr, &err),
                     KILN_INVALID, "already holds");
        options.resume = true;
        assert_ok(kiln_sequential_fit(t[2].model, t[2].examples, &options, &last, &err));
        assert_true(last.rate == whole.rate && last.validation.loss == whole.validation.loss);

        char *log;
        size_t size;
        int lines = 0;
        assert_ok(kiln_file_read(test_scratch("fit%d/log.jsonl", d).text, &log, &size, &err));
        for (const char *at = log; (at = strstr(at, "\"valid_loss\":")); at++)
            lines++;
        assert_int_equal(lines, options.epochs);
        free(log);
        options.batch++;
        assert_fails(kiln_sequential_fit(t[2].model, t[2].examples, &options, nullptr, &err),
                     KILN_INVALID, "3 batches of 8");
        for (int i = 0; i < 3; i++)
            release(&t[i]);
    }
}

/* With no learning to speak of, the training loss differs from the evaluated one only by chance. */
static double excess_loss(kiln_device *device, float dropped)
{
    kiln_error err;
    task t = task_on(device, KILN_F64, 1);
    const kiln_layer_spec own[] = {{KILN_LAYER_DROPOUT, .value = dropped}, {KILN_LAYER_DENSE, 2}};
    kiln_sequential *model;
    assert_ok(
        kiln_sequential_create(device, KILN_F64, KILN_SHAPE(FEATURES), own, 2, 0, &model, &err));
    const kiln_fit_options options = {.optimiser.rate = 1e-300, .batch = 4};
    kiln_epoch last;
    assert_ok(kiln_sequential_fit(model, t.examples, &options, &last, &err));
    const double excess = last.training.loss - loss_of(model, &t);
    kiln_sequential_free(model);
    release(&t);
    return excess;
}

static void an_epoch_takes_each_sample_once_and_only_training_drops(void **state)
{
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++) {
        assert_true(fabs(excess_loss(devices->at[d], 0)) < 1e-14);
        assert_true(fabs(excess_loss(devices->at[d], 0.8f)) > 1e-2);
    }
}

typedef struct worker {
    task task;
    kiln_epoch last;
    kiln_status status;
} worker;

static void *work(void *argument)
{
    worker *w = argument;
    w->status = kiln_sequential_fit(w->task.model, w->task.examples, &usual, &w->last, nullptr);
    return nullptr;
}

static void two_models_fit_in_two_threads(void **)
{
    kiln_error err;
    worker workers[2];
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        kiln_device *device;
        assert_ok(kiln_device_open("cpu", 1, &device, &err));
        workers[i].task = task_on(device, KILN_F32, KILN_LENGTH(layers));
        kiln_device_free(device);
        assert_int_equal(pthread_create(&threads[i], nullptr, work, &workers[i]), 0);
    }
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], nullptr);
        assert_int_equal(workers[i].status, KILN_OK);
        release(&workers[i].task);
    }
    assert_true(workers[0].last.training.loss == workers[1].last.training.loss);
}

static void the_summary_counts_parameters(void **state)
{
    task t = task_on(((test_devices *)*state)->at[0], KILN_F64, KILN_LENGTH(layers));
    int count;
    const kiln_layer_info *info = kiln_sequential_layers(t.model, &count);
    assert_int_equal(count, KILN_LENGTH(layers));
    assert_true(info[1].parameters == 48 && info[1].flops == 96 && info[1].output.rank == 2);
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    kiln_sequential_summary(t.model, stream);
    fclose(stream);
    test_contains(text, "98 parameters of f64", __FILE__, __LINE__);
    free(text);
    release(&t);
}

static void faulty_layers_are_named(void **state)
{
    static const struct {
        kiln_layer_spec spec;
        const char *message;
    } faults[] = {
        {{KILN_LAYER_DENSE, 3}, "layer 0 (dense): it takes a vector"},
        {{KILN_LAYER_CONV, .size = 3}, "needs a number of outputs"},
        {{KILN_LAYER_CONV, 4}, "needs a size"},
        {{KILN_LAYER_CONV, 4, 3, .groups = 2}, "2 groups"},
        {{KILN_LAYER_CONV, 4, 9}, "layer 0 (conv)"},
        {{KILN_LAYER_MAX_POOL, .size = 2, .pad = 2}, "padding"},
        {{KILN_LAYER_UPSAMPLE, .size = -2}, "-2 is not from 0"},
        {{KILN_LAYER_DROPOUT, .value = 1}, "probability"},
        // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
        {{(kiln_layer_type)99}, "no such type"},
    };
    kiln_error err;
    kiln_sequential *model;
    for (int i = 0; i < KILN_LENGTH(faults); i++)
        assert_fails(kiln_sequential_create(((test_devices *)*state)->at[0], KILN_F32,
                                            KILN_SHAPE(3, 5, 5), &faults[i].spec, 1, 0, &model,
                                            &err),
                     KILN_INVALID, faults[i].message);
}

static void faulty_fits_are_refused(void **state)
{
    kiln_error err;
    task t = task_on(((test_devices *)*state)->at[0], KILN_F32, KILN_LENGTH(layers));
    assert_fails(kiln_sequential_fit(t.model, (kiln_examples){t.t, t.t}, &usual, nullptr, &err),
                 KILN_INVALID, "the inputs are 21, not 21 samples of 6");
    assert_fails(kiln_sequential_fit(t.model, (kiln_examples){t.x}, &usual, nullptr, &err),
                 KILN_INVALID, "no targets");
    assert_fails(kiln_sequential_fit(t.model, t.examples,
                                     &(kiln_fit_options){.optimiser.momentum = 1}, nullptr, &err),
                 KILN_INVALID, "momentum");
    assert_ok(kiln_tensor_fill(t.x, NAN, &err));
    assert_fails(kiln_sequential_fit(t.model, t.examples, &usual, nullptr, &err), KILN_NOT_FINITE,
                 "epoch 1");
    assert_fails(kiln_sequential_save(t.model, test_scratch("nan").text, &err), KILN_NOT_FINITE,
                 "diverged");
    assert_ok(kiln_tensor_fill(t.t, 2, &err));
    assert_fails(kiln_sequential_fit(t.model, t.examples, &usual, nullptr, &err), KILN_INVALID,
                 "sample 0 has the target 2");
    release(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_saved_model_comes_back_the_same),
        cmocka_unit_test(a_resumed_fit_ends_as_an_unbroken_one),
        cmocka_unit_test(an_epoch_takes_each_sample_once_and_only_training_drops),
        cmocka_unit_test(two_models_fit_in_two_threads),
        cmocka_unit_test(the_summary_counts_parameters),
        cmocka_unit_test(faulty_layers_are_named),
        cmocka_unit_test(faulty_fits_are_refused),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
