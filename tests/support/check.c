#include "support/check.h"

#include "base/text.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>

void test_abort(const char *file, int line, const char *format, ...)
{
    char message[4096];
    va_list args;
    va_start(args, format);
    kiln_vformat(message, sizeof message, format, args);
    va_end(args);
    print_error("%s\n", message);
    _fail(file, line);
    abort();
}

void test_contains(const char *text, const char *fragment, const char *file, int line)
{
    if (!strstr(text, fragment)) test_abort(file, line, "\"%s\" lacks \"%s\"", text, fragment);
}

bool test_has_data(void)
{
    const char *folder = getenv("KILN_TEST_DATA");
    return folder && kiln_is_folder(folder);
}

static kiln_path inside(const char *folder, const char *format, va_list args)
{
    kiln_error err;
    kiln_path name, path;
    kiln_vformat(name.text, sizeof name.text, format, args);
    assert_ok(kiln_path_format(&path, &err, "%s/%s", folder, name.text));
    return path;
}

kiln_path test_data(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const kiln_path path = inside(getenv("KILN_TEST_DATA"), format, args);
    va_end(args);
    return path;
}

static char scratch[] = "/tmp/kiln-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

kiln_path test_scratch(const char *format, ...)
{
    static bool made;
    if (!made) {
        assert_non_null(mkdtemp(scratch));
        atexit(remove_scratch);
        made = true;
    }
    va_list args;
    va_start(args, format);
    const kiln_path path = inside(scratch, format, args);
    va_end(args);

    kiln_error err;
    kiln_path parent = path;
    *strrchr(parent.text, '/') = 0;
    assert_ok(kiln_make_folder(parent.text, &err));
    return path;
}

kiln_path test_write_bytes(const char *name, const void *bytes, size_t size)
{
    const kiln_path path = test_scratch("%s", name);
    remove(path.text); /* ext4 waits for the disk when a file is emptied and written again */
    FILE *file = fopen(path.text, "wb");
    assert_that(file, "cannot write %s", path.text);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

kiln_path test_write(const char *name, const char *text)
{
    return test_write_bytes(name, text, strlen(text));
}
