/* Where a model's files come from, and its names. */
#include "support/models.h"

#include "formats/source.h"

static const kiln_model_options no_weights = {.policy = KILN_WEIGHTS_NONE};

static void finds_the_files_of_the_same_stem(void **)
{
    kiln_error err;
    kiln_model *model;
    const kiln_path cfg = test_write("v1.1/my.net.cfg", test_detector_cfg);
    test_write("v1.1/my.net.names", "cat\ndog\n");
    assert_fails(kiln_model_load(cfg.text, nullptr, &model, &err), KILN_IO, "v1.1/my.net.weights");

    assert_ok(kiln_model_load(cfg.text, &(kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL},
                              &model, &err));
    assert_false(model->built_in || test_param(model, "0.filters")->loaded);
    assert_true(*(float *)test_param_view(model, "0.variance").data == 1);
    assert_ok(kiln_model_save(model, test_scratch("v1.1").text, &err));
    kiln_model_free(model);
    assert_int_equal(
        rename(test_scratch("v1.1/model.weights").text, test_scratch("v1.1/my.net.weights").text),
        0);

    assert_ok(kiln_model_load(cfg.text, nullptr, &model, &err));
    assert_true(test_param(model, "0.filters")->loaded);
    assert_string_equal(model->info.names[1], "dog");
    kiln_model_free(model);

    /* A run for other classes takes neither the old names nor, unasked, the old weights. */
    test_log log;
    const kiln_model_options start = {.policy = KILN_WEIGHTS_START,
                                      .notices = test_log_notices(&log)};
    assert_ok(kiln_model_load_adapted(cfg.text, &start, &(kiln_adaptation){3}, &model, &err));
    assert_false(test_param(model, "0.filters")->loaded);
    assert_string_equal(model->info.names[1], "1");
    test_contains(log.text, "starting from random weights", __FILE__, __LINE__);
    kiln_model_free(model);
}

static void says_why_something_is_no_model(void **)
{
    kiln_error err;
    kiln_model *model;
    assert_fails(kiln_model_load("no-such-model", nullptr, &model, &err), KILN_IO,
                 "or a built-in model");
    const kiln_path weights = test_write("lone/x.weights", "");
    assert_fails(kiln_model_load(weights.text, nullptr, &model, &err), KILN_INVALID,
                 "holds only weights");
    assert_fails(kiln_model_load(test_scratch("lone").text, nullptr, &model, &err), KILN_IO,
                 "has no model.cfg");
    assert_int_equal(kiln_model_load(test_write("empty.cfg", "").text, nullptr, &model, nullptr),
                     KILN_BAD_FILE);
    assert_null(model);
}

static void built_in_models_are_clean_and_trainable(void **)
{
    if (!kiln_built_ins[0].name) skip();
    for (const kiln_built_in *built_in = kiln_built_ins; built_in->name; built_in++) {
        kiln_error err;
        kiln_model *model;
        test_log log;
        const kiln_model_options options = {.policy = KILN_WEIGHTS_NONE,
                                            .notices = test_log_notices(&log)};
        assert_ok(kiln_model_load(built_in->name, &options, &model, &err));
        assert_true(model->built_in);
        assert_string_equal(log.text, "");
        assert_string_equal(model->recipe.obstacle.message, "");
        kiln_model_free(model);
        assert_fails(kiln_model_load(built_in->name, nullptr, &model, &err), KILN_INVALID,
                     "comes without weights");
    }
}

static kiln_status with_names(const char *text, kiln_model **out, kiln_error *err)
{
    const kiln_path path = test_write("given.names", text);
    kiln_model_options options = no_weights;
    options.names = path.text;
    return test_try_model(test_detector_cfg, options, nullptr, out, err);
}

static void names_read_the_same_however_they_were_saved(void **)
{
    static const char *const files[] = {
        "stop sign\nV\xc3\xa9lo\n",
        "stop sign\n\nV\xc3\xa9lo",
        "\xef\xbb\xbfstop sign\r\nV\xc3\xa9lo\r\n\r\n",
        " stop sign\t\rV\xc3\xa9lo \n \n\n",
    };
    for (int i = 0; i < KILN_LENGTH(files); i++) {
        kiln_error err;
        kiln_model *model;
        assert_ok(with_names(files[i], &model, &err));
        assert_string_equal(model->info.names[0], "stop sign");
        assert_string_equal(model->info.names[1], "V\xc3\xa9lo");
        kiln_model_free(model);
    }
}

static void a_blank_line_is_a_class_if_the_count_needs_it(void **)
{
    kiln_error err;
    kiln_model *model;
    assert_ok(with_names("\ndog\n", &model, &err));
    assert_string_equal(model->info.names[0], "0");
    assert_string_equal(model->info.names[1], "dog");
    kiln_model_free(model);
}

static void wrong_names_are_refused(void **)
{
    kiln_error err;
    kiln_model *model;
    assert_fails(with_names("cat\n", &model, &err), KILN_BAD_FILE,
                 "given.names has 1 name, but the model has 2 classes");
    assert_fails(with_names("cat\ndog\nbat\n", &model, &err), KILN_BAD_FILE, "has 3 names");
    assert_fails(with_names("", &model, &err), KILN_BAD_FILE, "has 0 names");
    assert_fails(with_names("cat\nV\xe9lo\n", &model, &err), KILN_BAD_FILE,
                 "given.names:2: this is not UTF-8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_files_of_the_same_stem),
        cmocka_unit_test(says_why_something_is_no_model),
        cmocka_unit_test(built_in_models_are_clean_and_trainable),
        cmocka_unit_test(names_read_the_same_however_they_were_saved),
        cmocka_unit_test(a_blank_line_is_a_class_if_the_count_needs_it),
        cmocka_unit_test(wrong_names_are_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
