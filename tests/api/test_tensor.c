/* Tensors: views, copies, fills, files and events, on every device. */
#include "support/devices.h"

#include <kiln/tensor.h>
#include <math.h>
#include <stdlib.h>

static const kiln_dtype every_type[] = {KILN_F64, KILN_F32, KILN_F16, KILN_BF16,
                                        KILN_I32, KILN_I64, KILN_U8};
static test_devices devices;
static kiln_device *device;
static kiln_error err;

/* Tensors that the present test has made, which its teardown frees. */
static kiln_tensor *made[256];
static int made_count;

static kiln_tensor **next(void)
{
    assert_in_range(made_count, 0, KILN_LENGTH(made) - 1);
    return &made[made_count++];
}

static int free_made(void **)
{
    for (int i = 0; i < made_count; i++)
        kiln_tensor_free(made[i]);
    made_count = 0;
    return 0;
}

static kiln_tensor *zeros(kiln_device *on, kiln_dtype dtype, kiln_shape shape)
{
    kiln_tensor **tensor = next();
    assert_ok(kiln_tensor_create(on, dtype, shape, tensor, &err));
    return *tensor;
}

static kiln_tensor *counting(kiln_dtype dtype, kiln_shape shape)
{
    int32_t values[256];
    for (int i = 0; i < KILN_LENGTH(values); i++)
        values[i] = i;
    kiln_tensor *tensor = zeros(device, dtype, shape);
    assert_ok(kiln_tensor_write(tensor, KILN_I32, values, &err));
    return tensor;
}

static kiln_tensor *slice(kiln_tensor *tensor, int axis, int start, int length, int step)
{
    kiln_tensor **view = next();
    assert_ok(kiln_tensor_slice(tensor, axis, start, length, step, view, &err));
    return *view;
}

static kiln_tensor *swapped(kiln_tensor *matrix)
{
    kiln_tensor **view = next();
    assert_ok(kiln_tensor_transpose(matrix, (int[]){1, 0}, view, &err));
    return *view;
}

static void assert_values(const kiln_tensor *tensor, const double *expected, int count)
{
    double values[64];
    const kiln_shape shape = kiln_tensor_describe(tensor).shape;
    assert_int_equal(kiln_shape_count(&shape), count);
    assert_ok(kiln_tensor_read(tensor, KILN_F64, values, &err));
    for (int i = 0; i < count; i++)
        assert_that(values[i] == expected[i], "element %d is %g, not %g", i, values[i],
                    expected[i]);
}
#define assert_holds(tensor, ...)                                                                  \
    assert_values(tensor, (double[]){__VA_ARGS__}, KILN_LENGTH(((double[]){__VA_ARGS__})))

static int64_t mismatches(const kiln_tensor *a, const kiln_tensor *b, double tolerance)
{
    kiln_comparison found;
    assert_ok(kiln_tensor_compare(a, b, 0, tolerance, &found, &err));
    return found.mismatches;
}

static void views_share_memory_and_outlive_their_source(void **)
{
    kiln_tensor *whole = counting(KILN_F32, KILN_SHAPE(3, 4)), **flat = next();
    kiln_tensor *corner = slice(slice(whole, 0, 1, 2, 1), 1, 3, 2, -2);
    assert_holds(swapped(corner), 7, 11, 5, 9);
    assert_false(kiln_tensor_describe(corner).dense);
    assert_ok(kiln_tensor_reshape(whole, KILN_SHAPE(12), flat, &err));
    kiln_tensor_free(whole);
    made[0] = nullptr;
    assert_ok(kiln_tensor_fill(corner, -1, &err));
    assert_holds(*flat, 0, 1, 2, 3, 4, -1, 6, -1, 8, -1, 10, -1);
}

static void casts_go_between_all_types_and_devices(void **state)
{
    for (int i = 0; i < KILN_LENGTH(every_type); i++, free_made(state)) {
        kiln_tensor *dense = counting(every_type[i], KILN_SHAPE(2, 3)), *turned = swapped(dense);
        for (int j = 0; j < KILN_LENGTH(every_type); j++)
            for (int d = 0; d < devices.count; d++) {
                kiln_tensor **cast = next(), *back = zeros(device, every_type[i], KILN_SHAPE(3, 2));
                assert_ok(kiln_tensor_cast(turned, devices.at[d], every_type[j], cast, &err));
                assert_int_equal(kiln_tensor_describe(*cast).dtype, every_type[j]);
                assert_holds(*cast, 0, 3, 1, 4, 2, 5);
                assert_ok(kiln_tensor_copy(back, *cast, &err));
                assert_holds(swapped(back), 0, 1, 2, 3, 4, 5);
            }
    }
}

