/* How tapes fail, and how programs take their tensors, on every device. */
#include "support/devices.h"

#include <kiln/autograd.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

static test_devices devices;
static kiln_device *device;
static kiln_error err;

static kiln_tape *new_tape(void)
{
    kiln_tape *tape;
    assert_ok(kiln_tape_create(&tape, &err));
    return tape;
}

/* Frees the tape. */
static kiln_program *compile(const kiln_var *outputs, int count, uint64_t seed)
{
    kiln_program *program;
    assert_ok(kiln_program_create(outputs->tape, outputs, count, device,
                                  &(kiln_program_options){seed}, &program, &err));
    kiln_tape_free(outputs->tape);
    return program;
}

static void free_tensors(kiln_tensor **tensors, int count)
{
    for (int i = 0; i < count; i++)
        kiln_tensor_free(tensors[i]);
}

static void outputs_may_replace_inputs(void **)
{
    kiln_tape *tape = new_tape();
    const kiln_var a = kiln_tape_input(tape, KILN_I32, KILN_SHAPE(1)),
                   b = kiln_tape_input(tape, KILN_I32, KILN_SHAPE(1));
    kiln_program *fibonacci = compile((kiln_var[]){b, kiln_var_add(a, b)}, 2, 0);
    kiln_tensor *pair[2];
    for (int i = 0; i < 2; i++) {
        assert_ok(kiln_tensor_create(device, KILN_I32, KILN_SHAPE(1), &pair[i], &err));
        assert_ok(kiln_tensor_fill(pair[i], i, &err));
    }
    for (int step = 0; step < 10; step++)
        assert_ok(kiln_program_run(fibonacci, pair, 2, pair, 2, &err));
    int32_t tenth;
    assert_ok(kiln_tensor_read(pair[0], KILN_I32, &tenth, &err));
    assert_int_equal(tenth, 55);
    assert_fails(kiln_program_run(fibonacci, pair, 1, pair, 2, &err), KILN_INVALID, "2 inputs");
    free_tensors(pair, 2);
    kiln_program_free(fibonacci);
}

/* A CPU writes these past its caches, in aligned pieces; odd sides leave most rows unaligned. */
static void results_larger_than_the_caches_are_right(void **)
{
    enum { ROWS = 2901, COLUMNS = 2903, COUNT = ROWS * COLUMNS };
    const kiln_var x = kiln_tape_input(new_tape(), KILN_F32, KILN_SHAPE(ROWS, COLUMNS));
    kiln_program *program =
        compile((kiln_var[]){kiln_var_transpose(kiln_var_add(x, x), (int[]){1, 0})}, 1, 0);
    kiln_tensor *t[2] = {};
    float *in = malloc(2 * sizeof(float[COUNT])), *out = in + COUNT;
    assert_that(in, "out of memory");
    for (int i = 0; i < COUNT; i++)
        in[i] = (float)i;
    assert_ok(kiln_tensor_create(device, KILN_F32, KILN_SHAPE(ROWS, COLUMNS), &t[0], &err));
    assert_ok(kiln_tensor_write(t[0], KILN_F32, in, &err));
    assert_ok(kiln_program_run(program, &t[0], 1, &t[1], 1, &err));
    assert_ok(kiln_tensor_read(t[1], KILN_F32, out, &err));
    for (int i = 0; i < COUNT; i++)
        assert_that(out[i % COLUMNS * ROWS + i / COLUMNS] == 2 * in[i], "element %d is wrong", i);
    free(in);
    free_tensors(t, 2);
    kiln_program_free(program);
}

