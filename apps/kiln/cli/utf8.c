#include "cli/utf8.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The length of the character that `text` starts with, or 0 if it starts with none. */
static int decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char lead = (unsigned char)*text;
    *code = lead;
    if (lead < 0x80) return 1;
    if (lead < 0xc0 || lead >= 0xf8) return 0;
    const int length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if (!is_continuation(text[i])) return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    const bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t code)
{
    const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders;
}

static char *rewrite(const char *text, bool printable)
{
    char *result = malloc(strlen("\\xNN") * strlen(text) + 1);
    if (!result) return nullptr;
    char *end = result;
    while (*text) {
        uint32_t code;
        const int length = decode(text, &code);
        if (length && !(printable && is_control(code))) {
            end = mempcpy(end, text, length);
            text += length;
        } else {
            const unsigned char byte = (unsigned char)*text++;
            end = printable ? end + sprintf(end, "\\x%02x", byte) : stpcpy(end, "\xef\xbf\xbd");
        }
    }
    *end = 0;
    return result;
}

char *utf8_repair(const char *text)
{
    return rewrite(text, false);
}

char *utf8_printable(const char *text)
{
    return rewrite(text, true);
}

int utf8_characters(const char *valid_text)
{
    int count = 0;
    for (; *valid_text; valid_text++)
        count += !is_continuation(*valid_text);
    return count;
}
