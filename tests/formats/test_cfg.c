/* Reading cfgs: syntax, meaning, and what is said about mistakes. */
#include "support/models.h"

#include "base/text.h"
#include "math/controls.h"
#include "math/random.h"

#include <float.h>
#include <stdlib.h>

static const kiln_model_options no_weights = {.policy = KILN_WEIGHTS_NONE};

static kiln_model *edited(const char *old, const char *new, test_log *log)
{
    kiln_model_options options = no_weights;
    if (log) options.notices = test_log_notices(log);
    return test_model(test_replace(test_detector_cfg, old, new).text, options);
}

static kiln_status build(const kiln_model *model, kiln_shape input, bool training, kiln_graph *g,
                         kiln_built *built, kiln_error *err)
{
    kiln_graph_init(g);
    kiln_build_request request = {kiln_graph_input(g, KILN_F32, input)};
    if (training)
        request.controls = kiln_graph_input(g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls)));
    return kiln_model_build(model, g, &request, built, err);
}

static void describes_the_network(void **)
{
    kiln_model *model = test_model(test_detector_cfg, no_weights);
    const kiln_model_info info = kiln_model_describe(model);
    assert_true(info.is_detector && info.width == 16 && info.height == 8 && info.channels == 3);
    assert_int_equal(info.layers, 8);
    assert_int_equal(info.classes, 2);
    assert_string_equal(info.names[1], "1");
    assert_int_equal(info.parameters, 8 * (4 + 27) + 14 * (1 + 8) + 12 * (4 + 8) + 7 * (1 + 12));
    assert_int_equal(info.weights_bytes, 20 + 4 * info.parameters);

    const kiln_layer_info *layers = kiln_model_layers(model);
    assert_string_equal(layers[0].kind, "convolutional");
    assert_string_equal(layers[0].details, "8 3x3/2 bn leaky");
    assert_string_equal(kiln_shape_print(&layers[0].output).text, "1x8x4x8");
    assert_true(layers[0].flops == 2 * 27 * 8 * 4 * 8);
    assert_string_equal(kiln_shape_print(&layers[3].output).text, "1x14x2x4");
    kiln_model_free(model);
}

static void other_spellings_mean_the_same(void **)
{
    static const char *const edits[][2] = {
        {"[net]\n", "\xef\xbb\xbf# note\r\n; note\r\n\r\n [ network ] # note\r\n"},
        {"filters=8\n", "\tfil ters = 8 \r"},
        {"filters=8", "filters=8#16"},
        {"filters=8", "filters=+8.0"},
        {"filters=8", "filters=8\nfilters=8"},
        {"[maxpool]", "[max]"},
        {"size=2\n", ""},
        {"pad=1", "padding=1"},
        {"layers=0", "layers=-4 ### note"},
        {"6,7\n", "6,7,\n"},
    };
    kiln_model *plain = test_model(test_detector_cfg, no_weights);
    for (int i = 0; i < KILN_LENGTH(edits); i++) {
        test_log log;
        kiln_model *model = edited(edits[i][0], edits[i][1], &log);
        assert_string_equal(log.text, "");
        for (int layer = 0; layer < plain->info.layers; layer++) {
            assert_string_equal(model->layers[layer].details, plain->layers[layer].details);
            assert_true(
                kiln_shape_equal(&model->layers[layer].output, &plain->layers[layer].output));
        }
        kiln_model_free(model);
    }
    kiln_model_free(plain);
}

static void doubtful_lines_get_a_notice(void **)
{
    static const char *const cases[][3] = {
        {"pad=1", "pad=1\nbatch_normalise=1",
         "net.cfg:11: [convolutional] the unknown key 'batch_normalise' is ignored; did you mean "
         "'batch_normalize'?"},
        {"width=16", "width=16\nmomentun=.9", "did you mean 'momentum'?"},
        {"filters=8", "filters=8\nfilters=9", "net.cfg:8: filters is ignored here, as line 7"},
        {"2,3, 4,5", "2,3 4,5,1", "net.cfg:20: is a comma missing?"},
        {"num=3", "num=3\nscale_x_y=2",
         "net.cfg:33: [yolo] ends before 'scale_x_y', which the head at line 18"},
        {", 6,7", "", "num=3 needs 6 numbers in anchors, not 4"},
        {"=leaky", "=leaky # note", "net.cfg:11: [convolutional] Darknet takes the comment"},
    };
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        test_log log;
        kiln_model *model = edited(cases[i][0], cases[i][1], &log);
        test_contains(log.text, cases[i][2], __FILE__, __LINE__);
        assert_int_equal(model->layers[0].output.dims[1], 8);
        kiln_model_free(model);
    }
}

