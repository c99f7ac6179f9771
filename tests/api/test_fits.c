/* Whole fits against PyTorch's: every layer without chance in it, loss, optimiser and schedule.
 * make_torch_fits.py has the other half of each case. */
#include "support/devices.h"
#include "train/sequential/model.h"

#include <kiln/readers.h>
#include <math.h>

enum { SAMPLES = 11, BATCH = 4, EPOCHS = 6, MOST_ELEMENTS = 1024, RESULTS = 5 };

typedef struct network {
    kiln_shape sample;
    int count;
    kiln_layer_spec layers[8];
} network;

static const network mlp = {
    {1, {5}}, 3, {{KILN_LAYER_DENSE, 7}, {KILN_LAYER_TANH}, {KILN_LAYER_DENSE, 3}}};
static const network cnn = {{3, {2, 4, 6}},
                            6,
                            {{KILN_LAYER_CONV, 4, 3, .pad = 1, .no_bias = true},
                             {KILN_LAYER_BATCH_NORM},
                             {KILN_LAYER_RELU, .value = 0.125f},
                             {KILN_LAYER_MAX_POOL, .size = 2},
                             {KILN_LAYER_FLATTEN},
                             {KILN_LAYER_DENSE, 3}}};
static const network pixels = {{3, {2, 4, 6}},
                               5,
                               {{KILN_LAYER_CONV, 4, 3, 2, 1, .groups = 2},
                                {KILN_LAYER_GELU},
                                {KILN_LAYER_UPSAMPLE, .size = 2},
                                {KILN_LAYER_MEAN_POOL, .size = 3, 1, 1},
                                {KILN_LAYER_CONV, 3, 1}}};
static const network smooth = {{3, {2, 4, 6}},
                               6,
                               {{KILN_LAYER_CONV, 4, 3},
                                {KILN_LAYER_SWISH},
                                {KILN_LAYER_MISH},
                                {KILN_LAYER_SIGMOID},
                                {KILN_LAYER_GLOBAL_MEAN_POOL},
                                {KILN_LAYER_SOFTMAX}}};

static const struct {
    const network *network;
    kiln_fit_options options;
} cases[] = {
    {&mlp, {KILN_CROSS_ENTROPY, {KILN_SGD}}},
    {&mlp, {KILN_MEAN_SQUARED_ERROR, {KILN_SGD, 0.1, 0.9, .weight_decay = 0.05}}},
    {&mlp, {KILN_BINARY_CROSS_ENTROPY, {KILN_ADAGRAD, .weight_decay = 0.05}}},
    {&mlp, {KILN_HINGE, {KILN_RMSPROP}}},
    {&mlp, {KILN_CROSS_ENTROPY, {KILN_RMSPROP, 0, 0.5, 0.9, 1e-3}}},
    {&mlp, {KILN_CROSS_ENTROPY, {KILN_ADAM, .weight_decay = 0.05}}},
    {&mlp, {KILN_CROSS_ENTROPY, {KILN_ADAMW, 0.05}}},
    {&cnn, {KILN_CROSS_ENTROPY, {KILN_ADAM, 0.01, 0.8, 0.9}, {KILN_RATE_STEP, 2, 0.5}}},
    {&pixels, {KILN_CROSS_ENTROPY, {KILN_SGD, 0.2}, {KILN_RATE_COSINE, .minimum = 0.01}}},
    {&pixels, {KILN_MEAN_SQUARED_ERROR, {KILN_SGD, 0.2}, {KILN_RATE_LINEAR, .warm_up_steps = 4}}},
    {&smooth, {KILN_MEAN_SQUARED_ERROR, {KILN_SGD, 1e-6}, {KILN_RATE_PLATEAU, 2, 0.5, 3e-7}}},
    {&smooth, {KILN_MEAN_SQUARED_ERROR, {KILN_ADAM, 0.05}}},
};

static double wave(int i, int phase)
{
    return floor(32 * sin(i * i + phase)) / 64;
}

static double target(kiln_loss loss, int i)
{
    const int label = i * 7 / 5 % 3;
    const double value = wave(i, 50);
    if (loss == KILN_CROSS_ENTROPY) return label;
    if (loss == KILN_HINGE) return value > 0 ? 1 : -1;
    return loss == KILN_BINARY_CROSS_ENTROPY ? value + 0.5 : value;
}

static void set_filters(kiln_params *params)
{
    double values[MOST_ELEMENTS];
    for (int p = 0, phase = 1; p < (int)params->list.count; p++) {
        if (params->list.items[p].role != KILN_PARAM_WEIGHT) continue;
        const kiln_view to = kiln_params_view(params, params->host, p),
                        from = kiln_view_dense(values, KILN_F64, &to.shape);
        for (int i = 0; i < kiln_count(&to); i++)
            values[i] = wave(i, phase);
        kiln_view_copy(&to, &from);
        phase++;
    }
}

