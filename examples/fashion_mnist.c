/* Trains a small convolutional network on Fashion-MNIST, from Debian's dataset-fashion-mnist.
 *
 * Usage: example_fashion_mnist [EPOCHS [MOST_IMAGES [FOLDER]]] */
#include <kiln/kiln.h>
#include <stdlib.h>
#include <unistd.h>

enum { IMAGES, LABELS, TEST_IMAGES, TEST_LABELS, FILES };
enum { NO_DATA = 77 };

static const char *const names[FILES] = {"train-images-idx3", "train-labels-idx1",
                                         "t10k-images-idx3", "t10k-labels-idx1"};

static const kiln_layer_spec layers[] = {
    {KILN_LAYER_SCALE, .value = 1 / 255.f},
    {KILN_LAYER_CONV, .outputs = 16, .size = 3, .pad = 1, .no_bias = true},
    {KILN_LAYER_BATCH_NORM},
    {KILN_LAYER_RELU},
    {KILN_LAYER_MAX_POOL, .size = 2},
    {KILN_LAYER_CONV, .outputs = 32, .size = 3, .pad = 1, .no_bias = true},
    {KILN_LAYER_BATCH_NORM},
    {KILN_LAYER_RELU},
    {KILN_LAYER_MAX_POOL, .size = 2},
    {KILN_LAYER_CONV, .outputs = 64, .size = 3, .pad = 1, .no_bias = true},
    {KILN_LAYER_BATCH_NORM},
    {KILN_LAYER_RELU},
    {KILN_LAYER_MAX_POOL, .size = 3, .stride = 2},
    {KILN_LAYER_FLATTEN},
    {KILN_LAYER_DENSE, .outputs = 128},
    {KILN_LAYER_RELU},
    {KILN_LAYER_DROPOUT, .value = 0.2f},
    {KILN_LAYER_DENSE, .outputs = 10},
};

static kiln_status read_first(int most, const char *folder, const char *name, kiln_device *device,
                              kiln_tensor **out, kiln_error *err)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-ubyte.gz", folder, name);
    kiln_tensor *all;
    kiln_status status = kiln_read_idx(path, device, &all, err);
    if (status) return status;
    const int64_t count = kiln_tensor_describe(all).shape.dims[0];
    status = kiln_tensor_slice(all, 0, 0, most < count ? most : count, 1, out, err);
    kiln_tensor_free(all);
    return status;
}

static bool report(void *, const kiln_epoch *e)
{
    printf("epoch %d of %d: loss %.4f, test accuracy %.2f%%, %.3f s\n", e->epoch, e->epochs,
           e->training.loss, 100 * e->validation.accuracy, e->seconds);
    return fflush(stdout) == 0;
}

int main(int argc, char **argv)
{
    const int epochs = argc > 1 ? (int)strtol(argv[1], nullptr, 10) : 5;
    const int most = argc > 2 ? (int)strtol(argv[2], nullptr, 10) : 60000;
    const char *folder = argc > 3 ? argv[3] : "/usr/share/datasets/fashion-mnist";
    if (access(folder, F_OK) != 0) {
        fprintf(stderr, "%s is missing; install dataset-fashion-mnist\n", folder);
        return NO_DATA;
    }
    kiln_error err;
    kiln_device *device;
    kiln_tensor *data[FILES] = {};
    kiln_sequential *model = nullptr;
    kiln_epoch last = {};
    kiln_status status = kiln_device_open("auto", 0, &device, &err);
    for (int i = 0; i < FILES && !status; i++)
        status = read_first(most, folder, names[i], device, &data[i], &err);
    if (!status)
        status = kiln_sequential_create(device, KILN_F32, KILN_SHAPE(1, 28, 28), layers,
                                        sizeof layers / sizeof *layers, 0, &model, &err);
    if (!status) {
        kiln_sequential_summary(model, stdout);
        const kiln_fit_options options = {
            .loss = KILN_CROSS_ENTROPY,
            .optimiser = {KILN_ADAMW, .rate = 3e-3},
            .schedule = {KILN_RATE_COSINE},
            .epochs = epochs,
            .batch = 64,
            .validation = {data[TEST_IMAGES], data[TEST_LABELS]},
            .on_epoch = report,
        };
        status = kiln_sequential_fit(model, (kiln_examples){data[IMAGES], data[LABELS]}, &options,
                                     &last, &err);
    }
    if (status) fprintf(stderr, "%s\n", err.message);
    kiln_sequential_free(model);
    for (int i = 0; i < FILES; i++)
        kiln_tensor_free(data[i]);
    kiln_device_free(device);
    return status || last.validation.accuracy < 0.5; /* chance is 0.1 */
}
