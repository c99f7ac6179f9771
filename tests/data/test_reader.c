#include "base/text.h"
#include "data/reader.h"
#include "math/random.h"
#include "support/pictures.h"

enum { FILES = 7, MISSING = 4 };

static kiln_error err;
static kiln_path paths[FILES];

/* File i is i + 1 pixels wide, and slower to decode than the next. */
static int write_files(void **)
{
    for (int i = 0; i < FILES; i++) {
        char name[16];
        kiln_format(name, sizeof name, "%d.png", i);
        paths[i] =
            i == MISSING ? test_scratch("%s", name) : test_write_picture(name, i + 1, 2000 >> i, 0);
    }
    return 0;
}

static const char *path_in_turn(void *context, size_t index)
{
    return ((kiln_path *)context)[index % FILES].text;
}

static void images_and_failures_come_in_order(void **)
{
    for (uint32_t trial = 0; trial < 60; trial++) {
        kiln_random random = kiln_random_stream(1, KILN_FOR_SYNTHETIC_DATA, trial, 0);
        const size_t count = kiln_random_below(&random, 40);
        const int threads = 1 + (int)kiln_random_below(&random, 5);
        const int ahead = 1 + (int)kiln_random_below(&random, 9);
        /* Every other reader is freed while it still has work. */
        const size_t wanted = trial % 2 ? count : count / 2;
        kiln_reader *reader;
        kiln_image image;
        assert_ok(kiln_reader_start(path_in_turn, paths, count, threads, ahead, &reader, &err));
        for (size_t i = 0; i < wanted; i++) {
            if (i % FILES == MISSING) {
                assert_fails(kiln_reader_next(reader, &image, &err), KILN_IO, "4.png");
                continue;
            }
            assert_ok(kiln_reader_next(reader, &image, &err));
            assert_int_equal(image.width, i % FILES + 1);
            kiln_image_free(&image);
        }
        if (wanted == count)
            assert_fails(kiln_reader_next(reader, &image, &err), KILN_INVALID, "have been read");
        kiln_reader_free(reader);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(images_and_failures_come_in_order)};
    return cmocka_run_group_tests(tests, write_files, nullptr);
}
