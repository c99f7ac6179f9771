/* Single steps of small cfgs on one picture, whose effect can be worked out by hand. */
#include "base/text.h"
#include "support/devices.h"
#include "support/models.h"
#include "support/pictures.h"
#include "train/stepper.h"

#include <math.h>

enum { CLASSES = 5, TRUE_CLASS = 3, SIDE = 8 };

/* Plain descent at a rate of 1, so that a step moves a parameter by its delta. */
static const char net[] = "[net]\nwidth=8\nheight=8\nchannels=3\nbatch=4\nsubdivisions=2\nflip=0\n"
                          "momentum=0\ndecay=0\nlearning_rate=1\nmax_batches=9\nKEYS\n";

static kiln_model *model_of(const char *keys, const char *layers)
{
    char cfg[2048];
    kiln_format(cfg, sizeof cfg, "%s%s", test_replace(net, "KEYS", keys).text, layers);
    return test_model(cfg, (kiln_model_options){.policy = KILN_WEIGHTS_START});
}

/* Returns the loss. */
static double take_step(kiln_model *model, kiln_device *device, int step)
{
    kiln_error err;
    kiln_image image = test_picture(SIDE, SIDE, 1);
    const kiln_sample sample = {"", SIDE, SIDE, &(kiln_label){0.4f, 0.6f, 0.5f, 0.3f, TRUE_CLASS},
                                1};
    const kiln_stepper_options options = {
        .supply = {.samples = &sample, .count = 1, .stand_in = &image},
        .precision = KILN_PRECISION_F32,
        .tuning = KILN_TUNE_NEVER};
    kiln_stepper *stepper;
    double loss;
    assert_ok(kiln_stepper_create(model, device, &options, &stepper, &err));
    assert_ok(kiln_stepper_queue(stepper, step, &err));
    assert_ok(kiln_stepper_loss(stepper, step, &loss, &err));
    assert_ok(kiln_params_fetch(&model->params, &err));
    kiln_stepper_free(stepper);
    kiln_image_free(&image);
    return loss;
}

static float *values_of(const kiln_model *model, const char *name)
{
    return test_param_view(model, name).data;
}

typedef struct ending {
    const char *keys, *layers;
    double smoothing, temperature; /* a temperature of 0: no softmax */
    double entropy, cost;          /* their weights in the delta */
    double steepest;
} ending;

static const float biases[CLASSES] = {0.5f, -1.5f, 2, 0.25f, 0};

/* Returns the loss. */
static double expect_deltas(const ending *e, double *deltas)
{
    double sum = 0, entropy = 0, cost = 0;
    for (int c = 0; e->temperature > 0 && c < CLASSES; c++)
        sum += exp(biases[c] / e->temperature);
    for (int c = 0; c < CLASSES; c++) {
        const double output = sum > 0 ? exp(biases[c] / e->temperature) / sum : biases[c];
        const double target = c == TRUE_CLASS ? 1 - e->smoothing : e->smoothing / (CLASSES - 1);
        const double gap = target - output, slope = fmax(-e->steepest, fmin(gap, e->steepest));
        deltas[c] = e->entropy * gap + e->cost * slope;
        entropy -= e->entropy > 0 ? target * log(output) : 0;
        cost += e->cost > 0 ? slope * (2 * gap - slope) : 0;
    }
    return (entropy + cost) / ((e->entropy > 0) + (e->cost > 0));
}

static void a_classifier_follows_darknets_deltas(void **state)
{
    static const ending endings[] = {
        {"", "[softmax]", 0, 1, 1, 0, 9},
        {"label_smooth_eps=.2\ncutmix=1\nmosaic=1", "[softmax]\ntemperature=3", 0.2, 3, 1, 0, 9},
        {"mixup=1", "[softmax]\n[cost]", 0, 1, 1, 1, 9},
        {"", "[softmax]\nnoloss=1\n[cost]\nscale=.5", 0, 1, 0, 0.5, 9},
        {"", "[cost]\ntype=smooth", 0, 0, 0, 1, 1},
    };
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++)
        for (const ending *e = endings; e < endings + KILN_LENGTH(endings); e++) {
            const test_text layers =
                test_replace("[crop]\ncrop_width=6\ncrop_height=6\nshift=.2\n"
                             "[conv]\nfilters=5\nactivation=linear\n[avgpool]\nEND",
                             "END", e->layers);
            kiln_model *model = model_of(e->keys, layers.text);
            /* The second pass of the step must still see these. */
            memset(values_of(model, "1.filters"), 0, sizeof(float[CLASSES][3]));
            memcpy(values_of(model, "1.bias"), biases, sizeof biases);
            double deltas[CLASSES];
            const double loss = expect_deltas(e, deltas);
            assert_float_equal(take_step(model, devices->at[d], 1), loss, 1e-5);
            for (int c = 0; c < CLASSES; c++)
                assert_float_equal(values_of(model, "1.bias")[c], biases[c] + deltas[c], 1e-5);
            kiln_model_free(model);
        }
}

static void stopbackward_holds_earlier_layers_until_its_step(void **state)
{
    static const struct {
        const char *key;
        int step;
        bool learns;
    } cases[] = {
        {"stopbackward=1", 8, false}, {"stopbackward=4", 3, false}, {"stopbackward=4", 4, true}};
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++)
        for (int i = 0; i < KILN_LENGTH(cases); i++) {
            const test_text layers = test_replace("[conv]\nfilters=4\n[conv]\nfilters=4\nKEY\n["
                                                  "conv]\nfilters=5\n[avgpool]\n[softmax]",
                                                  "KEY", cases[i].key);
            kiln_model *model = model_of("", layers.text);
            take_step(model, devices->at[d], cases[i].step);
            assert_int_equal(*values_of(model, "0.bias") != 0, cases[i].learns);
            assert_int_equal(*values_of(model, "1.bias") != 0, cases[i].learns);
            assert_true(*values_of(model, "2.bias") != 0);
            kiln_model_free(model);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_classifier_follows_darknets_deltas),
        cmocka_unit_test(stopbackward_holds_earlier_layers_until_its_step),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
