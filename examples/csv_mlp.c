/* Fits a float64 network to a table whose last column is 0 or 1, and tests it on the last fifth of
 * the rows. Fails unless it gets nine in ten of those right.
 *
 * Usage: example_csv_mlp examples/spirals.csv */
#include <kiln/kiln.h>

/* The first layer standardises the columns. */
static const kiln_layer_spec layers[] = {
    {KILN_LAYER_BATCH_NORM}, {KILN_LAYER_DENSE, .outputs = 16},
    {KILN_LAYER_TANH},       {KILN_LAYER_DENSE, .outputs = 16},
    {KILN_LAYER_TANH},       {KILN_LAYER_DENSE, .outputs = 1},
};

/* Views of some rows: their features, and their last column. */
static kiln_status cut(kiln_tensor *table, int64_t first, int64_t end, kiln_tensor **out,
                       kiln_error *err)
{
    const int64_t features = kiln_tensor_describe(table).shape.dims[1] - 1;
    kiln_tensor *rows;
    kiln_status status = kiln_tensor_slice(table, 0, first, end - first, 1, &rows, err);
    if (!status) status = kiln_tensor_slice(rows, 1, 0, features, 1, &out[0], err);
    if (!status) status = kiln_tensor_slice(rows, 1, features, 1, 1, &out[1], err);
    kiln_tensor_free(rows);
    return status;
}

static kiln_status learn(kiln_tensor *table, kiln_metrics *out, kiln_error *err)
{
    const kiln_tensor_info info = kiln_tensor_describe(table);
    const int64_t rows = info.shape.dims[0], features = info.shape.dims[1] - 1;
    const kiln_fit_options options = {
        .loss = KILN_BINARY_CROSS_ENTROPY,
        .optimiser = {KILN_ADAM, .rate = 0.02},
        .schedule = {KILN_RATE_PLATEAU, .epochs = 20, .factor = 0.5},
        .epochs = 150,
        .batch = 80,
    };
    kiln_tensor *train[2] = {}, *test[2] = {};
    kiln_sequential *model = nullptr;
    kiln_status status = cut(table, 0, rows - rows / 5, train, err);
    if (!status) status = cut(table, rows - rows / 5, rows, test, err);
    if (!status)
        status = kiln_sequential_create(info.device, KILN_F64, KILN_SHAPE(features), layers,
                                        sizeof layers / sizeof *layers, 0, &model, err);
    if (!status)
        status =
            kiln_sequential_fit(model, (kiln_examples){train[0], train[1]}, &options, nullptr, err);
    if (!status)
        status = kiln_sequential_evaluate(model, (kiln_examples){test[0], test[1]}, options.loss, 0,
                                          out, err);
    kiln_sequential_free(model);
    for (int i = 0; i < 2; i++) {
        kiln_tensor_free(train[i]);
        kiln_tensor_free(test[i]);
    }
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s TABLE.csv\n", argv[0]);
        return 2;
    }
    kiln_error err;
    kiln_device *device;
    kiln_tensor *table = nullptr;
    kiln_metrics test = {};
    kiln_status status = kiln_device_open("auto", 1, &device, &err);
    if (!status) status = kiln_read_csv(argv[1], 0, device, &table, &err);
    if (!status) status = learn(table, &test, &err);
    if (status)
        fprintf(stderr, "%s\n", err.message);
    else
        printf("test loss %.6f, accuracy %.1f%%\n", test.loss, 100 * test.accuracy);
    kiln_tensor_free(table);
    kiln_device_free(device);
    return test.accuracy < 0.9;
}
