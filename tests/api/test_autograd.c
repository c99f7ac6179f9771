/* Every public op's result and gradients, against PyTorch's and against finite differences.
 * make_torch_cases.py has the other half of each case. */
#include "base/text.h"
#include "support/devices.h"

#include <kiln/autograd.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_INPUTS = 5, MOST_ELEMENTS = 256 };
#define NONE ((kiln_var){})
#define EPSILON 0x1p-10f

static const kiln_window padded = {.pad_before = {1, 1}, .pad_after = {1, 1}};

static kiln_var pad_map(kiln_var x, kiln_pad_mode mode)
{
    return kiln_var_pad(x, (int64_t[]){0, 0, 0, 2}, (int64_t[]){0, 0, 2, 1}, mode, 0);
}

static kiln_var batch_variance(kiln_var x)
{
    kiln_var_moments seen;
    const kiln_var per_channel = kiln_var_reshape(kiln_var_sum(x, 0xd), KILN_SHAPE(2));
    kiln_var_batch_norm_training(x, per_channel, per_channel, EPSILON, &seen);
    return seen.variance;
}

/* Gives the planner something to fuse. */
static kiln_var network(const kiln_var *x)
{
    kiln_var map = kiln_var_conv(x[0], x[1], NONE, padded, 1);
    map = kiln_var_swish(kiln_var_batch_norm_training(map, x[2], x[3], EPSILON, nullptr));
    map = kiln_var_max_pool(kiln_var_add(map, x[0]), (kiln_window){{2, 2}});
    const kiln_var rows = kiln_var_reshape(map, KILN_SHAPE(2, 8));
    return kiln_var_log_softmax(kiln_var_matmul(rows, x[4], false, true), -1);
}

