/* What every test program uses. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/file.h"

/* The exit status with which a whole program shows as skipped. */
enum { TEST_SKIPPED = 77 };

/* Both expect a `kiln_error err` in scope. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != KILN_OK) test_abort(__FILE__, __LINE__, "%s: %s", #call, err.message);       \
    } while (0)
#define assert_fails(call, status, fragment)                                                       \
    do {                                                                                           \
        assert_int_equal(call, status);                                                            \
        test_contains(err.message, fragment, __FILE__, __LINE__);                                  \
    } while (0)
#define assert_that(condition, ...)                                                                \
    do {                                                                                           \
        if (!(condition)) test_abort(__FILE__, __LINE__, __VA_ARGS__);                             \
    } while (0)

[[noreturn]] void test_abort(const char *file, int line, const char *format, ...) KILN_PRINTF(3);
void test_contains(const char *text, const char *fragment, const char *file, int line);

/* Whether $KILN_TEST_DATA names a folder, and a path inside it. */
bool test_has_data(void);
kiln_path test_data(const char *format, ...) KILN_PRINTF(1);

/* A path inside a folder that is removed when the program ends. Its parent folders exist. */
kiln_path test_scratch(const char *format, ...) KILN_PRINTF(1);

/* Writes a scratch file and returns its path. */
kiln_path test_write(const char *name, const char *text);
kiln_path test_write_bytes(const char *name, const void *bytes, size_t size);
