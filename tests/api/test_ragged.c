/* Ragged arrays, on every device. */
#include "support/devices.h"

#include <kiln/ragged.h>

static const int32_t numbers[] = {1, 2, 3, 4, 5, 6, 7};
static const kiln_row rows[] = {
    {numbers, 3}, {nullptr, 0}, {numbers + 3, 1}, {numbers + 4, 2}, {numbers + 6, 1}};
static const kiln_row_group groups[] = {{rows, 2}, {nullptr, 0}, {rows + 2, 2}, {rows + 4, 1}};
static kiln_device *device;
static kiln_error err;

static void assert_starts(const kiln_tensor *starts, const int64_t *expected, int count)
{
    int64_t read[8];
    assert_int_equal(kiln_tensor_describe(starts).shape.dims[0], count);
    assert_ok(kiln_tensor_read(starts, KILN_I64, read, &err));
    assert_memory_equal(read, expected, count * sizeof *read);
}

static void assert_rows(const kiln_row *got, const kiln_row *expected, int64_t count)
{
    for (int64_t r = 0; r < count; r++) {
        assert_int_equal(got[r].length, expected[r].length);
        assert_memory_equal(got[r].values, expected[r].values, got[r].length * sizeof *numbers);
    }
}

static void assert_groups(kiln_ragged_array *array, const kiln_row_group *expected, int count)
{
    kiln_row got_rows[KILN_LENGTH(rows)];
    kiln_row_group got[KILN_LENGTH(groups)];
    assert_int_equal(kiln_ragged_describe(array).groups, count);
    assert_ok(kiln_ragged_unpack(array, got_rows, got, &err));
    for (int g = 0; g < count; g++) {
        assert_int_equal(got[g].count, expected[g].count);
        assert_rows(got[g].rows, expected[g].rows, got[g].count);
    }
}

static void rows_come_back_as_the_device_left_them(void **)
{
    kiln_ragged_array *array, *last;
    kiln_row got[KILN_LENGTH(rows)];
    assert_ok(kiln_ragged_pack(device, KILN_I32, rows, 5, &array, &err));
    const kiln_ragged_info info = kiln_ragged_describe(array);
    assert_true(info.rows == 5 && info.groups == 0 && !info.group_starts);
    assert_starts(info.row_starts, (int64_t[]){0, 3, 3, 4, 6, 7}, 6);
    assert_int_equal(kiln_ragged_batch_count(array, 2), 3);
    assert_ok(kiln_ragged_batch(array, 2, 2, &last, &err));
    assert_int_equal(kiln_ragged_describe(last).rows, 1);
    assert_ok(kiln_tensor_fill(kiln_ragged_describe(last).values, 1, &err));
    assert_ok(kiln_ragged_unpack(array, got, nullptr, &err));
    assert_rows(got, rows, 4);
    assert_rows(got + 4, &(kiln_row){numbers, 1}, 1);
    kiln_ragged_free(array);
    kiln_ragged_free(last);
}

static void groups_are_cut_into_batches(void **)
{
    kiln_ragged_array *array, *half, *quarter;
    assert_ok(kiln_ragged_pack_groups(device, KILN_I32, groups, 4, &array, &err));
    assert_starts(kiln_ragged_describe(array).group_starts, (int64_t[]){0, 2, 2, 4, 5}, 5);
    for (int size = 1; size <= 5; size++)
        for (int index = 0; index < kiln_ragged_batch_count(array, size); index++) {
            kiln_ragged_array *batch;
            assert_ok(kiln_ragged_batch(array, size, index, &batch, &err));
            assert_groups(batch, groups + index * size, KILN_MIN(size, 4 - index * size));
            kiln_ragged_free(batch);
        }
    assert_ok(kiln_ragged_batch(array, 2, 1, &half, &err));
    kiln_ragged_free(array);
    assert_ok(kiln_ragged_batch(half, 1, 1, &quarter, &err));
    kiln_ragged_free(half);
    assert_groups(quarter, groups + 3, 1);
    kiln_ragged_free(quarter);
}

static void an_empty_array_has_no_batches(void **)
{
    kiln_ragged_array *array, *batch;
    assert_ok(kiln_ragged_pack_groups(device, KILN_U8, nullptr, 0, &array, &err));
    assert_groups(array, nullptr, 0);
    assert_fails(kiln_ragged_batch(array, 2, 0, &batch, &err), KILN_INVALID, "among the 0");
    kiln_ragged_free(array);
}

static void impossible_rows_are_refused(void **)
{
    kiln_ragged_array *array;
    assert_fails(kiln_ragged_pack(device, KILN_I32, &(kiln_row){nullptr, 2}, 1, &array, &err),
                 KILN_INVALID, "NULL");
    assert_fails(kiln_ragged_pack(device, KILN_I32, rows, -1, &array, &err), KILN_INVALID, "-1");
    assert_fails(
        kiln_ragged_pack(device, KILN_I32, &(kiln_row){numbers, INT64_MAX}, 1, &array, &err),
        KILN_UNSUPPORTED, "at most");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_back_as_the_device_left_them),
        cmocka_unit_test(groups_are_cut_into_batches),
        cmocka_unit_test(an_empty_array_has_no_batches),
        cmocka_unit_test(impossible_rows_are_refused),
    };
    test_devices devices = test_open_devices(false);
    int failed = 0;
    for (int d = 0; d < devices.count; d++) {
        device = devices.at[d];
        failed += cmocka_run_group_tests_name(devices.names[d], tests, nullptr, nullptr);
    }
    test_close_devices(&devices);
    return failed;
}