/* The name, the number of inputs, how many of them finite differences can check, and the result. */
// clang-format off
#define CASES(X) \
    X(add, 2, 2, kiln_var_add(x[0], x[1])) \
    X(subtract, 2, 2, kiln_var_subtract(x[0], x[1])) \
    X(multiply, 2, 2, kiln_var_multiply(x[0], x[1])) \
    X(divide, 2, 2, kiln_var_divide(x[0], x[1])) \
    X(pow, 2, 2, kiln_var_pow(x[0], x[1])) \
    X(pow_edges, 2, 1, kiln_var_pow(x[0], x[1])) \
    X(maximum, 2, 2, kiln_var_maximum(x[0], x[1])) \
    X(maximum_ties, 2, 2, kiln_var_maximum(x[0], x[1])) \
    X(minimum, 2, 2, kiln_var_minimum(x[0], x[1])) \
    X(equal, 2, 2, kiln_var_equal(x[0], x[1])) \
    X(prelu, 2, 2, kiln_var_prelu(x[0], x[1])) \
    X(scale, 1, 1, kiln_var_add(kiln_var_scale(x[0], 0.1), kiln_var_constant(x[0], 0.3))) \
    X(exp, 1, 1, kiln_var_exp(x[0])) \
    X(log, 1, 1, kiln_var_log(x[0])) \
    X(sqrt, 1, 1, kiln_var_sqrt(x[0])) \
    X(abs, 1, 1, kiln_var_abs(x[0])) \
    X(erf, 1, 1, kiln_var_erf(x[0])) \
    X(relu, 1, 1, kiln_var_relu(x[0])) \
    X(leaky_relu, 1, 1, kiln_var_leaky_relu(x[0], 0.125f)) \
    X(elu, 1, 1, kiln_var_elu(x[0], 1.5f)) \
    X(clip, 1, 1, kiln_var_clip(x[0], -0.5f, 0.75f)) \
    X(sigmoid, 1, 1, kiln_var_sigmoid(x[0])) \
    X(tanh, 1, 1, kiln_var_tanh(x[0])) \
    X(swish, 1, 1, kiln_var_swish(x[0])) \
    X(mish, 1, 1, kiln_var_mish(x[0])) \
    X(gelu, 1, 1, kiln_var_gelu(x[0])) \
    X(gelu_tanh, 1, 1, kiln_var_gelu_tanh(x[0])) \
    X(matmul, 2, 2, kiln_var_matmul(x[0], x[1], false, false)) \
    X(matmul_batched, 2, 2, kiln_var_matmul(x[0], x[1], false, false)) \
    X(matmul_row, 2, 2, kiln_var_matmul(x[0], x[1], false, false)) \
    X(matmul_column, 2, 2, kiln_var_matmul(x[0], x[1], false, false)) \
    X(matmul_left, 2, 2, kiln_var_matmul(x[0], x[1], true, false)) \
    X(matmul_right, 2, 2, kiln_var_matmul(x[0], x[1], false, true)) \
    X(matmul_both, 2, 2, kiln_var_matmul(x[0], x[1], true, true)) \
    X(sum, 1, 1, kiln_var_sum(x[0], 1 | 4)) \
    X(mean, 1, 1, kiln_var_mean(x[0], KILN_ALL_AXES)) \
    X(max, 1, 1, kiln_var_max(x[0], 4 | 8)) \
    X(argmax, 1, 1, kiln_var_cast(kiln_var_argmax(x[0], -2), kiln_var_dtype(x[0]))) \
    X(softmax, 1, 1, kiln_var_softmax(x[0], 1)) \
    X(log_softmax, 1, 1, kiln_var_log_softmax(x[0], -1)) \
    X(reshape, 1, 1, kiln_var_reshape(x[0], KILN_SHAPE(3, 2, 2, 2))) \
    X(transpose, 1, 1, kiln_var_transpose(x[0], (int[]){2, 0, 3, 1})) \
    X(concat, 2, 2, kiln_var_concat((kiln_var[]){x[0], x[1], x[0]}, 3, 1)) \
    X(slice, 1, 1, kiln_var_slice(x[0], -1, 4, 3, -2)) \
    X(pad_constant, 1, 1, kiln_var_pad(x[0], (int64_t[]){0, 0, 2}, (int64_t[]){0, 1, -1}, \
                                       KILN_PAD_CONSTANT, 0.3)) \
    X(pad_edge, 1, 1, pad_map(x[0], KILN_PAD_EDGE)) \
    X(pad_reflect, 1, 1, pad_map(x[0], KILN_PAD_REFLECT)) \
    X(pad_wrap, 1, 1, pad_map(x[0], KILN_PAD_WRAP)) \
    X(gather, 2, 1, kiln_var_gather(x[0], x[1], 1)) \
    X(conv, 3, 3, kiln_var_conv(x[0], x[1], x[2], padded, 1)) \
    X(conv_grouped, 2, 2, \
      kiln_var_conv(x[0], x[1], NONE, (kiln_window){{}, {2, 1}, {1, 2}, {1, 0}, {1, 0}}, 2)) \
    X(conv_transpose, 3, 3, \
      kiln_var_conv_transpose(x[0], x[1], x[2], (kiln_window){{}, {2, 2}, {}, {1, 1}, {1, 1}}, \
                              2, (int[]){1, 0})) \
    X(max_pool, 1, 1, kiln_var_max_pool(x[0], (kiln_window){{3, 3}, {2, 2}, {}, {1, 1}, {1, 1}})) \
    X(mean_pool, 1, 1, kiln_var_mean_pool(x[0], (kiln_window){{2, 2}, {}, {}, {1, 1}, {1, 1}})) \
    X(resize_bilinear, 1, 1, kiln_var_resize(x[0], 7, 3, KILN_RESIZE_BILINEAR)) \
    X(resize_corners, 1, 1, kiln_var_resize(x[0], 1, 8, KILN_RESIZE_BILINEAR_CORNERS)) \
    X(resize_nearest, 1, 1, kiln_var_resize(x[0], 7, 3, KILN_RESIZE_NEAREST)) \
    X(resize_doubled, 1, 1, kiln_var_resize(x[0], 4, 6, KILN_RESIZE_NEAREST)) \
    X(batch_norm, 3, 3, kiln_var_batch_norm_training(x[0], x[1], x[2], EPSILON, nullptr)) \
    X(batch_norm_rows, 3, 3, kiln_var_batch_norm_training(x[0], x[1], x[2], EPSILON, nullptr)) \
    X(batch_norm_stored, 5, 3, \
      kiln_var_batch_norm(x[0], x[1], x[2], (kiln_var_moments){x[3], x[4]}, EPSILON)) \
    X(batch_variance, 1, 0, batch_variance(x[0])) \
    X(layer_norm, 3, 3, kiln_var_layer_norm(x[0], x[1], x[2], 2, 1e-5)) \
    X(layer_norm_plain, 1, 1, kiln_var_layer_norm(x[0], NONE, NONE, -1, 1e-5)) \
    X(lrn, 1, 1, kiln_var_lrn(x[0], 3, 0.7, 0.75, 1.5)) \
    X(lrn_even, 1, 1, kiln_var_lrn(x[0], 4, 0.7, 0.75, 1.5)) \
    X(network, 5, 5, network(x))
