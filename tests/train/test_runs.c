/* Whole training runs of a tiny detector, on pictures of rectangles. */
#include "base/text.h"
#include "support/devices.h"
#include "support/dice.h"
#include "support/models.h"
#include "support/pictures.h"

#include <kiln/train.h>
#include <stdlib.h>

enum { IMAGES = 24, SIDE = 32, STEPS = 40 };

static const char plain_cfg[] =
    "[net]\nwidth=32\nheight=32\nchannels=3\nbatch=8\nsubdivisions=2\nmax_batches=40\n"
    "momentum=0.9\ndecay=0.0005\nlearning_rate=0.004\nburn_in=4\npolicy=steps\nsteps=30\nscales=0."
    "1\n"
    "flip=0\n"
    "[convolutional]\nbatch_normalize=1\nfilters=8\nsize=3\nstride=2\npad=1\nactivation=leaky\n"
    "[maxpool]\nsize=2\nstride=2\n"
    "[convolutional]\nbatch_normalize=1\nfilters=16\nsize=3\nstride=2\npad=1\nactivation=mish\n"
    "[convolutional]\nbatch_normalize=1\nfilters=16\nsize=3\npad=1\nactivation=leaky\n"
    "[shortcut]\nfrom=-2\nactivation=linear\n"
    "[convolutional]\nfilters=16\nactivation=linear\n"
    "[yolo]\nmask=0,1\nanchors=6,6, 12,12\nclasses=3\nnum=2\njitter=0\n";

/* Everything that draws random numbers or keeps state. */
static test_text eventful_cfg(void)
{
    test_text cfg = test_replace(plain_cfg, "flip=0\n",
                                 "mosaic=1\nhue=.1\nsaturation=1.5\nexposure=1.5\nblur=3\ngaussian_"
                                 "noise=5\nema_alpha=0.9\nresize_step=8\n");
    cfg = test_replace(cfg.text, "[maxpool]", "[dropout]\nprobability=0.1\n[maxpool]");
    return test_replace(cfg.text, "jitter=0\n",
                        "jitter=.3\nrandom=1\niou_loss=ciou\niou_normalizer=0.07\n");
}

static kiln_dataset *dataset;

static void make_dataset(void)
{
    kiln_error err;
    kiln_random dice = test_dice(0, 0);
    test_write("data/classes.txt", "red\ngreen\nblue\n");
    for (int i = 0; i < IMAGES; i++) {
        kiln_label l = {.width = 0.2f + 0.01f * (float)i,
                        .height = 0.4f - 0.007f * (float)i,
                        .class_id = i % 3};
        l.x = kiln_random_uniform(&dice, 0.25f, 0.75f);
        l.y = kiln_random_uniform(&dice, 0.25f, 0.75f);
        kiln_image image = test_rectangle(SIDE + i, 2 * SIDE - i, &l);
        char name[32], line[96];
        kiln_format(name, sizeof name, "data/%d.png", i);
        test_write_png(name, &image);
        kiln_format(name, sizeof name, "data/%d.txt", i);
        kiln_format(line, sizeof line, "%d %f %f %f %f\n", l.class_id, l.x, l.y, l.width, l.height);
        test_write(name, line);
        kiln_image_free(&image);
    }
    assert_ok(kiln_dataset_open(test_scratch("data").text, nullptr, &dataset, &err));
}

typedef struct run {
    const char *name, *cfg;
    kiln_device *device;
    kiln_train_options options;
    int stop_after; /* 0 for never */
    kiln_progress last;
    double losses[STEPS + 1];
} run;

static bool note_step(void *context, const kiln_progress *progress)
{
    run *r = context;
    r->losses[progress->step] = progress->loss;
    return progress->step != r->stop_after;
}

static kiln_status train(run *r, kiln_error *err)
{
    const kiln_path cfg = test_write("net.cfg", r->cfg), folder = test_scratch("%s", r->name);
    kiln_train_options options = r->options;
    options.model = cfg.text;
    options.folder = folder.text;
    options.on_progress = note_step;
    options.context = r;
    return kiln_train(dataset, r->device, &options, &r->last, err);
}

static bool same_file(const char *run_name, const char *other, const char *file)
{
    size_t a_size, b_size;
    char *a = test_read(test_scratch("%s/%s", run_name, file).text, &a_size);
    char *b = test_read(test_scratch("%s/%s", other, file).text, &b_size);
    const bool same = a_size == b_size && memcmp(a, b, a_size) == 0;
    free(a);
    free(b);
    return same;
}

static kiln_model *saved_model(const char *name)
{
    kiln_error err;
    kiln_model *model;
    assert_ok(kiln_model_load(test_scratch("%s", name).text, nullptr, &model, &err));
    return model;
}

