/* Every cfg that Darknet ships, against what Darknet makes of it. */
#include "support/models.h"

#include "formats/darknet/keys.h"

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

static const char *refusal_of(const char *name)
{
    for (int i = 0; i < KILN_LENGTH(refusals); i++)
        if (strstr(name, refusals[i][0])) return refusals[i][1];
    return NULL;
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
    const double theirs = kiln_parse_number(row[BFLOPS], NULL);
    /* Darknet prints three decimals of a sum that it keeps in float32. */
    assert_that(theirs == 0 || fabs(flops / 1e9 - theirs) <= 5e-4 + 1e-5 * theirs,
                "%s: %.4f BFLOPS, where Darknet has %.3f", row[NAME], flops / 1e9, theirs);
}

static void each_loads_or_is_refused_by_name(void **state)
{
    (void)state;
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
        kiln_model_free(model);
        loaded++;
    }
    assert_int_equal(loaded, 75);
    kiln_lines_close(&lines);
}

int main(void)
{
    if (!test_has_data()) return TEST_SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_loads_or_is_refused_by_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
