/* Every cfg that Darknet ships, against what Darknet makes of it. The light ones also run and
 * train; with --all, which takes minutes and several GB, all do. */
#include "support/models.h"

#include "formats/darknet/keys.h"
#include "support/pictures.h"
#include "train/stepper.h"

#include <math.h>
#include <stdlib.h>

enum { NAME, STATUS, INPUT, LAYERS, BFLOPS, LAST_KIND, LAST_SHAPE, LAST_COUNT, BYTES, COLUMNS };

/* Part of a cfg's name, and what its refusal must mention. */
static const char *const refusals[][2] = {
    {"rnn", "recurrent"},
    {"gru", "recurrent"},
    {"lstm", "recurrent"},
    {"occlusion", "recurrent"},
    {"xnor", "xnor"},
    {"yolo9000", "tree"},
    {"contrastive", "contrastive"},
    {"t1.test", "[detection]"},
    {"yolov1/", "Kiln does not support"},
};

/* Two have no loss at all, and the targets of the third are images. */
static const char *const untrainable[] = {"jnet-conv.cfg", "vgg-conv.cfg", "writing.cfg"};

static bool runs_all;

static const char *refusal_of(const char *name)
{
    for (int i = 0; i < KILN_LENGTH(refusals); i++)
        if (strstr(name, refusals[i][0])) return refusals[i][1];
    return nullptr;
}

static void expect(char *const *row, int column, const char *format, ...) KILN_PRINTF(3);
static void expect(char *const *row, int column, const char *format, ...)
{
    char text[64];
    va_list args;
    va_start(args, format);
    kiln_vformat(text, sizeof text, format, args);
    va_end(args);
    assert_that(strcmp(row[column], "-") == 0 || strcmp(row[column], text) == 0,
                "%s: %s, where Darknet has %s", row[NAME], text, row[column]);
}

static void compare(char *const *row, const kiln_model *model)
{
    const kiln_model_info *info = &model->info;
    const kiln_layer_info *last = &model->layers[info->layers - 1];
    expect(row, INPUT, "%dx%dx%d", info->width, info->height, info->channels);
    expect(row, LAYERS, "%d", info->layers);
    expect(row, BYTES, "%llu", (unsigned long long)info->weights_bytes);
    expect(row, LAST_KIND, "%s", last->kind);
    expect(row, LAST_COUNT, "%lld", (long long)kiln_shape_count(&last->output));
    /* Darknet gives a region the shape of its input, and a cost layer a flat one. */
    const int64_t *dims = (strcmp(last->kind, "region") == 0 ? last - 1 : last)->output.dims;
    if (strcmp(last->kind, "cost") != 0)
        expect(row, LAST_SHAPE, "%dx%dx%d", (int)dims[3], (int)dims[2], (int)dims[1]);

    double flops = 0;
    for (const kiln_layer_info *layer = model->layers; layer <= last; layer++)
        if (kiln_words_find(KILN_WORDS("convolutional", "maxpool", "shortcut"), layer->kind) >= 0)
            flops += layer->flops;
    const double theirs = kiln_parse_number(row[BFLOPS], nullptr);
    /* Darknet prints three decimals of a sum that it keeps in float32. */
    assert_that(theirs == 0 || fabs(flops / 1e9 - theirs) <= 5e-4 + 1e-5 * theirs,
                "%s: %.4f BFLOPS, where Darknet has %.3f", row[NAME], flops / 1e9, theirs);
}

static kiln_model *load_small(const char *name, const kiln_model_info *own)
{
    kiln_error err;
    kiln_model *model;
    /* Some need more, for their stride or their crop. */
    for (int side = 64;; side *= 2) {
        const kiln_model_options options = {.policy = KILN_WEIGHTS_OPTIONAL,
                                            .width = KILN_MIN(side, own->width),
                                            .height = KILN_MIN(side, own->height)};
        if (!kiln_model_load_adapted(test_data("cfg/%s", name).text, &options,
                                     &(kiln_adaptation){.batch = 2}, &model, &err))
            return model;
        assert_that(side < own->width, "%s: %s", name, err.message);
    }
}

static void run_once(const char *name, kiln_model *model, kiln_device *cpu)
{
    kiln_error err;
    kiln_array input = {KILN_SHAPE(model->info.channels, model->info.height, model->info.width)};
    kiln_array output;
    const int64_t count = kiln_shape_count(&input.shape);
    input.values = malloc(count * sizeof(float));
    for (int64_t i = 0; i < count; i++)
        input.values[i] = (float)(i * 7919 % 256) / 255;
    assert_ok(kiln_model_run(model, cpu, nullptr, &input, -1, &output, &err));
    bool varies = false;
    for (int64_t i = 0; i < kiln_shape_count(&output.shape); i++) {
        assert_that(isfinite(output.values[i]), "%s gives %g", name, output.values[i]);
        varies |= output.values[i] != output.values[0];
    }
    assert_that(varies, "%s gives one value throughout", name);
    kiln_array_free(&input);
    kiln_array_free(&output);
}