static void tensors_may_be_views_of_other_types_elsewhere(void **)
{
    kiln_program *doubler = compile(
        (kiln_var[]){kiln_var_scale(kiln_tape_input(new_tape(), KILN_F32, KILN_SHAPE(2, 3)), 2)}, 1,
        0);
    uint8_t columns[] = {1, 4, 2, 5, 3, 6};
    double result[6];
    kiln_tensor *t[3];
    assert_ok(kiln_tensor_wrap(devices.at[0], KILN_U8, KILN_SHAPE(2, 3), (int64_t[]){1, 2}, columns,
                               &t[0], &err));
    assert_ok(
        kiln_tensor_wrap(devices.at[0], KILN_F64, KILN_SHAPE(2, 3), nullptr, result, &t[1], &err));
    assert_ok(kiln_program_run(doubler, &t[0], 1, &t[1], 1, &err));
    assert_memory_equal(result, ((double[]){2, 4, 6, 8, 10, 12}), sizeof result);
    assert_ok(kiln_tensor_reshape(t[1], KILN_SHAPE(6), &t[2], &err));
    assert_fails(kiln_program_run(doubler, &t[0], 1, &t[2], 1, &err), KILN_INVALID,
                 "output 0 must be 2x3, not 6");
    free_tensors(t, 3);
    kiln_program_free(doubler);
}

/* A window of ones over a map of ones counts the cells that it covers. */
static void convolutions_run_in_16_bits(void **)
{
    const kiln_shape shapes[] = {KILN_SHAPE(1, 8, 3, 3), KILN_SHAPE(1, 8, 2, 2)};
    kiln_tape *tape = new_tape();
    kiln_var in[2], out[2];
    kiln_tensor *t[4] = {};
    for (int i = 0; i < 2; i++) {
        in[i] = kiln_tape_input(tape, KILN_BF16, shapes[i]);
        assert_ok(kiln_tensor_create(device, KILN_BF16, shapes[i], &t[i], &err));
        assert_ok(kiln_tensor_fill(t[i], 1, &err));
    }
    out[0] = kiln_var_conv(in[0], in[1], (kiln_var){}, (kiln_window){}, 1);
    kiln_var_gradients(out[0], &in[1], 1, &out[1]);
    kiln_program *program = compile(out, 2, 0);
    assert_ok(kiln_program_run(program, t, 2, t + 2, 2, &err));
    for (int i = 0; i < 2; i++) {
        int32_t values[32];
        assert_int_equal(kiln_tensor_describe(t[2 + i]).dtype, KILN_BF16);
        assert_ok(kiln_tensor_read(t[2 + i], KILN_I32, values, &err));
        for (int k = 0; k < (i ? 32 : 4); k++)
            assert_int_equal(values[k], i ? 4 : 32);
    }
    free_tensors(t, 4);
    kiln_program_free(program);
}

static kiln_var softmax_of_row(kiln_var x)
{
    return kiln_var_softmax(x, 1);
}

static void infinities_and_nans_follow_ieee(void **)
{
    static const struct {
        kiln_var (*op)(kiln_var);
        float x[4], y[4];
    } cases[] = {
        {kiln_var_exp, {-INFINITY, 88.5f, 89, NAN}, {0, 2.7230878e38f, INFINITY, NAN}},
        {kiln_var_log, {0, -1, INFINITY, 1 + 0x1p-20f}, {-INFINITY, NAN, INFINITY, 9.5367386e-7f}},
        {kiln_var_sqrt, {0, -1, INFINITY, NAN}, {0, NAN, INFINITY, NAN}},
        {kiln_var_gelu, {-1e30f, 1e30f, 0, NAN}, {0, 1e30f, 0, NAN}},
        {softmax_of_row, {-INFINITY, 1e30f, 1e30f, 0}, {0, 0.5f, 0.5f, 0}},
        {softmax_of_row, {1, NAN, 2, 3}, {NAN, NAN, NAN, NAN}},
    };
    for (int i = 0; i < 2 * KILN_LENGTH(cases); i++) {
        const kiln_shape shape = i % 2 ? KILN_SHAPE(1, 4) : KILN_SHAPE(1, 4, 1, 1);
        const kiln_var y = cases[i / 2].op(kiln_tape_input(new_tape(), KILN_F32, shape));
        kiln_program *program = compile(&y, 1, 0);
        kiln_tensor *t[3] = {};
        kiln_comparison found;
        for (int k = 0; k < 2; k++) {
            assert_ok(kiln_tensor_create(device, KILN_F32, shape, &t[k], &err));
            assert_ok(kiln_tensor_write(t[k], KILN_F32, k ? cases[i / 2].y : cases[i / 2].x, &err));
        }
        assert_ok(kiln_program_run(program, &t[0], 1, &t[2], 1, &err));
        assert_ok(kiln_tensor_compare(t[2], t[1], 2e-5, 0, &found, &err));
        assert_that(!found.mismatches, "case %d is wrong at %d", i / 2, (int)found.first_mismatch);
        free_tensors(t, 3);
        kiln_program_free(program);
    }
}

