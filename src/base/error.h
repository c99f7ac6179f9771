/* Writes the messages that go with statuses. Numbers never follow the process's locale. */
#pragma once

#include "base/common.h"

#define KILN_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void kiln_error_set(kiln_error *err, const char *format, ...) KILN_PRINTF(2);

/* Puts text before the message already there, such as the file and line that led to it. */
void kiln_error_prefix(kiln_error *err, const char *format, ...) KILN_PRINTF(2);

/* Evaluates to `status`. A macro, so that static analysis sees that it is a failure. */
#define kiln_fail(err, status, ...) (kiln_error_set(err, __VA_ARGS__), (status))
#define kiln_out_of_memory(err) kiln_fail(err, KILN_NO_MEMORY, "out of host memory")

/* "cannot VERB PATH: " and errno's text. */
void kiln_error_set_errno(kiln_error *err, const char *verb, const char *path);
#define kiln_fail_errno(err, verb, path) (kiln_error_set_errno(err, verb, path), KILN_IO)

void kiln_notify(const kiln_notices *notices, const char *format, ...) KILN_PRINTF(2);