static void expect_refusals(const char *const (*cases)[3], int count, kiln_status status)
{
    for (int i = 0; i < count; i++) {
        kiln_error err = {""};
        kiln_model *model;
        const test_text cfg = test_replace(test_detector_cfg, cases[i][0], cases[i][1]);
        const kiln_status got = test_try_model(cfg.text, no_weights, nullptr, &model, &err);
        test_contains(err.message, cases[i][2], __FILE__, __LINE__);
        assert_that(got == status, "status %d for: %s", got, err.message);
    }
}

static void mistakes_have_a_line_and_a_cause(void **)
{
    static const char *const cases[][3] = {
        {"[net]\n", "", "net.cfg:1: 'width=16' comes before [net]"},
        {"[net]", "[maxpool]", "net.cfg:1: [maxpool] is out of place"},
        {"[route]", "[net]", "net.cfg:23: [net] is out of place"},
        {"[maxpool]", "[maxpol]", ":12: [maxpol] is an unknown section; did you mean 'maxpool'?"},
        {"[maxpool]", "[maxpool", ":12: '[maxpool' has no closing ']'"},
        {"[maxpool]\n", "[maxpool] ", ":12: 'size=2' must be on a line of its own"},
        {"filters=8", "filters 8", ":7: 'filters 8' is neither"},
        {"filters=8", "filters= # 8", ":7: 'filters= # 8' has no value"},
        {"filters=8", "filters=eight", ":7: [convolutional] filters: 'eight' is not a whole"},
        {"filters=8", "filters=8.5", "'8.5' is not a whole number"},
        {"filters=8", "filters=1e1", "'1e1' is not a whole number"},
        {"filters=8", "filters=0", "filters: 0 is too small; the limit is 1"},
        {"width=16", "width=16\nmomentum=0,9", ":3: [net] momentum: '0,9' is not a number"},
        {"width=16", "width=16\ndecay=nan", "'nan' is not a number"},
        {"width=16", "width=16\npolicy=stepz", "unknown policy 'stepz'; did you mean 'steps'?"},
        {"width=16\n", "", ":1: [net] lacks the key 'width'"},
        {"width=16", "width=99999", ":2: [net] width: 99999 is too large; the limit is 16384"},
        {"width=16", "width=18",
         "width of 18 is not a multiple of the network's stride, 4; use 16 or 20"},
        {"height=8", "height=3",
         ":3: [net] a height of 3 is not a multiple of the network's stride, 4; use 4"},
        {"=leaky", "=leeky",
         ":11: [convolutional] unknown activation 'leeky'; did you mean 'leaky'?"},
        {"pad=1", "pad=1\ngroups=2", ":11: [convolutional] groups=2 must divide both the 3 input"},
        {"size=3\nstride=2\npad=1", "size=9\nstride=2", ":5: [convolutional] "},
        {"filters=14", "filters=255",
         ":18: [yolo] needs 2 anchors x (5 + 2 classes) = 14 channels, but gets 255; set "
         "filters=14 at line 16"},
        {"mask=1,2", "mask=1,3", ":19: [yolo] mask: there is no anchor 3"},
        {"mask=1,2", "mask=1,,2", "mask: '' is not a whole number"},
        {"mask=1,2", "mask=-1,2", "mask: -1 is too small"},
        {"layers=0", "layers=4", ":24: [route] layers: 4 is not an earlier layer"},
        {"layers=0", "layers=-5", "layers: -5 is not an earlier layer"},
        {"layers=0\n", "", ":23: [route] lacks the key 'layers'"},
        {"layers=0", "layers=0,1", "layer 0 gives 8 channels of 8x4 and layer 1 gives 8 of 4x2"},
        {"layers=0", "layers=0\ngroups=2\ngroup_id=2", "group_id: 2 is too large"},
        {"layers=0", "layers=0\ngroups=3", "groups=3 must divide the 8 channels of layer 0"},
        {"[route]\nlayers=0", "[sam]\nfrom=0", ":24: [sam] layer 3 gives 14 channels"},
        {"filters=12", "filters=12\nshare_index=0", "needs 0.beta of shape 12, but they are 8"},
        {"filters=12", "filters=12\nshare_index=1",
         ":28: [convolutional] there is no 1.beta to share"},
        {"7\nactivation=linear\n[yolo]\nmask=0", "8\n[yolo]\nmask=0\nclasses=3",
         "has 3 classes, but the head at layer 3 has 2"},
        {"[yolo]\nmask=0", "[empty]\nmask=0", ":32: [empty] ends a detector, but is not a head"},
    };
    expect_refusals(cases, KILN_LENGTH(cases), KILN_BAD_FILE);
}

