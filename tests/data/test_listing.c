#include "data/listing.h"
#include "support/check.h"

#include <unistd.h>

static kiln_error err;

static void assert_paths(kiln_strings *paths, const char *const *expected, size_t count)
{
    assert_int_equal(paths->count, count);
    for (size_t i = 0; i < count; i++)
        assert_string_equal(paths->items[i], expected[i]);
    kiln_strings_free(paths);
}

static int enter_scratch(void **)
{
    return chdir(test_scratch(".").text);
}

static void folders_are_sorted_and_skip_hidden_files(void **)
{
    const char *const images[] = {"f/B.PNG", "f/a b.Jpeg", "f/sub/deep/c.webp", "f/z\xc3\xbc.jpg"};
    const char *const others[] = {"f/._a b.Jpeg", "f/.cache/d.jpg", "f/a b.txt", "f/e.jpg/readme"};
    for (int i = KILN_LENGTH(images) - 1; i >= 0; i--) {
        test_write(images[i], "");
        test_write(others[i], "");
    }
    assert_int_equal(symlink("..", "f/sub/loop"), 0);
    kiln_strings found = {};
    assert_ok(kiln_list_images("f", &found, &err));
    assert_paths(&found, images, KILN_LENGTH(images));
    assert_ok(kiln_list_images("f/", &found, &err));
    assert_paths(&found, images, KILN_LENGTH(images));
    assert_fails(kiln_list_images("nowhere", &found, &err), KILN_IO, "nowhere");
}

static void lists_take_paths_as_people_write_them(void **)
{
    const char *const paths[] = {"l/in/a.jpg",    "l/in/b c.jpg", "l/in/a.jpg",
                                 "l/in/it's.jpg", "l/in/a.jpg",   "l/in/gone.jpg"};
    for (int i = 0; i < 5; i++)
        test_write(paths[i], "");
    test_write("l/gone.jpg", "");
    test_write("l/list.txt", "\xef\xbb\xbfin/a.jpg\r\n\r\n \t\"in\\b c.jpg\" \r\n# a remark\n"
                             "l/in/a.jpg\nin/it's.jpg\r.\\in\\a.jpg\nin/gone.jpg");
    kiln_strings found = {};
    assert_ok(kiln_read_image_list("l/list.txt", &found, &err));
    assert_paths(&found, paths, KILN_LENGTH(paths));

    test_write("l/list.txt", "C:\\Users\\me\\in\\a.jpg\n/content/set/in/b c.jpg\n");
    assert_ok(kiln_read_image_list("l/list.txt", &found, &err));
    assert_paths(&found, paths, 2);
}

static void bad_lists_name_the_cause(void **)
{
    kiln_strings found = {};
    test_write("b/list.txt", "\n \n");
    assert_fails(kiln_read_image_list("b/list.txt", &found, &err), KILN_BAD_FILE,
                 "b/list.txt:1: the list is empty");
    test_write("b/twin.jpg", "");
    test_write("twin.jpg", "");
    test_write("b/list.txt", "\ntwin.jpg\n");
    assert_fails(kiln_read_image_list("b/list.txt", &found, &err), KILN_BAD_FILE,
                 "b/list.txt:2: twin.jpg could mean");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_are_sorted_and_skip_hidden_files),
        cmocka_unit_test(lists_take_paths_as_people_write_them),
        cmocka_unit_test(bad_lists_name_the_cause),
    };
    return cmocka_run_group_tests(tests, enter_scratch, nullptr);
}
