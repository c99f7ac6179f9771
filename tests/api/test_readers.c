/* The readers of IDX, CIFAR and CSV files. */
#include "support/devices.h"

#include <kiln/readers.h>
#include <stdlib.h>
#include <zlib.h>

/* Frees the tensor. */
static void expect(kiln_tensor *tensor, kiln_dtype dtype, kiln_shape shape, const double *values)
{
    kiln_error err;
    double read[8];
    const kiln_tensor_info info = kiln_tensor_describe(tensor);
    assert_true(info.dtype == dtype && kiln_shape_equal(&info.shape, &shape));
    assert_ok(kiln_tensor_read(tensor, KILN_F64, read, &err));
    assert_memory_equal(read, values, kiln_shape_count(&shape) * sizeof *read);
    kiln_tensor_free(tensor);
}

static const uint8_t idx_bytes[] = {0, 0, 8, 2, 0, 0, 0, 1, 0, 0, 0, 3, 7, 0, 255};

static kiln_path gzipped(void)
{
    const kiln_path path = test_scratch("bytes.gz");
    gzFile file = gzopen(path.text, "wb");
    assert_int_equal(gzwrite(file, idx_bytes, sizeof idx_bytes), sizeof idx_bytes);
    gzclose(file);
    return path;
}

static void idx_files_are_read(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    kiln_tensor *t;
    static const uint8_t floats[] = {0, 0, 13, 1, 0, 0, 0, 1, 0xbf, 0xc0, 0, 0};
    static const uint8_t doubles[] = {0, 0, 14, 1, 0, 0, 0, 1, 0x40, 0x04, 0, 0, 0, 0, 0, 0};
    for (int d = 0; d < devices->count; d++) {
        assert_ok(kiln_read_idx(gzipped().text, devices->at[d], &t, &err));
        expect(t, KILN_U8, KILN_SHAPE(1, 3), (double[]){7, 0, 255});
        assert_ok(kiln_read_idx(test_write_bytes("f", floats, sizeof floats).text, devices->at[d],
                                &t, &err));
        expect(t, KILN_F32, KILN_SHAPE(1), (double[]){-1.5});
        assert_ok(kiln_read_idx(test_write_bytes("d", doubles, sizeof doubles).text, devices->at[d],
                                &t, &err));
        expect(t, KILN_F64, KILN_SHAPE(1), (double[]){2.5});
    }
}

static void faulty_idx_files_are_refused(void **state)
{
    kiln_device *cpu = ((test_devices *)*state)->at[0];
    kiln_error err;
    kiln_tensor *t;
    for (size_t size = 0; size < sizeof idx_bytes; size++)
        assert_fails(kiln_read_idx(test_write_bytes("short", idx_bytes, size).text, cpu, &t, &err),
                     KILN_BAD_FILE, "short: it ends after");
    static const uint8_t longer[] = {0, 0, 8, 1, 0, 0, 0, 1, 5, 6};
    assert_fails(kiln_read_idx(test_write_bytes("long", longer, sizeof longer).text, cpu, &t, &err),
                 KILN_BAD_FILE, "goes on");
    assert_fails(kiln_read_idx(test_write("text", "<html>").text, cpu, &t, &err), KILN_BAD_FILE,
                 "not an IDX file");
    assert_fails(kiln_read_idx(test_scratch("none").text, cpu, &t, &err), KILN_IO, "none");

    char *bytes;
    size_t size;
    assert_ok(kiln_file_read(gzipped().text, &bytes, &size, &err));
    bytes[size - 6] ^= 1; /* in the checksum */
    assert_fails(kiln_read_idx(test_write_bytes("bad.gz", bytes, size).text, cpu, &t, &err),
                 KILN_BAD_FILE, "damaged");
    free(bytes);
}

static void cifar_files_are_joined(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    kiln_tensor *images, *labels;
    static const uint8_t record[3074] = {12, 77, 5, [3073] = 9};
    const kiln_path hundred = test_write_bytes("100.bin", record, sizeof record),
                    ten = test_write_bytes("10.bin", record + 1, sizeof record - 1);
    const char *const paths[] = {hundred.text, hundred.text, ten.text};
    for (int run = 0; run < 2 * devices->count; run++) {
        const int classes = run % 2 ? 100 : 20, label = record[run % 2];
        assert_ok(kiln_read_cifar(paths, 2, classes, devices->at[run / 2], &images, &labels, &err));
        expect(labels, KILN_U8, KILN_SHAPE(2), (double[]){label, label});
        uint8_t pixels[2][3072];
        assert_ok(kiln_tensor_read(images, KILN_U8, pixels, &err));
        assert_memory_equal(pixels[1], record + 2, sizeof pixels[1]);
        kiln_tensor_free(images);
    }
    assert_fails(kiln_read_cifar(paths, 1, 10, devices->at[0], &images, &labels, &err),
                 KILN_BAD_FILE, "not whole records");
    assert_fails(kiln_read_cifar(paths + 2, 1, 10, devices->at[0], &images, &labels, &err),
                 KILN_BAD_FILE, "record 1 has the label 77");
}

static void tables_are_read_however_they_were_saved(void **state)
{
    static const char *const texts[] = {
        "1,-2.5,\n3e2,.5,",
        "x1,\"y; or, z\"\n1,-2.5\n300,0.5\n",
        "\xef\xbb\xbf"
        "a;b\r\n1; -2.5\r\n;\r\n\r\n\"300\";+0.5\r\n",
        "a, b\tc\r1\t-2.5\r300\t0.5\r",
    };
    const test_devices *devices = *state;
    kiln_error err;
    kiln_tensor *t;
    for (int d = 0; d < devices->count; d++)
        for (int i = 0; i < KILN_LENGTH(texts); i++) {
            assert_ok(
                kiln_read_csv(test_write("t.csv", texts[i]).text, 0, devices->at[d], &t, &err));
            expect(t, KILN_F64, KILN_SHAPE(2, 2), (double[]){1, -2.5, 300, 0.5});
        }
    assert_ok(
        kiln_read_csv(test_write("t.csv", "Title\n0,1\n4,5\n").text, 2, devices->at[0], &t, &err));
    expect(t, KILN_F64, KILN_SHAPE(1, 2), (double[]){4, 5});
}

static void faulty_tables_are_refused_by_line(void **state)
{
    static const char *const faults[][2] = {
        {"a,b\n1,2\n3\n", "t.csv:3: it has 1 fields, but line 1 has 2"},
        {"1,2\n\n,3\n", "t.csv:3: column 1 is empty"},
        {"1,x\n", "t.csv:1: column 2 has \"x\""},
        {"1,5;2,5\n", "t.csv:1: column 1 has \"1,5\", which is not a finite number; write it"},
        {"1\nnan\n", "\"nan\""},
        {"1\n1e999\n", "\"1e999\""},
        {"1\n0x10\n", "\"0x10\""},
        {"a,b\n", "no rows"},
    };
    kiln_error err;
    kiln_tensor *t;
    for (int i = 0; i < KILN_LENGTH(faults); i++)
        assert_fails(kiln_read_csv(test_write("t.csv", faults[i][0]).text, 0,
                                   ((test_devices *)*state)->at[0], &t, &err),
                     KILN_BAD_FILE, faults[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idx_files_are_read),
        cmocka_unit_test(faulty_idx_files_are_refused),
        cmocka_unit_test(cifar_files_are_joined),
        cmocka_unit_test(tables_are_read_however_they_were_saved),
        cmocka_unit_test(faulty_tables_are_refused_by_line),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