static void missing_features_are_refused_by_name(void **)
{
    static const char *const cases[][3] = {
        {"[maxpool]", "[lstm]", ":12: [lstm] Kiln does not support recurrent layers"},
        {"[yolo]", "[detection]", ":18: [detection] Kiln does not support"},
        {"pad=1", "pad=1\nxnor=1", ":11: [convolutional] Kiln does not support 'xnor'"},
        {"pad=1", "pad=1\ndontload=1", "'dontload'"},
        {"[yolo]\nmask=1,2", "[region]\ntree=9k.tree",
         ":19: [region] Kiln does not support 'tree'"},
        {"filters=8\nsize=3", "filters=1000000\nsize=1000", "past Kiln's limit of 2000000000"},
    };
    expect_refusals(cases, KILN_LENGTH(cases), KILN_UNSUPPORTED);
}

static void too_many_layers_or_elements_are_refused(void **)
{
    static char cfg[65536];
    char *end = stpcpy(cfg, "[net]\nwidth=1\nheight=1\nchannels=1\n");
    for (int i = 0; i < 4096; i++)
        end = stpcpy(end, "[empty]\n");
    kiln_model_free(test_model(cfg, no_weights));
    stpcpy(end, "[empty]\n");
    kiln_error err;
    kiln_model *model;
    assert_fails(test_try_model(cfg, no_weights, nullptr, &model, &err), KILN_UNSUPPORTED,
                 ":4101: more than 4096 layers");
    const char *wide = "[net]\nwidth=16384\nheight=16384\nchannels=3\n[convolutional]\nfilters=8\n";
    assert_fails(test_try_model(wide, no_weights, nullptr, &model, &err), KILN_UNSUPPORTED,
                 ":5: [convolutional] a tensor of 1x8x16384x16384 is past the limit");
}

static void reads_the_recipe(void **)
{
    const test_text net =
        test_replace(test_detector_cfg, "[net]",
                     "[net]\nbatch=10\nsubdivisions=4\nmomentum=.949\npolicy=steps\nsteps=-1,80."
                     "5\nscales=.1,10\n"
                     "max_batches=100\nmosaic=1\nmixup=1\nletter_box=1\nexposure=1.5");
    const test_text cfg = test_replace(
        net.text, "mask=0", "mask=0\njitter=.3\nrandom=1\nnms_kind=diounms\nbeta_nms=.4");
    kiln_model *model = test_model(cfg.text, no_weights);
    const kiln_recipe *recipe = &model->recipe;
    assert_string_equal(recipe->obstacle.message, "");
    assert_true(recipe->batch == 8 && recipe->subdivisions == 4);
    assert_true(recipe->momentum == 0.949f && recipe->decay == 0.0001f && recipe->random == 1.4f);
    const kiln_schedule *schedule = &recipe->schedule;
    assert_true(schedule->policy == KILN_POLICY_STEPS && schedule->step_count == 2);
    assert_true(schedule->steps[0] == -1 && schedule->steps[1] == 80 && schedule->scales[1] == 10);
    assert_true(schedule->power == 4 && schedule->sgdr_cycle == 100);
    const kiln_augmentation *augmentation = &recipe->augmentation;
    assert_true(augmentation->flip && augmentation->mosaic && !augmentation->mixup);
    assert_true(augmentation->jitter == 0.3f && augmentation->exposure == 1.5f);
    assert_int_equal(augmentation->max_boxes, 200);
    assert_true(model->preprocessing.fit == KILN_LETTERBOX && model->suppression.beta == 0.4f);
    kiln_model_free(model);
}

