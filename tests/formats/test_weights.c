/* Weights files, and the values that stand in for them. */
#include "support/models.h"

#include <math.h>
#include <stdlib.h>

enum { HEADER = 20 };

/* The detector's parameters up to the end of layers 0, 2, 5 and 6. */
enum { AFTER_0 = 248, AFTER_2 = 374, AFTER_5 = 518, AFTER_6 = 609 };

/* A file whose floats count up from 0. */
static kiln_path counting_file(int floats, int32_t major, int32_t minor, int header)
{
    char *bytes = calloc(header + 4 * floats, 1);
    memcpy(bytes, (int32_t[]){major, minor, 5, 640}, 16);
    for (int i = 0; i < floats; i++)
        memcpy(bytes + header + 4 * i, &(float){(float)i}, 4);
    const kiln_path path = test_write_bytes("given.weights", bytes, header + 4 * floats);
    free(bytes);
    return path;
}

static float value_at(const kiln_model *model, const char *name, kiln_index index)
{
    const kiln_view view = test_param_view(model, name);
    return (float)kiln_load(&view, kiln_offset(&view, &index));
}

#define VALUE(model, name, ...) value_at(model, name, (kiln_index){{__VA_ARGS__}})

static void assert_same_param(const kiln_model *a, const kiln_model *b, const char *name)
{
    const kiln_view mine = test_param_view(a, name);
    assert_memory_equal(mine.data, test_param_view(b, name).data, kiln_view_bytes(&mine));
}

/* Saves random weights for `cfg`, which is then the result's model. */
static kiln_model *saved(const char *cfg, kiln_path *weights)
{
    kiln_error err;
    kiln_model *model =
        test_model(cfg, (kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL, .seed = 7});
    assert_ok(kiln_model_save(model, test_scratch("saved").text, &err));
    *weights = test_scratch("saved/model.weights");
    return model;
}

static kiln_status start(const char *cfg, const kiln_path *weights, test_log *log, kiln_model **out,
                         kiln_error *err)
{
    const kiln_model_options options = {
        .weights = weights->text, .policy = KILN_WEIGHTS_START, .notices = test_log_notices(log)};
    return test_try_model(cfg, options, nullptr, out, err);
}

static void blocks_are_in_darknets_order(void **)
{
    for (int minor = 1; minor <= 2; minor++) {
        const kiln_path path = counting_file(AFTER_6, 0, minor, minor == 1 ? 16 : HEADER);
        kiln_model *model = test_model(test_detector_cfg, (kiln_model_options){path.text});
        assert_int_equal(model->images_seen, 640);
        assert_true(VALUE(model, "0.beta", 1) == 1 && VALUE(model, "0.gamma", 1) == 9);
        assert_true(VALUE(model, "0.mean", 1) == 17 && VALUE(model, "0.variance", 1) == 25);
        assert_true(VALUE(model, "0.filters", 5, 2, 1, 0) == 32 + 5 * 27 + 2 * 9 + 3);
        assert_true(VALUE(model, "6.filters", 6, 11) == AFTER_6 - 1);
        assert_true(test_param(model, "6.filters")->loaded);
        kiln_model_free(model);
    }
}

static const char transposable_cfg[] = "[net]\nwidth=3\nheight=2\nchannels=2\n"
                                       "[conv]\nfilters=3\nsize=2\nflipped=1\n"
                                       "[connected]\noutput=4\nbatch_normalize=1\n";
enum { CONNECTED_AT = 3 + 24, TRANSPOSABLE_FLOATS = CONNECTED_AT + 4 + 24 + 12 };

static void reads_transposed_blocks(void **)
{
    for (int old = 0; old < 2; old++) {
        const kiln_path path = counting_file(TRANSPOSABLE_FLOATS, old ? 1001 : 0, 2, HEADER);
        kiln_model *model = test_model(transposable_cfg, (kiln_model_options){path.text});
        assert_true(VALUE(model, "0.filters", 2, 1, 1, 0) == 3 + (4 + 2) * 3 + 2);
        const int output = 3, input = 1 * 2 + 1;
        assert_true(VALUE(model, "1.filters", output, 1, 0, 1) ==
                    CONNECTED_AT + 4 + (old ? input * 4 + output : output * 6 + input));
        assert_true(VALUE(model, "1.gamma", 0) == CONNECTED_AT + 4 + 24);
        kiln_model_free(model);
    }
}