/* Without decay, only a gradient moves a filter. */
static void train_once(const char *name, kiln_model *model, kiln_device *cpu)
{
    kiln_error err;
    kiln_params *params = &model->params;
    model->recipe.subdivisions = 1;
    model->recipe.random = 1;
    model->recipe.decay = 0;
    model->recipe.schedule = (kiln_schedule){.max_batches = 9, .learning_rate = 0.01};
    float *before = malloc(params->floats * sizeof *before);
    memcpy(before, params->host, params->floats * sizeof *before);
    kiln_image image = test_picture(96, 80, 1);
    const kiln_sample sample = {"", 96, 80, &(kiln_label){0.5f, 0.5f, 0.6f, 0.5f, 0}, 1};
    const kiln_stepper_options options = {{.samples = &sample, .count = 1, .stand_in = &image},
                                          .tuning = KILN_TUNE_NEVER,
                                          .passes = 1};
    kiln_stepper *stepper;
    double loss;
    assert_ok(kiln_stepper_create(model, cpu, &options, &stepper, &err));
    assert_ok(kiln_stepper_queue(stepper, 1, &err));
    assert_ok(kiln_stepper_loss(stepper, 1, &loss, &err));
    assert_ok(kiln_params_fetch(params, &err));
    assert_that(isfinite(loss) && loss > 0 && kiln_params_finite(params), "%s: loss %g", name,
                loss);
    for (const kiln_param *p = params->list.items; p < params->list.items + params->list.count;
         p++) {
        const bool moved = memcmp((char *)(before + p->offset), (char *)(params->host + p->offset),
                                  kiln_shape_count(&p->shape) * sizeof *before) != 0;
        assert_that(!strstr(p->name, "filters") || moved == (p->frozen_until <= 1), "%s: %s %s",
                    name, p->name, moved ? "moved" : "did not move");
    }
    kiln_stepper_free(stepper);
    kiln_image_free(&image);
    free(before);
}

static void exercise(const char *name, const kiln_model_info *own, bool trains)
{
    enum { LIGHT_BYTES = 32 << 20 };
    if (!runs_all && own->weights_bytes > LIGHT_BYTES && strcmp(name, "resnet50.cfg") != 0) return;
    kiln_error err;
    kiln_device *cpu;
    assert_ok(kiln_device_open("cpu", 1, &cpu, &err));
    kiln_model *model = load_small(name, own);
    run_once(name, model, cpu);
    if (trains) train_once(name, model, cpu);
    if (runs_all) print_message("%s at %dx%d\n", name, model->info.width, model->info.height);
    kiln_model_free(model);
    kiln_device_free(cpu);
}

static void each_loads_or_is_refused_by_name(void **)
{
    kiln_error err;
    kiln_lines lines;
    assert_ok(kiln_lines_open(test_data("cfg/shapes.tsv").text, &lines, &err));
    kiln_lines_next(&lines);
    int loaded = 0;
    for (char *line; (line = kiln_lines_next(&lines));) {
        char *row[COLUMNS];
        for (int column = 0; column < COLUMNS; column++)
            row[column] = strsep(&line, "\t");
        kiln_model *model;
        const kiln_status status =
            kiln_model_load(test_data("cfg/%s", row[NAME]).text,
                            &(kiln_model_options){.policy = KILN_WEIGHTS_NONE}, &model, &err);
        if (refusal_of(row[NAME])) {
            assert_fails(status, KILN_UNSUPPORTED, refusal_of(row[NAME]));
            continue;
        }
        assert_ok(status);
        compare(row, model);
        const bool trains = kiln_words_find(KILN_WORDS_OF(untrainable), row[NAME]) < 0;
        assert_that(trains == !model->recipe.obstacle.message[0], "%s: obstacle \"%s\"", row[NAME],
                    model->recipe.obstacle.message);
        exercise(row[NAME], &model->info, trains);
        kiln_model_free(model);
        loaded++;
    }
    assert_int_equal(loaded, 75);
    kiln_lines_close(&lines);
}

int main(int argc, char **argv)
{
    runs_all = argc > 1 && strcmp(argv[1], "--all") == 0;
    if (!test_has_data()) return TEST_SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_loads_or_is_refused_by_name)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
