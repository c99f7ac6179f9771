/* The part of text.h that would otherwise follow the locale. */
#include "base/text.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* The C locale is a static object, so this neither allocates nor fails. */
static locale_t c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

int kiln_vformat(char *buffer, size_t size, const char *format, va_list args)
{
    const locale_t previous = uselocale(c_locale());
    const int length = vsnprintf(buffer, size, format, args);
    uselocale(previous);
    return length;
}

int kiln_format(char *buffer, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = kiln_vformat(buffer, size, format, args);
    va_end(args);
    return length;
}

double kiln_parse_number(const char *text, char **end)
{
    return strtod_l(text, end, c_locale());
}

bool kiln_same_word(const char *a, const char *b)
{
    return strcasecmp_l(a, b, c_locale()) == 0;
}
