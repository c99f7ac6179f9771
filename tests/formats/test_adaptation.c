/* Changing a model for a run, and the cfg that is then saved. */
#include "support/models.h"

#include <math.h>
#include <stdlib.h>

static const kiln_model_options fresh = {.policy = KILN_WEIGHTS_START};

static kiln_model *adapted(const char *net_keys, kiln_adaptation adaptation)
{
    kiln_error err;
    kiln_model *model;
    const test_text cfg = test_replace(test_detector_cfg, "[net]", net_keys);
    assert_ok(test_try_model(cfg.text, fresh, &adaptation, &model, &err));
    return model;
}

static void only_the_adapted_values_change(void **)
{
    const char *const given =
        "\xef\xbb\xbf# My detector\r\n[net]\r\n"
        "batch = 64   # for the large card\r\nsubdivisions=16\r\n"
        "width=16\r\nheight= 8\r\nchannels=3\r\n"
        "max_batches=1000\r\nburn_in=100\r\npolicy=steps\r\n"
        "steps=-1, 800\r\nscales=.1,.1\r\nnote=kept\r\n\r\n"
        "[conv] # stem\r\nactivation=mish #relu\r\nstride=4\r\nstopbackward=500\r\n"
        "[conv]\r\n  filters=50#255\r\n\r\n; the head\r\n"
        "[yolo]\r\nanchors = 1,2,  3,4\r\nnum=2\r\n\r\n# end";
    const char *const expected =
        "# My detector\n[net]\n"
        "batch = 24   # for the large card\nsubdivisions=12\n"
        "width=32\nheight= 8\nchannels=3\n"
        "max_batches=50\nburn_in=5\npolicy=steps\n"
        "steps=-1,40\nscales=.1,.1\nnote=kept\n\n"
        "[conv]\n# stem\nactivation=mish\n#relu\nstride=4\nstopbackward=25\n"
        "[conv]\n  filters=16#255\n\n; the head\n"
        "[yolo]\nanchors = 5,6.5,17.25,20\nnum=2\nclasses=3\n\n# end\n";
    const kiln_adaptation adaptation = {.classes = 3,
                                        .names = (const char *[]){"red cell", "", "Stra\xc3\x9f"},
                                        .anchors = (const float[][2]){{5, 6.5f}, {17.25f, 20}},
                                        .anchor_count = 2,
                                        .steps = 50,
                                        .batch = 24};
    kiln_model_options options = fresh;
    options.width = 32;
    options.height = 8;
    kiln_error err;
    kiln_model *model, *again;
    assert_ok(test_try_model(given, options, &adaptation, &model, &err));
    assert_ok(kiln_model_save(model, test_scratch("run").text, &err));
    char *text = test_read(test_scratch("run/model.cfg").text, nullptr);
    assert_string_equal(text, expected);
    free(text);
    text = test_read(test_scratch("run/model.names").text, nullptr);
    assert_string_equal(text, "red cell\n1\nStra\xc3\x9f\n");
    free(text);

    assert_ok(kiln_model_load(test_scratch("run").text, nullptr, &again, &err));
    assert_memory_equal(&again->recipe, &model->recipe, sizeof model->recipe);
    assert_memory_equal(again->params.host, model->params.host,
                        model->params.floats * sizeof(float));
    assert_string_equal(again->info.names[0], "red cell");
    kiln_model_free(model);
    kiln_model_free(again);
}

static void every_schedule_keeps_its_shape(void **)
{
    const kiln_adaptation tenth = {.steps = 100};
    kiln_model *model = adapted("[net]\nmax_batches=1000\npolicy=exp\ngamma=.999\nema_alpha=.99\n"
                                "burn_in=2\nsgdr_cycle=250",
                                tenth);
    assert_true(fabs(pow(model->recipe.schedule.gamma, 100) - pow(0.999, 1000)) < 1e-7);
    assert_true(fabs(model->recipe.ema_alpha - pow(0.99, 10)) < 1e-7);
    assert_int_equal(model->recipe.schedule.burn_in, 2);
    assert_int_equal(model->recipe.schedule.sgdr_cycle, 25);
    kiln_model_free(model);

    model = adapted("[net]\nmax_batches=1000\npolicy=sigmoid\ngamma=.02\nstep=600", tenth);
    assert_true(model->recipe.schedule.gamma == 0.2 && model->recipe.schedule.step == 60);
    kiln_model_free(model);

    model = adapted("[net]\nburn_in=30", tenth);
    assert_true(model->recipe.schedule.max_batches == 100 && model->recipe.schedule.burn_in == 30);
    kiln_model_free(model);
}