static void says_what_it_cannot_train(void **)
{
    static const char *const cases[][3] = {
        {"width=16", "width=16\nattention=1",
         "net.cfg:3: [net] Kiln cannot train with 'attention'"},
        {"width=16", "width=16\nadam=1\neps=0", "net.cfg:3: [net] adam=1 needs"},
        {"width=16", "width=16\npolicy=steps\nsteps=1,2\nscales=.1", "but has 2 and 1"},
        {"width=16", "width=16\nsubdivisions=2", "subdivisions=2 is more than batch=1"},
        {"pad=1", "pad=1\ncbn=1", "'cbn'"},
        {"pad=1", "pad=1\nclip=6", "'clip'"},
        {"layers=0", "layers=0\nonlyforward=1",
         ":25: [route] Kiln cannot train with 'onlyforward'"},
        {"mask=0", "mask=0\ncounters_per_class=1,2,3", "a count for each of the 2 classes"},
        {"[yolo]\nmask=1,2", "[region]\nclassfix=1\nnum=2",
         ":19: [region] Kiln cannot train with 'classfix'"},
    };
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        kiln_model *model = edited(cases[i][0], cases[i][1], nullptr);
        test_contains(model->recipe.obstacle.message, cases[i][2], __FILE__, __LINE__);
        kiln_model_free(model);
    }
}

static void layers_can_be_frozen(void **)
{
    static const struct {
        const char *keys;
        int before, own;
    } cases[] = {
        {"stopbackward=1", INT_MAX, INT_MAX},
        {"stopbackward=80", 80, 80},
        {"train_only_bn=1", INT_MAX, INT_MAX},
        {"dont_update=30", 0, 31},
        {"burnin_update=3", 0, 60},
        {"onlyforward=1\nstopbackward=1", INT_MAX, INT_MAX},
    };
    const test_text base = test_replace(test_detector_cfg, "[net]", "[net]\nburn_in=20");
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        char keys[128];
        kiln_format(keys, sizeof keys, "filters=12\nlearning_rate=.5\n%s", cases[i].keys);
        kiln_model *model =
            test_model(test_replace(base.text, "filters=12", keys).text, no_weights);
        assert_string_equal(model->recipe.obstacle.message, "");
        assert_int_equal(test_param(model, "0.filters")->frozen_until, cases[i].before);
        assert_int_equal(test_param(model, "5.gamma")->frozen_until, cases[i].own);
        assert_int_equal(test_param(model, "5.mean")->frozen_until, 0);
        assert_int_equal(test_param(model, "6.bias")->frozen_until, 0);
        assert_true(test_param(model, "5.filters")->rate == 0.5f);
        assert_true(test_param(model, "6.filters")->rate == 1);
        kiln_model_free(model);
    }
}

static void builds_at_other_sizes_and_for_training(void **)
{
    kiln_model *model = edited("mask=0", "mask=0\niou_loss=ciou\ncounters_per_class=5,10", nullptr);
    kiln_error err;
    kiln_graph g;
    kiln_built built;
    for (int training = 0; training < 2; training++) {
        assert_ok(build(model, KILN_SHAPE(5, 3, 12, 40), training, &g, &built, &err));
        const kiln_shape output = kiln_shape_of(&g, built.output);
        assert_string_equal(kiln_shape_print(&output).text, "5x7x6x20");
        assert_int_equal(built.tracked.count, training ? 4 : 0);
        assert_int_equal(built.head_count, 2);
        const kiln_built_head *first = &built.heads[0], *second = &built.heads[1];
        assert_true(first->raw == built.layers[2] && kiln_info_of(&g, first->raw).precise);
        assert_true(first->head.input_width == 40 && first->head.input_height == 12);
        assert_true(first->head.anchors[first->head.mask[1]][1] == 7);
        assert_true(first->loss.iou_loss == KILN_SQUARED_ERROR && first->loss.max_delta == FLT_MAX);
        assert_true(second->loss.iou_loss == KILN_CIOU && second->layer == 7);
        assert_true(!first->class_weights && second->class_weights);
        kiln_built_release(&built);
        kiln_graph_release(&g);
    }
    kiln_model_free(model);
}