static void casts_round(void **)
{
    const double values[] = {1 + 0x1.8p-10, -2.75, 70000};
    kiln_tensor *half = zeros(device, KILN_F16, KILN_SHAPE(3)),
                *brain = zeros(device, KILN_BF16, KILN_SHAPE(3));
    kiln_tensor *whole = zeros(device, KILN_I32, KILN_SHAPE(3));
    for (int i = 0; i < made_count; i++)
        assert_ok(kiln_tensor_write(made[i], KILN_F64, values, &err));
    assert_holds(half, 1 + 0x1p-9, -2.75, INFINITY);
    assert_holds(brain, 1, -2.75, 70144);
    assert_holds(whole, 1, -2, 70000);
}

static void copies_may_overlap(void **)
{
    kiln_tensor *square = counting(KILN_F32, KILN_SHAPE(2, 2)),
                *line = counting(KILN_U8, KILN_SHAPE(5));
    assert_ok(kiln_tensor_copy(square, swapped(square), &err));
    assert_holds(square, 0, 2, 1, 3);
    assert_ok(kiln_tensor_copy(slice(line, 0, 1, 4, 1), slice(line, 0, 0, 4, 1), &err));
    assert_holds(line, 0, 0, 1, 2, 3);
}

static void wrapped_memory_is_used_in_place(void **)
{
    float memory[5] = {1, 2, 3, 4, 5};
    kiln_tensor **host = next(), **odd = next(), *own = counting(KILN_F32, KILN_SHAPE(4));
    assert_ok(kiln_tensor_wrap(devices.at[0], KILN_F32, KILN_SHAPE(2), (int64_t[]){3}, memory + 1,
                               host, &err));
    float *on_device = kiln_tensor_describe(own).data;
    assert_ok(kiln_tensor_wrap(device, KILN_F32, KILN_SHAPE(2), nullptr, on_device + 1, odd, &err));
    assert_ok(kiln_tensor_copy(*host, *odd, &err));
    assert_memory_equal(memory, ((float[]){1, 1, 3, 4, 2}), sizeof memory);
    assert_ok(kiln_tensor_fill(*odd, 9, &err));
    assert_holds(own, 0, 9, 9, 3);
}

static void events_follow_queued_copies(void **)
{
    kiln_tensor **pinned = next(), *source = counting(KILN_I32, KILN_SHAPE(3));
    kiln_event *before, *after;
    double ms = -1;
    assert_ok(kiln_tensor_create_pinned(device, KILN_I32, KILN_SHAPE(3), pinned, &err));
    assert_ok(kiln_event_record(device, &before, &err));
    assert_ok(kiln_tensor_copy_async(*pinned, source, &err));
    assert_ok(kiln_event_record(device, &after, &err));
    assert_ok(kiln_event_wait(after, &err));
    assert_memory_equal(kiln_tensor_describe(*pinned).data, ((int32_t[]){0, 1, 2}),
                        3 * sizeof(int32_t));
    assert_ok(kiln_event_milliseconds(before, after, &ms, &err));
    assert_true(ms >= 0);
    kiln_event_free(before);
    kiln_event_free(after);
}

static void comparison_counts_and_locates(void **)
{
    kiln_tensor *a = zeros(device, KILN_F32, KILN_SHAPE(5)),
                *b = zeros(devices.at[0], KILN_F64, KILN_SHAPE(5));
    kiln_comparison found;
    assert_ok(kiln_tensor_write(a, KILN_F64, (double[]){NAN, INFINITY, 101, 2, 3}, &err));
    assert_ok(kiln_tensor_write(b, KILN_F64, (double[]){NAN, INFINITY, 100, 4, 3.25}, &err));
    assert_ok(kiln_tensor_compare(a, b, 0.01, 0.25, &found, &err));
    assert_true(found.mismatches == 1 && found.first_mismatch == 3 &&
                found.largest_difference == 2);
    assert_ok(kiln_tensor_fill(a, 1, &err));
    assert_ok(kiln_tensor_compare(a, b, 1e9, 1e9, &found, &err));
    assert_true(found.mismatches == 2 && isinf(found.largest_difference));
}

static void printing_cuts_long_axes(void **)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    kiln_tensor *one = zeros(device, KILN_BF16, KILN_SHAPE(1));
    assert_ok(kiln_tensor_fill(one, 0.5, &err));
    assert_ok(kiln_tensor_print(one, stream, &err));
    assert_ok(kiln_tensor_print(counting(KILN_U8, KILN_SHAPE(2, 8)), stream, &err));
    fclose(stream);
    assert_string_equal(
        text, "bf16 1\n[0.5]\nu8 2x8\n[[0, 1, 2, ..., 5, 6, 7],\n [8, 9, 10, ..., 13, 14, 15]]\n");
    free(text);
}