static void check_log_has_each_step_once(const char *name)
{
    char *log = test_read(test_scratch("%s/log.jsonl", name).text, nullptr);
    int steps = 0;
    for (const char *line = log; *line; line = strchr(line, '\n') + 1)
        assert_int_equal(strtol(line + strlen("{\"step\":"), nullptr, 10), ++steps);
    assert_int_equal(steps, STEPS);
    free(log);
}

/* Stops twice, before and after the averaging starts. */
static void train_in_pieces(run *r)
{
    kiln_error err;
    static const int stops[] = {7, 25, STEPS};
    for (int i = 0; i < KILN_LENGTH(stops); i++) {
        r->stop_after = stops[i];
        r->options.resume = i > 0;
        assert_ok(train(r, &err));
        /* A GPU has a few more steps queued by then. */
        assert_in_range(r->last.step, stops[i], stops[i] + 3 * !r->device->backend->is_host);
    }
    check_log_has_each_step_once(r->name);
}

static void the_weights_depend_on_nothing_but_the_seed(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    const test_text cfg = eventful_cfg();
    kiln_device *cpu = devices->at[0], *lone;
    assert_ok(kiln_device_open("cpu", 1, &lone, &err));
    assert_ok(train(&(run){"whole", cfg.text, cpu, {.seed = 3}}, &err));
    assert_ok(train(&(run){"reseeded", cfg.text, lone, {.seed = 4}}, &err));
    assert_false(same_file("whole", "reseeded", "model.weights"));
    assert_ok(train(&(run){"lone", cfg.text, lone, {.seed = 3}}, &err));
    assert_true(same_file("whole", "lone", "model.weights"));
    assert_ok(train(&(run){"streamed", cfg.text, lone, {.seed = 3, .stream = true}}, &err));
    assert_true(same_file("whole", "streamed", "model.weights"));
    train_in_pieces(&(run){"pieces", cfg.text, lone, {.seed = 3}});
    assert_true(same_file("whole", "pieces", "model.weights"));
    train_in_pieces(&(run){"streamed pieces", cfg.text, lone, {.seed = 3, .stream = true}});
    assert_true(same_file("whole", "streamed pieces", "model.weights"));
    kiln_device_free(lone);
}

/* Rounding differs, and training magnifies that, so the rate is low and only the losses are held.
 */
static void a_gpu_takes_the_cpus_steps_also_when_streaming_and_resuming(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    const test_text cfg =
        test_replace(eventful_cfg().text, "learning_rate=0.004", "learning_rate=0.0001");
    run cpu = {"beside", cfg.text, devices->at[0]};
    assert_ok(train(&cpu, &err));
    for (int d = 1; d < devices->count; d++) {
        char name[64];
        kiln_format(name, sizeof name, "beside %s", devices->names[d]);
        run gpu = {
            name, cfg.text, devices->at[d], {.precision = KILN_PRECISION_F32, .stream = true}};
        train_in_pieces(&gpu);
        for (int step = 1; step <= STEPS; step++)
            assert_that(fabs(gpu.losses[step] / cpu.losses[step] - 1) < 2e-3,
                        "step %d has the loss %g, not %g", step, gpu.losses[step],
                        cpu.losses[step]);
    }
}

/* With sound statistics the layer's output has the deviation gamma about the mean beta. The slope
 * of the leaky activation is undone to see that. */
static void check_normalised(kiln_model *model, kiln_device *cpu, int layer)
{
    kiln_error err;
    static float pixels[IMAGES][3][SIDE][SIDE];
    size_t count;
    const kiln_sample *samples = kiln_dataset_samples(dataset, KILN_TRAIN, &count);
    for (size_t n = 0; n < count; n++) {
        kiln_label label = samples[n].labels[0];
        kiln_image image = test_rectangle(SIDE, SIDE, &label);
        for (int i = 0; i < 3 * SIDE * SIDE; i++)
            pixels[n][i % 3][i / 3 / SIDE][i / 3 % SIDE] = (float)image.pixels[i] / 255;
        kiln_image_free(&image);
    }
    kiln_array y;
    const kiln_array input = {KILN_SHAPE((int64_t)count, 3, SIDE, SIDE), &pixels[0][0][0][0]};
    assert_ok(kiln_model_run(model, cpu, nullptr, &input, layer, &y, &err));
    char names[2][16];
    kiln_format(names[0], sizeof names[0], "%d.gamma", layer);
    kiln_format(names[1], sizeof names[1], "%d.beta", layer);
    const kiln_view gamma = test_param_view(model, names[0]),
                    beta = test_param_view(model, names[1]);
    double squares = 0;
    for (int64_t i = 0; i < kiln_shape_count(&y.shape); i++) {
        const int64_t c = i / (y.shape.dims[2] * y.shape.dims[3]) % y.shape.dims[1];
        const double z = y.values[i] > 0 ? y.values[i] : 10 * y.values[i];
        squares += pow((z - kiln_load(&beta, c)) / kiln_load(&gamma, c), 2);
    }
    const double variance = squares / (double)kiln_shape_count(&y.shape);
    assert_that(variance > 0.7 && variance < 1.4, "layer %d normalises to a variance of %g", layer,
                variance);
    kiln_array_free(&y);
}