static void saving_gives_back_the_same_bytes(void **)
{
    /* The last has a block of many pieces, and a constant that must stay out of the file. */
    const char *const cfgs[] = {test_detector_cfg, transposable_cfg,
                                "[net]\nwidth=4\nheight=4\nchannels=70\n"
                                "[conv]\nfilters=130\nsize=3\nantialiasing=1\n"};
    const int floats[] = {AFTER_6, TRANSPOSABLE_FLOATS, 130 * (1 + 70 * 9)};
    for (int i = 0; i < KILN_LENGTH(cfgs); i++) {
        kiln_error err;
        const kiln_path path = counting_file(floats[i], 0, 2, HEADER);
        kiln_model *model = test_model(cfgs[i], (kiln_model_options){path.text});
        assert_ok(kiln_model_save(model, test_scratch("new/folder").text, &err));
        size_t size, saved_size;
        char *given = test_read(path.text, &size);
        char *again = test_read(test_scratch("new/folder/model.weights").text, &saved_size);
        assert_int_equal(size, saved_size);
        assert_memory_equal(given, again, size);
        kiln_model_free(model);
        assert_ok(kiln_model_load(test_scratch("new/folder").text, nullptr, &model, &err));
        kiln_model_free(model);
        free(given);
        free(again);
    }
}

static void a_wrong_size_is_explained(void **)
{
    static const struct {
        int floats;
        const char *cause;
    } cases[] = {
        {300, "given.weights has 1220 bytes, but "},
        {300, "net.cfg needs 2456: it ends in layer 2"},
        {AFTER_2, "it holds only layers 0 to 2"},
        {AFTER_6 + 3 * (2 * 9 + 13), "it would fit with classes=5 in place of 2"},
        {AFTER_6 + 1, "it is for another network"},
    };
    kiln_error err;
    kiln_model *model;
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        const kiln_path path = counting_file(cases[i].floats, 0, 2, HEADER);
        for (kiln_weights_policy policy = 0; policy <= KILN_WEIGHTS_OPTIONAL; policy++)
            assert_fails(test_try_model(test_detector_cfg,
                                        (kiln_model_options){path.text, .policy = policy}, nullptr,
                                        &model, &err),
                         KILN_BAD_FILE, cases[i].cause);
    }
    const kiln_path page = test_write("page.weights", "<!DOCTYPE html><html>Not found</html>");
    assert_fails(
        test_try_model(test_detector_cfg, (kiln_model_options){page.text}, nullptr, &model, &err),
        KILN_BAD_FILE, "does not begin as Darknet weights do");
}

static void values_that_cannot_be_right_are_refused(void **)
{
    static const struct {
        int at;
        float value;
        const char *cause;
    } cases[] = {
        {0, NAN, "0.beta has the value nan at byte 20"},
        {AFTER_6 - 1, -INFINITY, "6.filters has the value -inf at byte 2452"},
        {24, -1, "0.variance has the value -1 at byte 116: a variance cannot be negative"},
    };
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        size_t size;
        char *bytes = test_read(counting_file(AFTER_6, 0, 2, HEADER).text, &size);
        memcpy(bytes + HEADER + 4 * cases[i].at, &cases[i].value, 4);
        const kiln_path path = test_write_bytes("bad.weights", bytes, size);
        free(bytes);
        kiln_error err;
        kiln_model *model;
        assert_fails(test_try_model(test_detector_cfg, (kiln_model_options){path.text}, nullptr,
                                    &model, &err),
                     KILN_BAD_FILE, cases[i].cause);
    }
}

static void threads_share_a_large_file_and_name_its_first_fault(void **)
{
    enum { FILTERS = 301, EACH = 9 * 999, FIRST = 999 * 2, FLOATS = FIRST + FILTERS * (1 + EACH) };
    const char *cfg = "[net]\nwidth=4\nheight=4\nchannels=1\n[conv]\nfilters=999\n"
                      "[conv]\nfilters=301\nsize=3\n";
    const kiln_path path = counting_file(FLOATS, 0, 2, HEADER);
    kiln_model *model = test_model(cfg, (kiln_model_options){path.text});
    for (int k = 0; k < FILTERS; k++) {
        const int start = FIRST + FILTERS + k * EACH;
        assert_true(VALUE(model, "1.filters", k, 0, 0, 0) == start);
        assert_true(VALUE(model, "1.filters", k, 998, 2, 2) == start + EACH - 1);
    }
    kiln_model_free(model);

    size_t size;
    char *bytes = test_read(path.text, &size);
    for (size_t at = 4000020; at < size; at += 100000)
        memcpy(bytes + at, &(float){NAN}, 4);
    const kiln_path bad = test_write_bytes("bad.weights", bytes, size);
    free(bytes);
    kiln_error err;
    assert_fails(test_try_model(cfg, (kiln_model_options){bad.text}, nullptr, &model, &err),
                 KILN_BAD_FILE, "1.filters has the value nan at byte 4000020");
}