// clang-format on

typedef struct op_case {
    const char *name;
    int inputs, smooth_inputs;
    kiln_var (*record)(const kiln_var *x);
} op_case;

#define RECORDER(name, inputs, smooth, ...)                                                        \
    static kiln_var record_##name(const kiln_var *x)                                               \
    {                                                                                              \
        return __VA_ARGS__;                                                                        \
    }
CASES(RECORDER)
#define ROW(name, inputs, smooth, ...) {#name, inputs, smooth, record_##name},
static const op_case cases[] = {CASES(ROW)};

static test_devices devices;
static kiln_error err;

/* The inputs end with dy, and the outputs are y, sum(y dy) and the real inputs' gradients. */
enum { Y, LOSS, FIRST_GRADIENT };
typedef struct trial {
    kiln_program *program;
    kiln_tensor *inputs[MOST_INPUTS + 1], *outputs[FIRST_GRADIENT + MOST_INPUTS];
    int input_count, gradients;
} trial;

/* `number` is left out of the name if it is negative. */
static kiln_tensor *load(const op_case *c, const char *part, int number, kiln_device *device)
{
    char name[64];
    kiln_format(name, sizeof name, number < 0 ? "%s.%s" : "%s.%s%d", c->name, part, number);
    kiln_named_tensor entry = {name};
    assert_ok(kiln_tensors_load(KILN_TESTS_FOLDER "/api/torch_cases.safetensors", device, &entry, 1,
                                &err));
    return entry.tensor;
}

static void run(trial *t)
{
    assert_ok(kiln_program_run(t->program, t->inputs, t->input_count, t->outputs,
                               FIRST_GRADIENT + t->gradients, &err));
}

static trial start(const op_case *c, kiln_device *device, kiln_dtype dtype)
{
    trial t = {.input_count = c->inputs + 1};
    kiln_tape *tape;
    assert_ok(kiln_tape_create(&tape, &err));
    kiln_var x[MOST_INPUTS + 1], outputs[FIRST_GRADIENT + MOST_INPUTS];
    for (int i = 0; i <= c->inputs; i++) {
        kiln_tensor *stored = i < c->inputs ? load(c, "x", i, device) : load(c, "dy", -1, device);
        const kiln_tensor_info info = kiln_tensor_describe(stored);
        const kiln_dtype own = info.dtype == KILN_F32 ? dtype : info.dtype;
        assert_ok(kiln_tensor_cast(stored, nullptr, own, &t.inputs[i], &err));
        kiln_tensor_free(stored);
        x[i] = kiln_tape_input(tape, own, info.shape);
        t.gradients += own == dtype && i < c->inputs;
    }
    outputs[Y] = c->record(x);
    outputs[LOSS] = kiln_var_sum(kiln_var_multiply(outputs[Y], x[c->inputs]), KILN_ALL_AXES);
    kiln_var_gradients(outputs[LOSS], x, t.gradients, outputs + FIRST_GRADIENT);
    assert_ok(kiln_program_create(tape, outputs, FIRST_GRADIENT + t.gradients, device, nullptr,
                                  &t.program, &err));
    kiln_tape_free(tape);
    run(&t);
    return t;
}