static void shared_statistics_are_tracked_once(void **)
{
    kiln_model *model = test_model("[net]\nwidth=2\nheight=2\nchannels=1\n"
                                   "[conv]\nbatch_normalize=1\n"
                                   "[conv]\nbatch_normalize=1\nshare_index=0\n",
                                   no_weights);
    kiln_error err;
    kiln_graph g;
    kiln_built built;
    assert_ok(build(model, KILN_SHAPE(2, 1, 2, 2), true, &g, &built, &err));
    assert_int_equal(built.tracked.count, 2);
    kiln_built_release(&built);
    kiln_graph_release(&g);
    kiln_model_free(model);
}

static void expect_input_refused(const char *cfg, kiln_shape input, const char *fragment)
{
    kiln_model *model = test_model(cfg, no_weights);
    kiln_error err;
    kiln_graph g;
    kiln_built built;
    assert_fails(build(model, input, false, &g, &built, &err), KILN_INVALID, fragment);
    kiln_built_release(&built);
    kiln_graph_release(&g);
    kiln_model_free(model);
}

static void refuses_inputs_that_do_not_fit(void **)
{
    expect_input_refused(test_detector_cfg, KILN_SHAPE(1, 3, 8, 22), "use 20 or 24");
    expect_input_refused(test_detector_cfg, KILN_SHAPE(1, 1, 8, 8), "Nx3xHxW, not 1x1x8x8");
    expect_input_refused("[net]\nwidth=4\nheight=4\nchannels=1\n[connected]\noutput=3\n",
                         KILN_SHAPE(2, 1, 4, 5), "net.cfg:5: [connected] needs 0.filters of shape");
}

/* Whatever becomes of a damaged cfg, it is a model or a message that names the file. */
static void survives_random_damage(void **)
{
    static const char *const sections[] = {
        "[conv]",  "[connected]", "[batchnorm]",      "[max]",      "[local_avg]", "[avg]",
        "[route]", "[shortcut]",  "[scale_channels]", "[upsample]", "[reorg]",     "[reorg3d]",
        "[crop]",  "[softmax]",   "[region]",         "[yolo]",     "[dropout]",   "[sam]"};
    static const char *const keys[] = {
        "size",     "stride", "stride_x", "padding",     "dilation",     "groups",       "filters",
        "from",     "layers", "output",   "share_index", "antialiasing", "crop_width",   "num",
        "group_id", "mask",   "classes",  "width",       "out_channels", "maxpool_depth"};
    static const char *const values[] = {"-3", "-1",    "0",    "1",      "2",
                                         "3",  "-1,-2", "1024", "1048576"};
    int loaded = 0;
    for (uint32_t trial = 0; trial < 3000; trial++) {
        kiln_random random = kiln_random_stream(1, KILN_FOR_SYNTHETIC_DATA, trial, 0);
        char cfg[4096], *end = cfg;
        for (const char *c = test_detector_cfg; *c; c++) {
            *end++ = kiln_random_below(&random, 2000) ? *c : (char)(1 + trial % 255);
            if (*c != '\n' || kiln_random_below(&random, 16)) continue;
            if (kiln_random_below(&random, 2))
                end += sprintf(end, "%s\n",
                               sections[kiln_random_below(&random, KILN_LENGTH(sections))]);
            const char *key = keys[kiln_random_below(&random, KILN_LENGTH(keys))];
            end += sprintf(end, "%s=%s\n", key,
                           values[kiln_random_below(&random, KILN_LENGTH(values))]);
        }
        *end = 0;
        kiln_error err;
        kiln_model *model;
        if (test_try_model(cfg, no_weights, nullptr, &model, &err))
            test_contains(err.message, "net.cfg:", __FILE__, __LINE__);
        loaded += model != nullptr;
        kiln_model_free(model);
    }
    assert_in_range(loaded, 300, 2700);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_the_network),
        cmocka_unit_test(other_spellings_mean_the_same),
        cmocka_unit_test(doubtful_lines_get_a_notice),
        cmocka_unit_test(mistakes_have_a_line_and_a_cause),
        cmocka_unit_test(missing_features_are_refused_by_name),
        cmocka_unit_test(too_many_layers_or_elements_are_refused),
        cmocka_unit_test(reads_the_recipe),
        cmocka_unit_test(says_what_it_cannot_train),
        cmocka_unit_test(layers_can_be_frozen),
        cmocka_unit_test(builds_at_other_sizes_and_for_training),
        cmocka_unit_test(shared_statistics_are_tracked_once),
        cmocka_unit_test(refuses_inputs_that_do_not_fit),
        cmocka_unit_test(survives_random_damage),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