static void a_failed_save_keeps_the_old_files(void **)
{
    kiln_error err;
    kiln_path weights;
    kiln_model *model = saved(test_detector_cfg, &weights);
    *(float *)test_param_view(model, "5.gamma").data = NAN;
    assert_fails(kiln_model_save(model, test_scratch("saved").text, &err), KILN_NOT_FINITE,
                 "5.gamma");
    kiln_model_free(model);
    assert_ok(kiln_model_load(test_scratch("saved").text, nullptr, &model, &err));
    kiln_model_free(model);

    model = test_model(test_detector_cfg, (kiln_model_options){.policy = KILN_WEIGHTS_NONE});
    assert_fails(kiln_model_save(model, test_scratch("saved").text, &err), KILN_INVALID,
                 "without weights");
    kiln_model_free(model);
}

static void cut_weights_never_load_half_a_layer(void **)
{
    size_t size;
    char *bytes = test_read(counting_file(AFTER_6, 0, 2, HEADER).text, &size);
    const size_t one_class = size - 4 * (2 * 9 + 13);
    for (size_t cut = 0; cut < size; cut++) {
        kiln_error err;
        kiln_model *model;
        test_log log;
        const kiln_path path = test_write_bytes("cut.weights", bytes, cut);
        assert_fails(test_try_model(test_detector_cfg, (kiln_model_options){path.text}, nullptr,
                                    &model, &err),
                     KILN_BAD_FILE, "cut.weights");
        const bool is_a_start = cut == HEADER + 4 * AFTER_0 || cut == HEADER + 4 * AFTER_2 ||
                                cut == HEADER + 4 * AFTER_5 || cut == one_class;
        assert_int_equal(start(test_detector_cfg, &path, &log, &model, &err),
                         is_a_start ? KILN_OK : KILN_BAD_FILE);
        kiln_model_free(model);
    }
    free(bytes);
}

static void a_cut_cfg_never_takes_whole_weights(void **)
{
    const kiln_path weights = counting_file(AFTER_6, 0, 2, HEADER);
    /* Past this point the cut loses only `num`, which the anchors make up for. */
    const size_t complete = strlen(test_detector_cfg) - strlen("\nnum=3\n");
    for (size_t cut = 0; cut < complete; cut++) {
        char *cfg = strndup(test_detector_cfg, cut);
        kiln_error err;
        kiln_model *model;
        assert_fails(test_try_model(cfg, (kiln_model_options){weights.text}, nullptr, &model, &err),
                     KILN_BAD_FILE, "net.cfg");
        free(cfg);
    }
}

static void starts_from_a_backbone(void **)
{
    kiln_error err;
    kiln_model *model;
    test_log log;
    const kiln_path path = counting_file(AFTER_0, 0, 2, HEADER);
    assert_ok(start(test_detector_cfg, &path, &log, &model, &err));
    test_contains(log.text, "took layers 0 to 0 from", __FILE__, __LINE__);
    assert_true(test_param(model, "0.mean")->loaded && !test_param(model, "2.bias")->loaded);
    assert_true(VALUE(model, "0.mean", 0) == 16 && VALUE(model, "2.filters", 0) != 0);
    assert_int_equal(model->images_seen, 0);
    kiln_model_free(model);
}

static void starts_from_other_classes(void **)
{
    kiln_path weights;
    kiln_model *before = saved(test_detector_cfg, &weights);
    for (int classes = 1; classes <= 81; classes += 40) {
        kiln_error err;
        kiln_model *model;
        test_log log;
        const kiln_model_options options = {weights.text, .policy = KILN_WEIGHTS_START,
                                            .notices = test_log_notices(&log)};
        assert_ok(
            test_try_model(test_detector_cfg, options, &(kiln_adaptation){classes}, &model, &err));
        test_contains(log.text, "is for 2 classes", __FILE__, __LINE__);
        test_contains(log.text, "(2, 6)", __FILE__, __LINE__);
        assert_same_param(model, before, "0.filters");
        assert_same_param(model, before, "5.beta");
        assert_same_param(model, before, "5.filters");
        assert_false(test_param(model, "2.filters")->loaded || test_param(model, "6.bias")->loaded);
        kiln_model_free(model);
    }
    kiln_model_free(before);
}