static void identity_fills_each_matrix(void **)
{
    kiln_tensor *stack = counting(KILN_I32, KILN_SHAPE(2, 2, 3));
    assert_ok(kiln_tensor_fill_identity(stack, &err));
    assert_holds(stack, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0);
}

/* Allows five standard errors. */
static void assert_moments(const kiln_tensor *tensor, double mean, double variance)
{
    const kiln_shape shape = kiln_tensor_describe(tensor).shape;
    const int64_t count = kiln_shape_count(&shape);
    double *values = malloc(count * sizeof *values), sum = 0, squares = 0;
    assert_ok(kiln_tensor_read(tensor, KILN_F64, values, &err));
    for (int64_t i = 0; i < count; i++) {
        sum += values[i] - mean;
        squares += (values[i] - mean) * (values[i] - mean);
    }
    free(values);
    assert_that(fabs(sum) < 5 * sqrt(variance * count), "the mean is off by %g", sum / count);
    assert_that(fabs(squares / variance - count) < 5 * sqrt(2.0 * count),
                "the variance is %g, not %g", squares / count, variance);
}

static void random_fills_have_their_distributions(void **)
{
    kiln_tensor *t = zeros(device, KILN_F32, KILN_SHAPE(101, 33, 3, 3));
    assert_ok(kiln_tensor_fill_uniform(t, -1, 5, 1, &err));
    assert_moments(t, 2, 3);
    assert_ok(kiln_tensor_fill_gaussian(t, -3, 2, 2, &err));
    assert_moments(t, -3, 4);
    assert_ok(kiln_tensor_fill_bernoulli(t, 0.25, 3, &err));
    assert_moments(t, 0.25, 0.1875);
    assert_ok(kiln_tensor_fill_glorot(t, 4, &err));
    assert_moments(t, 0, 2.0 / (9 * (101 + 33)));
    assert_ok(kiln_tensor_fill_he(t, 5, &err));
    assert_moments(t, 0, 2.0 / (9 * 33));
    kiln_tensor *bytes = zeros(device, KILN_U8, KILN_SHAPE(30001)),
                *words = zeros(device, KILN_I32, KILN_SHAPE(30001));
    assert_ok(kiln_tensor_fill_bits(bytes, 6, &err));
    assert_moments(bytes, 127.5, (0x1p16 - 1) / 12);
    assert_ok(kiln_tensor_fill_bits(words, 6, &err));
    assert_moments(words, -0.5, 0x1p64 / 12);
}

static void a_seed_gives_one_stream_for_any_length_layout_and_device(void **)
{
    kiln_tensor *longer = zeros(devices.at[0], KILN_F64, KILN_SHAPE(1000)), **expected = next();
    assert_ok(kiln_tensor_reshape(slice(longer, 0, 0, 35, 1), KILN_SHAPE(5, 7), expected, &err));
    kiln_tensor *layouts[] = {zeros(device, KILN_F32, KILN_SHAPE(5, 7)),
                              swapped(zeros(device, KILN_F32, KILN_SHAPE(7, 5)))};
    for (int i = 0; i < KILN_LENGTH(layouts); i++) {
        assert_ok(kiln_tensor_fill_uniform(longer, 0, 1, 7, &err));
        assert_ok(kiln_tensor_fill_uniform(layouts[i], 0, 1, 7, &err));
        assert_int_equal(mismatches(layouts[i], *expected, 0), 0);
        assert_ok(kiln_tensor_fill_uniform(layouts[i], 0, 1, 7 + (1ull << 32), &err));
        assert_int_equal(mismatches(layouts[i], *expected, 0), 35);
        assert_ok(kiln_tensor_fill_gaussian(longer, 0, 1, 7, &err));
        assert_ok(kiln_tensor_fill_gaussian(layouts[i], 0, 1, 7, &err));
        assert_int_equal(mismatches(layouts[i], *expected, 2e-6), 0);
    }
}

static void files_keep_types_shapes_and_values(void **)
{
    const kiln_path npy = test_scratch("t.npy"), both = test_scratch("t.safetensors");
    for (int i = 0; i < KILN_LENGTH(every_type); i++) {
        const kiln_dtype dtype = every_type[i];
        const kiln_named_tensor saved[] = {{"turned", swapped(counting(dtype, KILN_SHAPE(2, 3)))},
                                           {"empty", zeros(device, dtype, KILN_SHAPE(2, 0))}};
        kiln_named_tensor loaded[] = {{"turned"}, {"empty"}};
        assert_ok(kiln_tensors_save(both.text, saved, 2, &err));
        assert_ok(kiln_tensors_load(both.text, device, loaded, 2, &err));
        for (int k = 0; k < 2; k++) {
            kiln_tensor **read = next();
            *next() = loaded[k].tensor;
            assert_int_equal(kiln_tensor_describe(loaded[k].tensor).dtype, dtype);
            assert_int_equal(mismatches(loaded[k].tensor, saved[k].tensor, 0), 0);
            assert_ok(kiln_tensor_save_npy(npy.text, saved[k].tensor, &err));
            assert_ok(kiln_tensor_load_npy(npy.text, device, read, &err));
            assert_int_equal(kiln_tensor_describe(*read).dtype,
                             dtype == KILN_BF16 ? KILN_F32 : dtype);
            assert_int_equal(mismatches(*read, saved[k].tensor, 0), 0);
        }
    }
    kiln_named_tensor wanted[] = {{"turned"}, {"other"}};
    assert_fails(kiln_tensors_load(both.text, device, wanted, 2, &err), KILN_BAD_FILE, "'other'");
    assert_null(wanted[0].tensor);
}

