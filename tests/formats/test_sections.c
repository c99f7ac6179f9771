/* The values of the sections and keys that the reference results do not cover, worked out from
 * their definitions. Every input counts up from 0. */
#include "support/models.h"

#include "base/text.h"

#include <kiln/network.h>
#include <math.h>
#include <stdlib.h>

static kiln_model *model_of(int channels, int height, int width, const char *layers)
{
    char cfg[1024];
    kiln_format(cfg, sizeof cfg, "[net]\nchannels=%d\nheight=%d\nwidth=%d\n%s", channels, height,
                width, layers);
    return test_model(cfg, (kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL});
}

static void set(kiln_model *model, const char *name, const float *values)
{
    const kiln_view stored = test_param_view(model, name);
    const kiln_view given = kiln_view_dense((void *)values, KILN_F32, &stored.shape);
    kiln_view_copy(&stored, &given);
    kiln_params_changed(&model->params, nullptr);
}

/* Runs two equal images, so that a mix-up of the batch axis shows, and frees the model. */
static void expect(kiln_model *model, const char *shape, const double *values, int count)
{
    const kiln_model_info *info = &model->info;
    float numbers[256];
    const kiln_array input = {KILN_SHAPE(2, info->channels, info->height, info->width), numbers};
    for (int i = 0; i < KILN_LENGTH(numbers); i++)
        numbers[i] = (float)(i % (info->channels * info->height * info->width));
    kiln_error err;
    kiln_device *cpu;
    kiln_array output;
    assert_ok(kiln_device_open("cpu", 1, &cpu, &err));
    assert_ok(kiln_model_run(model, cpu, &(kiln_run_options){.tuning = KILN_TUNE_NEVER}, &input, -1,
                             &output, &err));
    assert_string_equal(kiln_shape_print(&output.shape).text + strlen("2x"), shape);
    assert_int_equal(kiln_shape_count(&output.shape), 2 * count);
    for (int i = 0; i < 2 * count; i++) {
        const double wanted = values[i % count];
        assert_that(fabs(output.values[i] - wanted) <= 1e-6 * fmax(fabs(wanted), 1),
                    "element %d is %.9g, not %.9g", i, output.values[i], wanted);
    }
    kiln_array_free(&output);
    kiln_model_free(model);
    kiln_device_free(cpu);
}

#define EXPECT(model, shape, ...)                                                                  \
    expect(model, shape, (double[]){__VA_ARGS__}, KILN_LENGTH(((double[]){__VA_ARGS__})))

static void pools(void **)
{
    EXPECT(model_of(1, 3, 3, "[local_avgpool]\nsize=2\nstride=2"), "1x2x2", 2, 3.5, 6.5, 8);
    EXPECT(model_of(4, 1, 2, "[maxpool]\nmaxpool_depth=1\nout_channels=2"), "2x1x2", 4, 5, 6, 7);
    EXPECT(model_of(1, 2, 4, "[maxpool]\nsize=1\nstride_x=3"), "1x2x2", 0, 3, 4, 7);
    EXPECT(model_of(1, 2, 5, "[upsample]\nstride=-2\nscale=.5"), "1x1x2", 6, 10);
}

static void antialiasing_blurs_after_the_activation(void **)
{
    /* The pool at stride 1 gives the rows 4 5 5, 7 8 8, 7 8 8. */
    EXPECT(model_of(1, 3, 3, "[maxpool]\nsize=2\nstride=2\nantialiasing=1"), "1x2x2", 48 / 16.0,
           54 / 16.0, 66 / 16.0, 72 / 16.0);
    kiln_model *model = model_of(1, 2, 4, "[conv]\nstride=2\nantialiasing=2\nactivation=relu");
    set(model, "0.filters", (float[]){1});
    set(model, "0.bias", (float[]){-3});
    EXPECT(model, "1x1x2", 3 / 4.0, 7 / 4.0);
}

static void dilation_keeps_darknets_output_size(void **)
{
    kiln_model *model = model_of(1, 2, 4, "[conv]\nsize=2\ndilation=2\nactivation=linear");
    set(model, "0.filters", (float[]){1, 10, 100, 1000});
    set(model, "0.bias", (float[]){0});
    EXPECT(model, "1x1x3", 20, 31, 2);
}

static void layers_share_parameters(void **)
{
    kiln_model *model =
        model_of(1, 1, 2, "[conv]\nactivation=linear\n[conv]\nshare_index=-1\nactivation=linear");
    assert_int_equal(model->info.parameters, 2);
    set(model, "0.filters", (float[]){3});
    set(model, "0.bias", (float[]){1});
    EXPECT(model, "1x1x2", 4, 13);
}

static void crop_takes_the_centre(void **)
{
    EXPECT(model_of(1, 3, 5, "[crop]\ncrop_width=2\ncrop_height=1"), "1x1x2", 11, 13);
    EXPECT(model_of(1, 3, 5, "[crop]\ncrop_width=1\ncrop_height=2\nnoadjust=1"), "1x2x1", 2, 7);
}

static void shortcuts_join_maps_of_other_sizes(void **)
{
    EXPECT(model_of(1, 3, 3, "[empty]\n[maxpool]\nstride=2\n[shortcut]\nfrom=0"), "1x2x2", 4 + 0,
           5 + 2, 7 + 6, 8 + 8);
    EXPECT(model_of(1, 1, 2, "[empty]\n[upsample]\n[shortcut]\nfrom=0"), "1x2x4", 0, 0, 2, 1, 0, 0,
           1, 1);
    kiln_model *model = model_of(2, 1, 1,
                                 "[empty]\n[route]\nlayers=0\ngroups=2\ngroup_id=1\n"
                                 "[route]\nlayers=0\n"
                                 "[shortcut]\nfrom=1\nweights_type=per_channel");
    set(model, "3.weights", (float[]){2, 3, 5, 7});
    EXPECT(model, "2x1x1", 2 * 0 + 5 * 1, 3 * 1);
}

static void routes_take_many_layers(void **)
{
    EXPECT(model_of(1, 1, 1,
                    "[crop]\n[activation]\nactivation=leaky\n[route]\nlayers=0,0,0,0,0,0,0,1,0,1"),
           "10x1x1", -1, -1, -1, -1, -1, -1, -1, -0.1, -1, -0.1);
}

static void activations_across_channels(void **)
{
    EXPECT(model_of(2, 1, 2, "[activation]\nactivation=normalize_channels"), "2x1x2", 0, 1 / 4.0001,
           2 / 2.0001, 3 / 4.0001);
    const double e = exp(1);
    EXPECT(model_of(2, 1, 1, "[activation]\nactivation=normalize_channels_softmax"), "2x1x1",
           1 / (1.0001 + e), e / (1.0001 + e));
    EXPECT(model_of(2, 1, 1, "[activation]\nactivation=normalize_channels_softmax_maxval"), "2x1x1",
           1 / e / (1.0001 + 1 / e), 1 / (1.0001 + 1 / e));
    EXPECT(model_of(1, 1, 4, "[upsample]\nstride=1\nscale=1.25\n[activation]\nactivation=stair"),
           "1x1x4", 0, 0.25, 1, 1.75);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pools),
        cmocka_unit_test(antialiasing_blurs_after_the_activation),
        cmocka_unit_test(dilation_keeps_darknets_output_size),
        cmocka_unit_test(layers_share_parameters),
        cmocka_unit_test(crop_takes_the_centre),
        cmocka_unit_test(shortcuts_join_maps_of_other_sizes),
        cmocka_unit_test(routes_take_many_layers),
        cmocka_unit_test(activations_across_channels),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