enum { DROPOUT_LENGTH = 4000 };

static void draw_masks(uint64_t seed, float masks[2][DROPOUT_LENGTH])
{
    const kiln_shape shape = KILN_SHAPE(4, DROPOUT_LENGTH / 4);
    const kiln_var x = kiln_tape_input(new_tape(), KILN_F32, shape);
    kiln_var outputs[2] = {kiln_var_dropout(x, 0.75f)};
    kiln_var_gradients(outputs[0], &x, 1, &outputs[1]);
    kiln_program *program = compile(outputs, 2, seed);
    kiln_tensor *t[3] = {};
    assert_ok(kiln_tensor_create(device, KILN_F32, shape, &t[0], &err));
    assert_ok(kiln_tensor_fill(t[0], 1, &err));
    for (int run = 0; run < 2; run++) {
        kiln_comparison with_gradient;
        assert_ok(kiln_program_run(program, t, 1, t + 1, 2, &err));
        assert_ok(kiln_tensor_read(t[1], KILN_F32, masks[run], &err));
        assert_ok(kiln_tensor_compare(t[1], t[2], 0, 0, &with_gradient, &err));
        assert_int_equal(with_gradient.mismatches, 0);
    }
    free_tensors(t, 3);
    kiln_program_free(program);
}

static void dropout_follows_its_seed_and_its_gradient_the_mask(void **)
{
    static float first[2][DROPOUT_LENGTH], again[2][DROPOUT_LENGTH], other[2][DROPOUT_LENGTH];
    draw_masks(1, first);
    draw_masks(1, again);
    draw_masks(2, other);
    assert_memory_equal(first, again, sizeof first);
    assert_memory_not_equal(first, other, sizeof first);
    assert_memory_not_equal(first[0], first[1], sizeof first[0]);
    int kept = 0;
    for (int i = 0; i < DROPOUT_LENGTH; i++) {
        assert_true(first[0][i] == 0 || first[0][i] == 4);
        kept += first[0][i] != 0;
    }
    assert_in_range(kept, 900, 1100);
}

static kiln_var matrix(void)
{
    return kiln_tape_input(new_tape(), KILN_F32, KILN_SHAPE(2, 3));
}

/* Frees the tape. */
static void assert_refused(kiln_var y, kiln_status status, const char *fragment)
{
    kiln_program *program;
    y = kiln_var_sum(kiln_var_lrn(y, 3, 1, 1, 1), KILN_ALL_AXES);
    assert_int_equal(kiln_var_shape(y).rank, 0);
    assert_fails(kiln_program_create(y.tape, &y, 1, device, nullptr, &program, &err), status,
                 fragment);
    kiln_tape_free(y.tape);
}