static void empty_tensors_touch_nothing(void **)
{
    kiln_tensor *whole = counting(KILN_F32, KILN_SHAPE(2, 2)), *none = slice(whole, 0, 2, 0, 1);
    assert_ok(kiln_tensor_fill_identity(none, &err));
    assert_ok(kiln_tensor_fill_he(swapped(none), 1, &err));
    assert_ok(kiln_tensor_copy(none, zeros(devices.at[0], KILN_F16, KILN_SHAPE(0, 2)), &err));
    assert_holds(whole, 0, 1, 2, 3);
}

static void nonsense_is_refused(void **)
{
    kiln_tensor *t = counting(KILN_I32, KILN_SHAPE(2, 3)), *out = t;
    kiln_tensor *real = zeros(device, KILN_F32, KILN_SHAPE(6));
    assert_fails(kiln_tensor_create(device, KILN_F32, KILN_SHAPE(2, -1), &out, &err), KILN_INVALID,
                 "2x-1");
    assert_null(out);
    assert_fails(kiln_tensor_create(device, KILN_F32, (kiln_shape){7}, &out, &err), KILN_INVALID,
                 "axes");
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
    assert_fails(kiln_tensor_create(device, 99, KILN_SHAPE(1), &out, &err), KILN_INVALID, "type");
    assert_fails(kiln_tensor_create(device, KILN_U8, KILN_SHAPE(INT64_MAX, 2), &out, &err),
                 KILN_UNSUPPORTED, "limit");
    assert_fails(kiln_tensor_wrap(device, KILN_F32, KILN_SHAPE(1), nullptr, nullptr, &out, &err),
                 KILN_INVALID, "NULL");
    assert_fails(kiln_tensor_slice(t, 2, 0, 1, 1, &out, &err), KILN_INVALID, "no axis 2");
    assert_fails(kiln_tensor_slice(t, 1, 1, 2, 2, &out, &err), KILN_INVALID, "do not fit");
    assert_fails(kiln_tensor_slice(t, 1, 1, 3, INT64_MIN, &out, &err), KILN_INVALID, "do not fit");
    assert_fails(kiln_tensor_transpose(t, (int[]){1, 1}, &out, &err), KILN_INVALID,
                 "each axis once");
    assert_fails(kiln_tensor_reshape(t, KILN_SHAPE(5), &out, &err), KILN_INVALID, "reshaped to 5");
    assert_fails(kiln_tensor_reshape(swapped(t), KILN_SHAPE(6), &out, &err), KILN_INVALID, "dense");
    assert_fails(kiln_tensor_copy(t, real, &err), KILN_INVALID, "2x3 and 6");
    assert_fails(kiln_tensor_fill_gaussian(t, 0, 1, 0, &err), KILN_INVALID, "real type");
    assert_fails(kiln_tensor_fill_uniform(real, 1, 0, 0, &err), KILN_INVALID, "distribution");
    assert_fails(kiln_tensor_fill_bernoulli(t, 1.5, 0, &err), KILN_INVALID, "probability");
    assert_fails(kiln_tensor_fill_bits(real, 0, &err), KILN_INVALID, "i32 or u8");
    assert_fails(kiln_tensor_fill_glorot(real, 0, &err), KILN_INVALID, "two axes");
}

#define TEST(name) cmocka_unit_test_teardown(name, free_made)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(views_share_memory_and_outlive_their_source),
        TEST(casts_go_between_all_types_and_devices),
        TEST(casts_round),
        TEST(copies_may_overlap),
        TEST(wrapped_memory_is_used_in_place),
        TEST(events_follow_queued_copies),
        TEST(comparison_counts_and_locates),
        TEST(printing_cuts_long_axes),
        TEST(identity_fills_each_matrix),
        TEST(random_fills_have_their_distributions),
        TEST(a_seed_gives_one_stream_for_any_length_layout_and_device),
        TEST(files_keep_types_shapes_and_values),
        TEST(empty_tensors_touch_nothing),
        TEST(nonsense_is_refused),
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