static kiln_tensor *samples_of(kiln_device *device, kiln_shape sample, const double *values)
{
    kiln_error err;
    kiln_tensor *tensor;
    assert_ok(
        kiln_tensor_create(device, KILN_F32, kiln_map_shape(SAMPLES, &sample), &tensor, &err));
    assert_ok(kiln_tensor_write(tensor, KILN_F64, values, &err));
    return tensor;
}

static void run_case(int number, kiln_device *device, kiln_dtype dtype, kiln_precision precision,
                     double *results)
{
    kiln_error err;
    const network *n = cases[number].network;
    kiln_fit_options options = cases[number].options;
    options.epochs = EPOCHS;
    options.batch = BATCH;
    options.in_order = true;
    options.precision = precision;
    kiln_sequential *model;
    assert_ok(
        kiln_sequential_create(device, dtype, n->sample, n->layers, n->count, 0, &model, &err));
    set_filters(&model->params);

    double values[MOST_ELEMENTS];
    for (int i = 0; i < MOST_ELEMENTS; i++)
        values[i] = wave(i, 0);
    kiln_tensor *x = samples_of(device, n->sample, values), *y;
    for (int i = 0; i < MOST_ELEMENTS; i++)
        values[i] = target(options.loss, i);
    kiln_shape shape = kiln_sequential_output(model);
    if (options.loss == KILN_CROSS_ENTROPY) shape.dims[0] = 1;
    kiln_tensor *t = samples_of(device, shape, values);

    kiln_epoch last;
    kiln_metrics metrics;
    assert_ok(kiln_sequential_fit(model, (kiln_examples){x, t}, &options, &last, &err));
    assert_ok(
        kiln_sequential_evaluate(model, (kiln_examples){x, t}, options.loss, 5, &metrics, &err));
    assert_ok(kiln_sequential_predict(model, x, 3, &y, &err));
    assert_ok(kiln_tensor_read(y, KILN_F64, values, &err));
    shape = kiln_tensor_describe(y).shape;
    double sum = 0;
    for (int i = 0; i < kiln_shape_count(&shape); i++)
        sum += values[i] * wave(i, 99);
    const double all[RESULTS] = {last.training.loss, last.rate, metrics.loss, metrics.accuracy,
                                 sum};
    memcpy(results, all, sizeof all);
    kiln_tensor_free(x);
    kiln_tensor_free(y);
    kiln_tensor_free(t);
    kiln_sequential_free(model);
}

/* Compares the first `compared` results of every case. */
static void compare(kiln_device *device, kiln_dtype dtype, kiln_precision precision, int compared,
                    double tolerance)
{
    kiln_error err;
    kiln_tensor *table;
    double expected[KILN_LENGTH(cases)][RESULTS], results[RESULTS];
    assert_ok(kiln_read_csv(KILN_TESTS_FOLDER "/api/torch_fits.csv", 0, device, &table, &err));
    assert_int_equal(kiln_tensor_describe(table).shape.dims[0], KILN_LENGTH(cases));
    assert_ok(kiln_tensor_read(table, KILN_F64, expected, &err));
    kiln_tensor_free(table);
    for (int c = 0; c < KILN_LENGTH(cases); c++) {
        run_case(c, device, dtype, precision, results);
        for (int i = 0; i < compared; i++)
            assert_that(fabs(results[i] - expected[c][i]) <= tolerance * fabs(expected[c][i]),
                        "%s, case %d, result %d: %.15g, not %.15g", kiln_device_describe(device).id,
                        c, i, results[i], expected[c][i]);
    }
}

static void float64_fits_match_pytorch(void **state)
{
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++)
        compare(devices->at[d], KILN_F64, KILN_PRECISION_AUTO, RESULTS, 1e-10);
}

static void float32_fits_match_pytorch(void **state)
{
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++)
        compare(devices->at[d], KILN_F32, KILN_PRECISION_F32, RESULTS, 1e-4);
}

/* Its 8 bits can tip a maximum or a class, so only the training loss is compared. */
static void bf16_fits_stay_near_pytorch(void **state)
{
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++)
        if (devices->at[d]->backend->narrows)
            compare(devices->at[d], KILN_F32, KILN_PRECISION_BF16, 1, 0.05);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float64_fits_match_pytorch),
        cmocka_unit_test(float32_fits_match_pytorch),
        cmocka_unit_test(bf16_fits_stay_near_pytorch),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