static void a_short_run_keeps_a_warm_up(void **)
{
    static const int steps_and_burn_in[][2] = {{5, 1}, {2000, 200}, {20000, 1000}, {1000000, 2000}};
    for (int i = 0; i < KILN_LENGTH(steps_and_burn_in); i++) {
        kiln_model *model = adapted("[net]\nmax_batches=500000\nburn_in=1000",
                                    (kiln_adaptation){.steps = steps_and_burn_in[i][0]});
        assert_int_equal(model->recipe.schedule.burn_in, steps_and_burn_in[i][1]);
        kiln_model_free(model);
    }
}

static void a_short_freeze_does_not_become_for_ever(void **)
{
    const test_text net = test_replace(test_detector_cfg, "[net]", "[net]\nmax_batches=1000");
    const test_text first = test_replace(net.text, "filters=8", "filters=8\nstopbackward=1");
    const test_text cfg = test_replace(first.text, "filters=12", "filters=12\nstopbackward=10");
    kiln_error err;
    kiln_model *model;
    assert_ok(test_try_model(cfg.text, fresh, &(kiln_adaptation){.steps = 100}, &model, &err));
    assert_int_equal(test_param(model, "0.filters")->frozen_until, INT_MAX);
    assert_int_equal(test_param(model, "5.filters")->frozen_until, 2);
    kiln_model_free(model);
}

static void subdivisions_divide_every_batch(void **)
{
    for (int batch = 1; batch <= 70; batch++) {
        kiln_model *model =
            adapted("[net]\nbatch=64\nsubdivisions=8", (kiln_adaptation){.batch = batch});
        assert_int_equal(model->recipe.batch, batch);
        assert_int_equal(batch % model->recipe.subdivisions, 0);
        for (int more = model->recipe.subdivisions + 1; more <= 8; more++)
            assert_int_not_equal(batch % more, 0);
        kiln_model_free(model);
    }
}

static void refuses_what_cannot_be_adapted(void **)
{
    kiln_error err;
    kiln_model *model;
    const kiln_adaptation anchors = {.anchors = (const float[][2]){{1, 1}}, .anchor_count = 1};
    assert_fails(test_try_model(test_detector_cfg, fresh, &anchors, &model, &err), KILN_INVALID,
                 "net.cfg:20: [yolo] has 3 anchors, but 1 were given");
    assert_fails(
        test_try_model(test_detector_cfg, fresh, &(kiln_adaptation){.batch = -1}, &model, &err),
        KILN_INVALID, "the batch must be from 1 to");
    assert_fails(test_try_model(test_detector_cfg, (kiln_model_options){.height = 30}, nullptr,
                                &model, &err),
                 KILN_BAD_FILE, "use 28 or 32");
    const kiln_adaptation names = {1, (const char *[]){"two\nlines"}};
    assert_fails(test_try_model(test_detector_cfg, fresh, &names, &model, &err), KILN_INVALID,
                 "the name of class 0");
    assert_fails(test_try_model("[net]\nwidth=1\nheight=1\nchannels=3\n[softmax]\n", fresh,
                                &(kiln_adaptation){4}, &model, &err),
                 KILN_UNSUPPORTED, "has 3 outputs, and no last layer that can be resized to 4");
}

static void a_classifier_takes_other_classes_and_keeps_its_features(void **)
{
    static const char *const endings[] = {"[conv]\nfilters=10\n[avgpool]\n[softmax]\n[cost]\n",
                                          "[avgpool]\n[connected]\noutput=10\n[softmax]\n"};
    for (int i = 0; i < KILN_LENGTH(endings); i++) {
        const test_text cfg = test_replace("[net]\nwidth=8\nheight=8\nchannels=3\nmax_crop=12\n"
                                           "[conv]\nfilters=6\nbatch_normalize=1\nEND",
                                           "END", endings[i]);
        kiln_error err;
        kiln_model *model =
            test_model(cfg.text, (kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL});
        assert_ok(kiln_model_save(model, test_scratch("ten").text, &err));
        kiln_model_free(model);
        const kiln_path weights = test_scratch("ten/model.weights");
        const kiln_model_options options = {weights.text, nullptr, KILN_WEIGHTS_START, 16, 16};
        assert_ok(test_try_model(cfg.text, options, &(kiln_adaptation){3}, &model, &err));
        assert_string_equal(model->recipe.obstacle.message, "");
        assert_int_equal(model->info.classes, 3);
        assert_true(test_param(model, "0.filters")->loaded);
        assert_false(test_param(model, i ? "2.filters" : "1.filters")->loaded);
        assert_int_equal(model->recipe.augmentation.min_crop, 16);
        assert_int_equal(model->recipe.augmentation.max_crop, 24);
        kiln_model_free(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_adapted_values_change),
        cmocka_unit_test(every_schedule_keeps_its_shape),
        cmocka_unit_test(a_short_run_keeps_a_warm_up),
        cmocka_unit_test(a_short_freeze_does_not_become_for_ever),
        cmocka_unit_test(subdivisions_divide_every_batch),
        cmocka_unit_test(refuses_what_cannot_be_adapted),
        cmocka_unit_test(a_classifier_takes_other_classes_and_keeps_its_features),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
