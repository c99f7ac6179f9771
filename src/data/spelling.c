#include "data/spelling.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 128)
        text++;
    return !*text;
}

static char *in_form(const char *text, size_t length, utf8proc_option_t form)
{
    utf8proc_uint8_t *spelled;
    const utf8proc_ssize_t result =
        utf8proc_map((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)length, &spelled, form);
    return result == UTF8PROC_ERROR_INVALIDUTF8 ? strndup(text, length) : (char *)spelled;
}

char *kiln_composed(const char *text)
{
    return is_ascii(text) ? strdup(text) : in_form(text, strlen(text), UTF8PROC_COMPOSE);
}

static bool leads_on(const kiln_path *start, const char *part, size_t length, kiln_path *out)
{
    return part && !kiln_path_format(out, nullptr, "%s%.*s", start->text, (int)length, part) &&
           access(out->text, F_OK) == 0;
}

/* Appends `part` to *path in the first spelling that exists. */
static bool follow(kiln_path *path, const char *part, size_t length)
{
    static const utf8proc_option_t forms[] = {UTF8PROC_COMPOSE, UTF8PROC_DECOMPOSE};
    const kiln_path start = *path;
    bool found = leads_on(&start, part, length, path);
    for (int i = 0; i < KILN_LENGTH(forms) && !found; i++) {
        char *other = in_form(part, length, forms[i]);
        found = leads_on(&start, other, PATH_MAX, path);
        free(other);
    }
    return found;
}

bool kiln_find_spelling(kiln_path *path)
{
    if (access(path->text, F_OK) == 0) return true;
    if (is_ascii(path->text)) return false;
    kiln_path found = {};
    for (const char *part = path->text; *part;) {
        const size_t length = 1 + strcspn(part + 1, "/");
        if (!follow(&found, part, length)) return false;
        part += length;
    }
    *path = found;
    return true;
}