/* At Darknet's pace of 0.01 a pass, the variances would be little over half their true size. */
static void a_short_run_learns_and_ends_with_sound_statistics(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    for (int d = 0; d < devices->count; d++) {
        run r = {devices->names[d], plain_cfg, devices->at[d]}; /* a GPU trains in bf16 */
        assert_ok(train(&r, &err));
        const double late = (r.losses[STEPS] + r.losses[STEPS - 1] + r.losses[STEPS - 2]) / 3;
        assert_that(late < r.losses[1] / 3, "on %s the loss went from %g to %g", r.name,
                    r.losses[1], late);
        assert_true(r.last.validated);
        kiln_model *model = saved_model(r.name);
        check_normalised(model, devices->at[0], 0);
        check_normalised(model, devices->at[0], 3);
        kiln_model_free(model);
    }
}

/* But for the headers, which hold the hashes of the two cfgs. */
static void check_same_first_checkpoint(const char *run_name, const char *other)
{
    char *files[2];
    size_t sizes[2];
    uint64_t starts[2];
    for (int i = 0; i < 2; i++) {
        files[i] = test_read(test_scratch("%s/checkpoint.safetensors", i ? other : run_name).text,
                             &sizes[i]);
        memcpy(&starts[i], files[i], sizeof *starts);
        starts[i] += sizeof *starts;
        assert_non_null(strstr(files[i] + sizeof *starts, "\"step\":\"0\""));
    }
    assert_int_equal(sizes[0] - starts[0], sizes[1] - starts[1]);
    assert_memory_equal(files[0] + starts[0], files[1] + starts[1], sizes[0] - starts[0]);
    free(files[0]);
    free(files[1]);
}

static void divergence_never_reaches_the_saved_files(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    const test_text cfg =
        test_replace(plain_cfg, "learning_rate=0.004\nburn_in=4", "learning_rate=1e30");
    /* The first step's loss is finite. In the second case the weights that it leaves are not. */
    const test_text sudden = test_replace(cfg.text, "decay=0.0005", "decay=1e30");
    for (int d = 0; d < devices->count; d++) {
        char names[2][64];
        for (int i = 0; i < 2; i++) {
            kiln_format(names[i], sizeof names[i], "diverged %d on %s", i, devices->names[d]);
            run r = {names[i], i ? sudden.text : cfg.text, devices->at[d], .stop_after = i};
            assert_fails(train(&r, &err), KILN_NOT_FINITE, "diverged at step");
            kiln_model *model = saved_model(r.name);
            assert_int_equal(model->images_seen, 0);
            for (size_t j = 0; j < model->params.floats; j++)
                assert_true(fabsf(model->params.host[j]) <= 1);
            kiln_model_free(model);
        }
        check_same_first_checkpoint(names[0], names[1]);
    }
}

static void a_new_run_never_overwrites_an_old_one(void **state)
{
    kiln_device *cpu = ((const test_devices *)*state)->at[0];
    kiln_error err;
    assert_ok(train(&(run){"old", plain_cfg, cpu, {.steps = 3}}, &err));
    assert_ok(train(&(run){"twin", plain_cfg, cpu, {.steps = 3}}, &err));
    assert_fails(train(&(run){"old", plain_cfg, cpu, {.seed = 9}}, &err), KILN_INVALID,
                 "already holds");
    assert_fails(train(&(run){"old", plain_cfg, cpu, {.steps = 9, .resume = true}}, &err),
                 KILN_INVALID, "keeps its steps");
    run finished = {"old", plain_cfg, cpu, {.resume = true}};
    assert_ok(train(&finished, &err));
    assert_true(finished.last.step == 3 && finished.losses[3] == 0);
    assert_true(same_file("old", "twin", "model.weights") && same_file("old", "twin", "model.cfg"));

    test_write("own/model.weights", "someone's weights");
    test_write("own twin/model.weights", "someone's weights");
    assert_fails(train(&(run){"own", plain_cfg, cpu}, &err), KILN_INVALID,
                 "already holds model.weights");
    assert_fails(train(&(run){"own", plain_cfg, cpu, {.resume = true}}, &err), KILN_IO,
                 "checkpoint.safetensors");
    assert_true(same_file("own", "own twin", "model.weights"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_weights_depend_on_nothing_but_the_seed),
        cmocka_unit_test(a_gpu_takes_the_cpus_steps_also_when_streaming_and_resuming),
        cmocka_unit_test(a_short_run_learns_and_ends_with_sound_statistics),
        cmocka_unit_test(divergence_never_reaches_the_saved_files),
        cmocka_unit_test(a_new_run_never_overwrites_an_old_one),
    };
    make_dataset();
    const int failed = cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
    kiln_dataset_free(dataset);
    return failed;
}
