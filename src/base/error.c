#include "base/error.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>

const char *kiln_version(void)
{
    return KILN_VERSION;
}

void kiln_error_set(kiln_error *err, const char *format, ...)
{
    if (!err) return;
    va_list args;
    va_start(args, format);
    kiln_vformat(err->message, sizeof err->message, format, args);
    va_end(args);
}

void kiln_error_prefix(kiln_error *err, const char *format, ...)
{
    if (!err) return;
    const kiln_error cause = *err;
    kiln_error prefix;
    va_list args;
    va_start(args, format);
    kiln_vformat(prefix.message, sizeof prefix.message, format, args);
    va_end(args);
    kiln_error_set(err, "%s%s", prefix.message, cause.message);
}

void kiln_error_set_errno(kiln_error *err, const char *verb, const char *path)
{
    char buffer[128];
    kiln_error_set(err, "cannot %s %s: %s", verb, path, strerror_r(errno, buffer, sizeof buffer));
}

void kiln_notify(const kiln_notices *notices, const char *format, ...)
{
    if (!notices || !notices->receive) return;
    kiln_error text;
    va_list args;
    va_start(args, format);
    kiln_vformat(text.message, sizeof text.message, format, args);
    va_end(args);
    notices->receive(notices->context, text.message);
}