static void starts_from_a_longer_file_only_if_that_is_safe(void **)
{
    const test_text longer =
        test_replace(test_detector_cfg, "[yolo]\nmask=0", "[conv]\nfilters=7\n[yolo]\nmask=0");
    kiln_path weights;
    kiln_model *before = saved(longer.text, &weights), *model;
    kiln_error err;
    test_log log;
    assert_ok(start(test_detector_cfg, &weights, &log, &model, &err));
    test_contains(log.text, "took all 8 layers", __FILE__, __LINE__);
    assert_same_param(model, before, "6.filters");
    kiln_model_free(model);

    /* Here nothing shows whether the predictor has the size that it has in the file. */
    const test_text one_head =
        test_replace(test_detector_cfg, strstr(test_detector_cfg, "[route]"), "");
    assert_fails(start(one_head.text, &weights, &log, &model, &err), KILN_BAD_FILE,
                 "another network");
    const test_text narrower = test_replace(test_detector_cfg, "filters=8", "filters=4");
    assert_fails(start(narrower.text, &weights, &log, &model, &err), KILN_BAD_FILE, "negative");
    kiln_model_free(before);
}

static void starts_at_random_as_darknet_does(void **)
{
    const char cfg[] = "[net]\nwidth=3\nheight=3\nchannels=64\n"
                       "[conv]\nfilters=64\nsize=3\npad=1\ngroups=2\nbatch_normalize=1\n"
                       "[conv]\nfilters=64\nsize=3\npad=1\ngroups=2\n";
    kiln_model *models[3];
    for (int i = 0; i < 3; i++)
        models[i] =
            test_model(cfg, (kiln_model_options){.policy = KILN_WEIGHTS_START, .seed = i / 2});
    assert_same_param(models[0], models[1], "0.filters");
    assert_true(VALUE(models[0], "0.filters", 0) != VALUE(models[2], "0.filters", 0));
    assert_true(VALUE(models[0], "0.filters", 0) != VALUE(models[0], "1.filters", 0));
    assert_true(VALUE(models[0], "0.beta", 9) == 0 && VALUE(models[0], "0.gamma", 9) == 1);
    assert_true(VALUE(models[0], "0.mean", 9) == 0 && VALUE(models[0], "0.variance", 9) == 0);

    const kiln_view filters = test_param_view(models[0], "0.filters");
    const double bound = sqrt(2.0 / (32 * 9)), count = (double)kiln_count(&filters);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < kiln_count(&filters); i++) {
        const double x = kiln_load(&filters, i) / bound;
        assert_true(fabs(x) <= 1 + 1e-6);
        sum += x;
        squares += x * x;
    }
    /* Four standard errors of U(-1, 1) and of its square. */
    assert_true(fabs(sum / count) < 4 * sqrt(1 / 3.0 / count));
    assert_true(fabs(squares / count - 1 / 3.0) < 4 * sqrt(4 / 45.0 / count));
    for (int i = 0; i < 3; i++)
        kiln_model_free(models[i]);
}

static void the_prior_sets_only_fresh_objectness_biases(void **)
{
    const test_text cfg =
        test_replace(test_detector_cfg, "mask=1,2", "mask=1,2\nobjectness_prior=.01");
    kiln_model *model = test_model(cfg.text, (kiln_model_options){.policy = KILN_WEIGHTS_START});
    for (int channel = 0; channel < 14; channel++)
        assert_true(fabs(VALUE(model, "2.bias", channel) - (channel % 7 == 4 ? -log(99) : 0)) <
                    1e-6);
    assert_true(VALUE(model, "6.bias", 4) == 0);
    kiln_model_free(model);

    const kiln_path path = counting_file(AFTER_6, 0, 2, HEADER);
    model = test_model(cfg.text, (kiln_model_options){path.text, .policy = KILN_WEIGHTS_START});
    assert_true(VALUE(model, "2.bias", 4) == AFTER_0 + 4);
    kiln_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_are_in_darknets_order),
        cmocka_unit_test(reads_transposed_blocks),
        cmocka_unit_test(saving_gives_back_the_same_bytes),
        cmocka_unit_test(a_wrong_size_is_explained),
        cmocka_unit_test(values_that_cannot_be_right_are_refused),
        cmocka_unit_test(threads_share_a_large_file_and_name_its_first_fault),
        cmocka_unit_test(a_failed_save_keeps_the_old_files),
        cmocka_unit_test(cut_weights_never_load_half_a_layer),
        cmocka_unit_test(a_cut_cfg_never_takes_whole_weights),
        cmocka_unit_test(starts_from_a_backbone),
        cmocka_unit_test(starts_from_other_classes),
        cmocka_unit_test(starts_from_a_longer_file_only_if_that_is_safe),
        cmocka_unit_test(starts_at_random_as_darknet_does),
        cmocka_unit_test(the_prior_sets_only_fresh_objectness_biases),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