static void the_first_failure_sticks(void **)
{
    const kiln_var foreign = matrix(), none = {};
    kiln_var x = matrix(), slope;
    assert_refused(kiln_var_matmul(x, x, false, false), KILN_INVALID, "2x3 and 2x3");
    x = matrix();
    assert_refused(kiln_var_add(x, kiln_var_cast(x, KILN_F64)), KILN_INVALID, "f32 and f64");
    x = matrix();
    assert_refused(kiln_var_conv(x, x, none, (kiln_window){}, 1), KILN_INVALID, "NCHW");
    x = matrix();
    assert_refused(kiln_var_gather(x, x, 0), KILN_INVALID, "whole numbers");
    assert_refused(kiln_var_add(matrix(), foreign), KILN_INVALID, "another tape");
    assert_refused(kiln_var_add(matrix(), none), KILN_INVALID, "lacks operand 1");
    assert_refused(kiln_var_softmax(matrix(), -3), KILN_INVALID, "no axis -3");
    assert_refused(kiln_var_reshape(matrix(), (kiln_shape){9}), KILN_INVALID, "not 9");
    assert_refused(
        kiln_var_pad(matrix(), (int64_t[]){2, 0}, (int64_t[]){0, 0}, KILN_PAD_REFLECT, 0),
        KILN_INVALID, "too short");
    assert_refused(kiln_tape_input(new_tape(), KILN_F32, KILN_SHAPE(0)), KILN_INVALID,
                   "no elements");
    x = matrix();
    kiln_var_gradients(kiln_var_tanh(x), &x, 1, &slope);
    kiln_var_gradients(kiln_var_exp(slope), &x, 1, &slope);
    assert_refused(slope, KILN_UNSUPPORTED, "differentiated again");
    assert_null(kiln_var_add(none, foreign).tape);
    kiln_tape_free(foreign.tape);
}

typedef struct descent {
    char device[16];
    double target, reached;
} descent;

/* Minimises (x - target)^2. It asserts nothing, as it is not on the test's own thread. */
static void *descend(void *argument)
{
    descent *d = argument;
    kiln_device *own = nullptr;
    kiln_tape *tape = nullptr;
    kiln_program *step = nullptr;
    kiln_tensor *place = nullptr;
    if (kiln_device_open(d->device, 1, &own, nullptr) || kiln_tape_create(&tape, nullptr) ||
        kiln_tensor_create(own, KILN_F64, KILN_SHAPE(1), &place, nullptr))
        goto done;
    const kiln_var x = kiln_tape_input(tape, KILN_F64, KILN_SHAPE(1));
    const kiln_var gap = kiln_var_subtract(x, kiln_var_constant(x, d->target));
    kiln_var slope;
    kiln_var_gradients(kiln_var_multiply(gap, gap), &x, 1, &slope);
    const kiln_var moved = kiln_var_subtract(x, kiln_var_scale(slope, 0.1));
    kiln_status status = kiln_program_create(tape, &moved, 1, own, nullptr, &step, nullptr);
    for (int i = 0; i < 200 && !status; i++)
        status = kiln_program_run(step, &place, 1, &place, 1, nullptr);
    if (!status) kiln_tensor_read(place, KILN_F64, &d->reached, nullptr);
done:
    kiln_device_free(own);
    kiln_tape_free(tape);
    kiln_program_free(step);
    kiln_tensor_free(place);
    return nullptr;
}

static void two_threads_train_at_once(void **)
{
    descent descents[] = {{.target = 3}, {.target = -5}};
    pthread_t threads[KILN_LENGTH(descents)];
    for (int i = 0; i < KILN_LENGTH(descents); i++) {
        memcpy(descents[i].device, kiln_device_describe(device).id, sizeof descents[i].device);
        assert_int_equal(pthread_create(&threads[i], nullptr, descend, &descents[i]), 0);
    }
    for (int i = 0; i < KILN_LENGTH(descents); i++)
        pthread_join(threads[i], nullptr);
    for (int i = 0; i < KILN_LENGTH(descents); i++)
        assert_true(fabs(descents[i].reached - descents[i].target) < 1e-12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outputs_may_replace_inputs),
        cmocka_unit_test(tensors_may_be_views_of_other_types_elsewhere),
        cmocka_unit_test(results_larger_than_the_caches_are_right),
        cmocka_unit_test(convolutions_run_in_16_bits),
        cmocka_unit_test(infinities_and_nans_follow_ieee),
        cmocka_unit_test(dropout_follows_its_seed_and_its_gradient_the_mask),
        cmocka_unit_test(the_first_failure_sticks),
        cmocka_unit_test(two_threads_train_at_once),
    };
    devices = test_open_devices(false);
    int failed = 0;
    for (int d = 0; d < devices.count; d++) {
        device = devices.at[d];
        failed += cmocka_run_group_tests_name(devices.names[d], tests, nullptr, nullptr);
    }
    test_close_devices(&devices);
    return failed;
}
