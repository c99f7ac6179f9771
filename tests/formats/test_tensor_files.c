/* .npy and safetensors files. */
#include "support/models.h"

#include "formats/npy.h"
#include "formats/safetensors.h"

#include <stdlib.h>

static float counting[24] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11,
                             12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23};

/* `prefix` is followed by the header's length in `length_bytes` bytes, the header and the data. */
static kiln_path framed(const char *prefix, size_t prefix_bytes, size_t length_bytes,
                        const char *header, const void *data, size_t size)
{
    char bytes[512];
    const uint64_t length = strlen(header);
    char *end = mempcpy(mempcpy(bytes, prefix, prefix_bytes), &length, length_bytes);
    end = mempcpy(mempcpy(end, header, length), data, size);
    return test_write_bytes("made", bytes, end - bytes);
}

static kiln_path npy_file(const char *type, const char *order, const char *shape, const void *data,
                          size_t size)
{
    char header[256];
    sprintf(header, "{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n", type, order, shape);
    return framed("\x93NUMPY\2\0", 8, 4, header, data, size);
}

static void npy_round_trips(void **)
{
    const kiln_shape shapes[] = {KILN_SHAPE(24), KILN_SHAPE(2, 3, 4), KILN_SHAPE(1, 2, 1, 3, 4, 1)};
    for (int i = 0; i < KILN_LENGTH(shapes); i++) {
        kiln_error err;
        kiln_array array;
        const kiln_path path = test_scratch("a.npy");
        assert_ok(kiln_npy_write(path.text, &(kiln_array){shapes[i], counting}, &err));
        assert_ok(kiln_npy_read(path.text, &array, &err));
        assert_true(kiln_shape_equal(&array.shape, &shapes[i]));
        assert_memory_equal(array.values, counting, sizeof counting);
        free(array.values);

        size_t size;
        char *bytes = test_read(path.text, &size);
        assert_int_equal((size - sizeof counting) % 64, 0);
        for (size_t cut = 0; cut < size; cut++)
            assert_fails(kiln_npy_read(test_write_bytes("cut.npy", bytes, cut).text, &array, &err),
                         KILN_BAD_FILE, "cut.npy: ");
        free(bytes);
    }
}

static void npy_reads_every_real_type(void **)
{
    static const struct {
        const char *type, *bytes;
        float value;
    } cases[] = {
        {"<f2", "\x00\xc1", -2.5f},
        {">f4", "\xc0\x20\0\0", -2.5f},
        {"<f8", "\0\0\0\0\0\0\x04\xc0", -2.5f},
        {"|i1", "\xfe", -2},
        {"|u1", "\xfe", 254},
        {"|b1", "\1", 1},
        {">i2", "\xff\x00", -256},
        {"<u4", "\0\0\0\x80", 2147483648.0f},
        {"<i8", "\xfd\xff\xff\xff\xff\xff\xff\xff", -3},
    };
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        kiln_error err;
        kiln_array array;
        const kiln_path path =
            npy_file(cases[i].type, "False", "()", cases[i].bytes, cases[i].type[2] - '0');
        assert_ok(kiln_npy_read(path.text, &array, &err));
        assert_true(array.shape.rank == 1 && array.values[0] == cases[i].value);
        free(array.values);
    }
}

static void npy_reads_fortran_order(void **)
{
    kiln_error err;
    kiln_array array;
    assert_ok(kiln_npy_read(npy_file("<f4", "True", "(2, 3, 4)", counting, sizeof counting).text,
                            &array, &err));
    for (int i = 0; i < 24; i++)
        assert_int_equal(array.values[i], i / 12 + i / 4 % 3 * 2 + i % 4 * 6);
    free(array.values);
}

