/* Class names in the metadata. Ultralytics writes them with Python's repr(). */
#include "formats/onnx/metadata.h"

#include "base/text.h"

#include <jansson.h>
#include <stdlib.h>

static const char *after_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static bool skip(const char **text, const char *word)
{
    const char *start = after_spaces(*text);
    if (strncmp(start, word, strlen(word)) != 0) return false;
    *text = start + strlen(word);
    return true;
}

/* Restates a string literal as JSON's, in at most twice the room. */
static bool restate(const char **text, char *out)
{
    const char *at = after_spaces(*text);
    const char quote = *at;
    if (quote != '\'' && quote != '"') return false;
    *out++ = '"';
    for (at++; *at != quote; at++) {
        if (!*at || (*at == '\\' && !at[1])) return false;
        if (*at == '\\' && at[1] == 'x') {
            out = stpcpy(out, "\\u00");
            at++;
            continue;
        }
        const bool escaped = *at == '\\';
        at += escaped;
        if (*at == '"' || (escaped && *at != '\'')) *out++ = '\\';
        *out++ = *at;
    }
    stpcpy(out, "\"");
    *text = at + 1;
    return true;
}

/* `name` has room for the whole text, and `literal` for twice that. */
static bool read_name(const char **text, char *literal, char *name)
{
    json_t *string =
        restate(text, literal) ? json_loads(literal, JSON_DECODE_ANY, nullptr) : nullptr;
    if (!string) return false;
    stpcpy(name, json_string_value(string));
    json_decref(string);
    return true;
}

static bool skip_key(const char **text, int number)
{
    char digits[16];
    kiln_format(digits, sizeof digits, "%d", number);
    const bool quoted = skip(text, "\"");
    return skip(text, digits) && (!quoted || skip(text, "\"")) && skip(text, ":");
}

kiln_status kiln_onnx_parse_names(const char *text, kiln_arena *arena, const char ***names,
                                  int *count, kiln_error *err)
{
    const size_t length = strlen(text);
    char *literal = kiln_arena_take(arena, length + 1, 2),
         *name = kiln_arena_take(arena, length, 1);
    *names = kiln_arena_take(arena, length / 2, sizeof **names);
    if (!literal || !name || !*names) return kiln_out_of_memory(err);
    const bool keyed = skip(&text, "{");
    if (!keyed && !skip(&text, "[")) return KILN_BAD_FILE;
    for (*count = 0; !skip(&text, keyed ? "}" : "]"); name += strlen(name) + 1) {
        if ((*count && !skip(&text, ",")) || (keyed && !skip_key(&text, *count)) ||
            !read_name(&text, literal, name))
            return KILN_BAD_FILE;
        (*names)[(*count)++] = name;
    }
    return *after_spaces(text) ? KILN_BAD_FILE : KILN_OK;
}