static void finish(trial *t)
{
    kiln_program_free(t->program);
    for (int i = 0; i < KILN_LENGTH(t->inputs); i++)
        kiln_tensor_free(t->inputs[i]);
    for (int i = 0; i < KILN_LENGTH(t->outputs); i++)
        kiln_tensor_free(t->outputs[i]);
}

static void compare_with_torch(const op_case *c, int d, kiln_dtype dtype, double tolerance)
{
    trial t = start(c, devices.at[d], dtype);
    for (int i = -1; i < t.gradients; i++) {
        const kiln_tensor *got = t.outputs[i < 0 ? Y : FIRST_GRADIENT + i];
        kiln_tensor *expected = load(c, i < 0 ? "y" : "dx", i, devices.at[0]);
        kiln_comparison found;
        assert_int_equal(kiln_tensor_describe(got).dtype, dtype);
        assert_ok(kiln_tensor_compare(got, expected, tolerance, tolerance, &found, &err));
        assert_that(!found.mismatches, "on %s in %s, %s %d is off by up to %g", devices.names[d],
                    kiln_dtype_name(dtype), i < 0 ? "result" : "gradient", KILN_MAX(i, 0),
                    found.largest_difference);
        kiln_tensor_free(expected);
    }
    finish(&t);
}

static double loss_at(trial *t, int input, const double *values)
{
    double loss;
    assert_ok(kiln_tensor_write(t->inputs[input], KILN_F64, values, &err));
    run(t);
    assert_ok(kiln_tensor_read(t->outputs[LOSS], KILN_F64, &loss, &err));
    return loss;
}

static void compare_with_differences(const op_case *c, int d)
{
    const double step = 1e-6;
    trial t = start(c, devices.at[d], KILN_F64);
    for (int i = 0; i < c->smooth_inputs; i++) {
        const kiln_shape shape = kiln_tensor_describe(t.inputs[i]).shape;
        double x[MOST_ELEMENTS], gradient[MOST_ELEMENTS];
        assert_in_range(kiln_shape_count(&shape), 1, MOST_ELEMENTS);
        assert_ok(kiln_tensor_read(t.inputs[i], KILN_F64, x, &err));
        assert_ok(kiln_tensor_read(t.outputs[FIRST_GRADIENT + i], KILN_F64, gradient, &err));
        for (int k = 0; k < kiln_shape_count(&shape); k++) {
            const double centre = x[k];
            x[k] = centre + step;
            const double above = loss_at(&t, i, x);
            x[k] = centre - step;
            const double slope = (above - loss_at(&t, i, x)) / (2 * step);
            x[k] = centre;
            assert_that(fabs(slope - gradient[k]) <= 1e-6 * (1 + fabs(slope)),
                        "on %s, element %d of input %d has slope %.9g and gradient %.9g",
                        devices.names[d], k, i, slope, gradient[k]);
        }
        loss_at(&t, i, x);
    }
    finish(&t);
}

static void op_is_right(void **state)
{
    for (int d = 0; d < devices.count; d++) {
        compare_with_torch(*state, d, KILN_F64, 1e-12);
        compare_with_torch(*state, d, KILN_F32, 2e-5);
        compare_with_differences(*state, d);
    }
}

int main(void)
{
    devices = test_open_devices(false);
    struct CMUnitTest tests[KILN_LENGTH(cases)];
    for (int i = 0; i < KILN_LENGTH(cases); i++)
        tests[i] =
            (struct CMUnitTest){cases[i].name, op_is_right, .initial_state = (void *)&cases[i]};
    const int failed = cmocka_run_group_tests(tests, nullptr, nullptr);
    test_close_devices(&devices);
    return failed;
}
