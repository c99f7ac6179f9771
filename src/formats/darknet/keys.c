#include "formats/darknet/keys.h"

#include <limits.h>
#include <math.h>
#include <string.h>

kiln_keys kiln_keys_of(const kiln_cfg *cfg, int layer)
{
    return (kiln_keys){.cfg = cfg, .section = kiln_cfg_layer(cfg, layer)};
}

kiln_status kiln_keys_check(const kiln_keys *keys, kiln_error *err)
{
    return keys->status ? kiln_fail(err, keys->status, "%s", keys->error.message) : KILN_OK;
}

static void locate(const kiln_keys *keys, const char *key, kiln_error *out, const char *format,
                   va_list args)
{
    const kiln_cfg_entry *entry = key ? kiln_cfg_find(keys->section, key) : nullptr;
    kiln_vformat(out->message, sizeof out->message, format, args);
    kiln_error_prefix(out, "%s:%d: [%.60s] ", keys->cfg->path,
                      entry && entry->line ? entry->line : keys->section->line,
                      keys->section->name);
}

void kiln_key_fail(kiln_keys *keys, const char *key, kiln_status status, const char *format, ...)
{
    if (keys->status) return;
    keys->status = status;
    va_list args;
    va_start(args, format);
    locate(keys, key, &keys->error, format, args);
    va_end(args);
}

void kiln_key_notify(const kiln_keys *keys, const char *key, const char *format, ...)
{
    kiln_error text;
    va_list args;
    va_start(args, format);
    locate(keys, key, &text, format, args);
    va_end(args);
    kiln_notify(keys->notices, "%s", text.message);
}

void kiln_key_obstacle(const kiln_keys *keys, const char *key, const char *format, ...)
{
    if (!keys->obstacle || keys->obstacle->message[0]) return;
    va_list args;
    va_start(args, format);
    locate(keys, key, keys->obstacle, format, args);
    va_end(args);
}

static kiln_words known_keys(const kiln_keys *keys)
{
    return (kiln_words){keys->known, keys->known_count, sizeof keys->known[0]};
}

static const kiln_cfg_entry *ask(kiln_keys *keys, const char *key)
{
    if (keys->known_count < KILN_MAX_KNOWN_KEYS) keys->known[keys->known_count++] = key;
    return kiln_cfg_find(keys->section, key);
}

bool kiln_key_present(kiln_keys *keys, const char *key)
{
    return ask(keys, key) != nullptr;
}

void kiln_key_require(kiln_keys *keys, const char *key)
{
    if (!ask(keys, key)) kiln_key_fail(keys, key, KILN_BAD_FILE, "lacks the key '%s'", key);
}

typedef struct number_rule {
    bool whole;
    double least, most;
} number_rule;

/* Reads the `length` characters at `text`, which are the value of `key` or an item of it. */
static bool read_number(kiln_keys *keys, const char *key, const char *text, size_t length,
                        number_rule rule, double *out)
{
    /* Darknet would read a whole number only up to its exponent. */
    const char *allowed = rule.whole ? "+-.0123456789" : "+-.0123456789eE";
    const int shown = (int)KILN_MIN(length, 60);
    char *end;
    const double value = kiln_parse_number(text, &end);
    if (!length || end != text + length || strspn(text, allowed) < length ||
        (rule.whole && value != floor(value))) {
        kiln_key_fail(keys, key, KILN_BAD_FILE, "%s: '%.*s' is not a %s", key, shown, text,
                      rule.whole ? "whole number" : "number");
        return false;
    }
    if (value < rule.least || value > rule.most) {
        const bool low = value < rule.least;
        kiln_key_fail(keys, key, KILN_BAD_FILE, "%s: %.*s is too %s; the limit is %.10g", key,
                      shown, text, low ? "small" : "large", low ? rule.least : rule.most);
        return false;
    }
    *out = value;
    return true;
}

static double read_one(kiln_keys *keys, const char *key, double fallback, number_rule rule)
{
    const kiln_cfg_entry *entry = ask(keys, key);
    if (entry) read_number(keys, key, entry->value, strlen(entry->value), rule, &fallback);
    return fallback;
}

int kiln_key_int(kiln_keys *keys, const char *key, int fallback, int least, int most)
{
    return (int)read_one(keys, key, fallback, (number_rule){true, least, most});
}

double kiln_key_real(kiln_keys *keys, const char *key, double fallback, double least, double most)
{
    return read_one(keys, key, fallback, (number_rule){false, least, most});
}