static void npy_refuses_what_is_not_a_real_array(void **)
{
    kiln_error err;
    kiln_array array;
    assert_fails(kiln_npy_read(npy_file("<c8", "False", "(1,)", counting, 8).text, &array, &err),
                 KILN_UNSUPPORTED, "'<c8'");
    assert_fails(kiln_npy_read(npy_file("<f4", "False", "(0, 3)", counting, 0).text, &array, &err),
                 KILN_UNSUPPORTED, "empty");
    assert_fails(
        kiln_npy_read(npy_file("<f4", "False", "(1,1,1,1,1,1,1)", counting, 4).text, &array, &err),
        KILN_UNSUPPORTED, "axes");
    assert_fails(kiln_npy_read(npy_file("<f4", "False", "(4611686018427387905,)", counting, 4).text,
                               &array, &err),
                 KILN_BAD_FILE, "but it has 4");
    assert_null(array.values);
}

static void safetensors_round_trips(void **)
{
    uint8_t odd[] = {1, 2, 3};
    int64_t step = INT64_MAX - 1;
    const kiln_named_view tensors[] = {
        {"odd", kiln_view_dense(odd, KILN_U8, &KILN_SHAPE(3))},
        {"step", kiln_view_dense(&step, KILN_I64, &KILN_SHAPE(1))},
        {"0.filters", kiln_view_native(counting, KILN_F32, &KILN_SHAPE(2, 3, 2, 2), 0)},
    };
    kiln_error err;
    kiln_safetensors *file;
    const kiln_path path = test_scratch("a.safetensors");
    assert_ok(kiln_safetensors_write(path.text, tensors, 3, &(kiln_metadata){"note", "a \"b\"\n"},
                                     1, &err));
    const kiln_named_view twice[] = {tensors[0], tensors[0]};
    assert_fails(kiln_safetensors_write(path.text, twice, 2, nullptr, 0, &err), KILN_INVALID,
                 "twice");

    assert_ok(kiln_safetensors_open(path.text, &file, &err));
    assert_string_equal(kiln_safetensors_metadata(file, "note"), "a \"b\"\n");
    assert_null(kiln_safetensors_metadata(file, "odd"));
    assert_null(kiln_safetensors_tensor(file, "note"));
    const kiln_view *view = kiln_safetensors_tensor(file, "step");
    assert_true(view->dtype == KILN_I64 && *(int64_t *)view->data == step);
    view = kiln_safetensors_tensor(file, "0.filters");
    assert_string_equal(kiln_shape_print(&view->shape).text, "2x3x2x2");
    for (int i = 0; i < 24; i++)
        assert_int_equal(((float *)view->data)[i], i / 12 * 12 + i / 4 % 3 + i % 4 * 3);
    kiln_safetensors_close(file);

    size_t size;
    char *bytes = test_read(path.text, &size);
    for (size_t cut = 0; cut < size; cut++)
        assert_fails(kiln_safetensors_open(test_write_bytes("cut", bytes, cut).text, &file, &err),
                     KILN_BAD_FILE, "cut short");
    free(bytes);
}

static void safetensors_refuses_wrong_headers(void **)
{
    static const char *const cases[][2] = {
        {"[]", "not a JSON object"},
        {"{\"a\":1}", "malformed"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[3],\"data_offsets\":[0,8]}}", "needs 12 bytes"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[-4,0]}}", "malformed"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[4294967296,4294967296],\"data_offsets\":[0,0]}}",
         "malformed"},
    };
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        kiln_error err;
        kiln_safetensors *file;
        assert_fails(
            kiln_safetensors_open(framed("", 0, 8, cases[i][0], counting, 8).text, &file, &err),
            KILN_BAD_FILE, cases[i][1]);
        assert_null(file);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npy_round_trips),
        cmocka_unit_test(npy_reads_every_real_type),
        cmocka_unit_test(npy_reads_fortran_order),
        cmocka_unit_test(npy_refuses_what_is_not_a_real_array),
        cmocka_unit_test(safetensors_round_trips),
        cmocka_unit_test(safetensors_refuses_wrong_headers),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