bool kiln_key_flag(kiln_keys *keys, const char *key, bool fallback)
{
    return kiln_key_int(keys, key, fallback, 0, INT_MAX) != 0;
}

/* `out` holds ints if the rule is for whole numbers, else doubles. */
static int read_list(kiln_keys *keys, const char *key, void *out, int capacity, number_rule rule)
{
    const kiln_cfg_entry *entry = ask(keys, key);
    int count = 0;
    for (const char *item = entry ? entry->value : ""; *item; count++) {
        const size_t length = strcspn(item, ",");
        double value;
        if (!read_number(keys, key, item, length, rule, &value)) return 0;
        if (count == capacity) {
            kiln_key_fail(keys, key, KILN_BAD_FILE, "%s: too many values; the limit is %d", key,
                          capacity);
            return 0;
        }
        if (rule.whole)
            ((int *)out)[count] = (int)value;
        else
            ((double *)out)[count] = value;
        item += length + (item[length] == ',');
    }
    return count;
}

int kiln_key_ints(kiln_keys *keys, const char *key, int *out, int capacity, int least, int most)
{
    return read_list(keys, key, out, capacity, (number_rule){true, least, most});
}

int kiln_key_reals(kiln_keys *keys, const char *key, double *out, int capacity, double least,
                   double most)
{
    return read_list(keys, key, out, capacity, (number_rule){false, least, most});
}

static const char *word_at(kiln_words words, int row)
{
    return *(const char *const *)((const char *)words.rows + row * words.row_size);
}

int kiln_words_find(kiln_words words, const char *name)
{
    for (int row = 0; row < words.count; row++)
        if (strcmp(word_at(words, row), name) == 0) return row;
    return -1;
}

kiln_suggestion kiln_words_suggest(kiln_words words, const char *typed)
{
    const char *names[KILN_MAX_KNOWN_KEYS];
    const int count = KILN_MIN(words.count, KILN_LENGTH(names));
    for (int row = 0; row < count; row++)
        names[row] = word_at(words, row);
    const char *nearest = count ? kiln_nearest_word(typed, names, count) : nullptr;
    kiln_suggestion out = {""};
    if (nearest) kiln_format(out.text, sizeof out.text, "; did you mean '%s'?", nearest);
    return out;
}

int kiln_key_word(kiln_keys *keys, const char *key, kiln_words words, const char *fallback)
{
    const kiln_cfg_entry *entry = ask(keys, key);
    const int row = entry ? kiln_words_find(words, entry->value) : -1;
    if (entry && row < 0)
        kiln_key_fail(keys, key, KILN_BAD_FILE, "unknown %s '%.60s'%s", key, entry->value,
                      kiln_words_suggest(words, entry->value).text);
    else if (entry && entry->commented)
        kiln_key_notify(keys, key,
                        "Darknet takes the comment for part of '%s' and would use another %s; "
                        "put it on a line of its own",
                        entry->value, key);
    return row < 0 ? kiln_words_find(words, fallback) : row;
}

static bool is_on(kiln_keys *keys, const char *key)
{
    const kiln_cfg_entry *entry = ask(keys, key);
    if (!entry) return false;
    char *end;
    return kiln_parse_number(entry->value, &end) != 0 || *end;
}

void kiln_keys_without_effect(kiln_keys *keys, kiln_words names)
{
    for (int i = 0; i < names.count; i++)
        ask(keys, word_at(names, i));
}

void kiln_keys_against_training(kiln_keys *keys, kiln_words names)
{
    for (int i = 0; i < names.count; i++) {
        const char *key = word_at(names, i);
        if (is_on(keys, key)) kiln_key_obstacle(keys, key, "Kiln cannot train with '%s' yet", key);
    }
}

void kiln_keys_unsupported(kiln_keys *keys, kiln_words names)
{
    for (int i = 0; i < names.count; i++) {
        const char *key = word_at(names, i);
        if (is_on(keys, key))
            kiln_key_fail(keys, key, KILN_UNSUPPORTED, "Kiln does not support '%s'", key);
    }
}

void kiln_keys_report_unknown(const kiln_keys *keys)
{
    if (!keys->notices) return;
    for (size_t i = 0; i < keys->section->entries.count; i++) {
        const char *key = keys->section->entries.items[i].key;
        if (kiln_words_find(known_keys(keys), key) < 0)
            kiln_key_notify(keys, key, "the unknown key '%.60s' is ignored%s", key,
                            kiln_words_suggest(known_keys(keys), key).text);
    }
}
