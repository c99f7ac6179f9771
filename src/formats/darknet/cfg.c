#include "formats/darknet/cfg.h"

#include "formats/darknet/bounds.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char blanks[] = " \t";

/* A copy without blanks: Darknet deletes them even inside names and values. */
static char *squeeze(const char *text, size_t length)
{
    char *copy = malloc(length + 1), *end = copy;
    if (!copy) return nullptr;
    for (size_t i = 0; i < length; i++)
        if (!strchr(blanks, text[i])) *end++ = text[i];
    *end = 0;
    return copy;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Whether deleting the blanks joins two numbers, as where a comma was forgotten. */
static bool joins_numbers(const char *value)
{
    for (; *value && *value != '#'; value++) {
        const size_t gap = strspn(value + 1, blanks);
        if (gap && is_digit(*value) && is_digit(value[1 + gap])) return true;
    }
    return false;
}

static kiln_status add_section(kiln_cfg *cfg, const char *text, kiln_error *err)
{
    const size_t length = strcspn(text, "]#");
    if (text[length] != ']')
        return kiln_fail(err, KILN_BAD_FILE, "'%.60s' has no closing ']'; is the file cut short?",
                         text);
    const char *rest = text + length + 1;
    rest += strspn(rest, blanks);
    if (*rest && *rest != '#')
        return kiln_fail(err, KILN_BAD_FILE, "'%.60s' must be on a line of its own", rest);
    if (kiln_cfg_layers(cfg) == KILN_MAX_LAYERS)
        return kiln_fail(err, KILN_UNSUPPORTED, "more than %d layers, which is Kiln's limit",
                         KILN_MAX_LAYERS);
    const kiln_cfg_section section = {squeeze(text + 1, length - 1), cfg->source.number};
    if (section.name && KILN_PUSH(cfg->sections, section)) return KILN_OK;
    free(section.name);
    return kiln_out_of_memory(err);
}

/* Takes over the entry's strings, either of which may have failed to allocate. */
static kiln_status push_entry(kiln_cfg_section *section, kiln_cfg_entry entry, kiln_error *err)
{
    if (entry.key && entry.value && KILN_PUSH(section->entries, entry)) return KILN_OK;
    free(entry.key);
    free(entry.value);
    return kiln_out_of_memory(err);
}

static kiln_status add_entry(kiln_cfg *cfg, const char *text, const kiln_notices *notices,
                             kiln_error *err)
{
    const size_t key_length = strcspn(text, "=#");
    if (text[key_length] != '=' || key_length == 0)
        return kiln_fail(err, KILN_BAD_FILE,
                         "'%.60s' is neither a [section] nor key=value; is the file cut short, "
                         "or not a cfg?",
                         text);
    if (!cfg->sections.count)
        return kiln_fail(err, KILN_BAD_FILE, "'%.60s' comes before [net]; is this a cfg?", text);
    kiln_cfg_section *section = &cfg->sections.items[cfg->sections.count - 1];
    if (section->entries.count == KILN_MAX_SECTION_KEYS)
        return kiln_fail(err, KILN_UNSUPPORTED,
                         "more than %d keys in a section, which is Kiln's limit",
                         KILN_MAX_SECTION_KEYS);

    const char *value = text + key_length + 1;
    const size_t length = strcspn(value, "#");
    if (strspn(value, blanks) == length)
        return kiln_fail(err, KILN_BAD_FILE, "'%.60s' has no value; is the file cut short?", text);
    const kiln_cfg_entry entry = {squeeze(text, key_length), squeeze(value, length),
                                  cfg->source.number, value[length] == '#'};
    KILN_TRY(push_entry(section, entry, err));

    if (joins_numbers(value))
        kiln_notify(notices, "%s:%d: is a comma missing? Blanks are ignored, so this is %s=%.200s",
                    cfg->path, entry.line, entry.key, entry.value);
    const kiln_cfg_entry *first = kiln_cfg_find(section, entry.key);
    if (first->line != entry.line) {
        if (strcmp(first->value, entry.value) != 0)
            kiln_notify(notices, "%s:%d: %.60s is ignored here, as line %d has already set it",
                        cfg->path, entry.line, entry.key, first->line);
        section->entries.count--;
        free(entry.key);
        free(entry.value);
    }
    return KILN_OK;
}

static kiln_status open_source(const char *path, const char *text, kiln_lines *out, kiln_error *err)
{
    if (text) {
        out->text = out->next = strdup(text);
        return out->text ? KILN_OK : kiln_out_of_memory(err);
    }
    struct stat info;
    if (stat(path, &info) == 0 && info.st_size > KILN_MAX_CFG_BYTES)
        return kiln_fail(err, KILN_UNSUPPORTED, "%s has %lld bytes; Kiln's limit for a cfg is %d",
                         path, (long long)info.st_size, KILN_MAX_CFG_BYTES);
    return kiln_lines_open(path, out, err);
}

kiln_status kiln_cfg_read(const char *path, const char *text, const kiln_notices *notices,
                          kiln_cfg *out, kiln_error *err)
{
    *out = (kiln_cfg){.path = strdup(path)};
    if (!out->path) return kiln_out_of_memory(err);
    KILN_TRY(open_source(path, text, &out->source, err));

    for (const char *line; (line = kiln_lines_next(&out->source));) {
        if (!KILN_PUSH(out->lines, line)) return kiln_out_of_memory(err);
        line += strspn(line, blanks);
        if (!*line || *line == '#' || *line == ';') continue;
        const kiln_status status =
            *line == '[' ? add_section(out, line, err) : add_entry(out, line, notices, err);
        if (status) {
            kiln_error_prefix(err, "%s:%d: ", path, out->source.number);
            return status;
        }
    }
    if (kiln_cfg_layers(out) < 1)
        return kiln_fail(err, KILN_BAD_FILE, "%s:%d: the file ends before its first layer", path,
                         KILN_MAX(out->source.number, 1));
    return KILN_OK;
}

void kiln_cfg_release(kiln_cfg *cfg)
{
    for (size_t s = 0; s < cfg->sections.count; s++) {
        kiln_cfg_section *section = &cfg->sections.items[s];
        for (size_t e = 0; e < section->entries.count; e++) {
            free(section->entries.items[e].key);
            free(section->entries.items[e].value);
        }
        free(section->entries.items);
        free(section->name);
    }
    free(cfg->sections.items);
    free(cfg->lines.items);
    free(cfg->path);
    kiln_lines_close(&cfg->source);
}

kiln_cfg_entry *kiln_cfg_find(const kiln_cfg_section *section, const char *key)
{
    for (size_t i = 0; i < section->entries.count; i++)
        if (strcmp(section->entries.items[i].key, key) == 0) return &section->entries.items[i];
    return nullptr;
}

kiln_status kiln_cfg_set(kiln_cfg_section *section, const char *key, const char *value,
                         kiln_error *err)
{
    kiln_cfg_entry *entry = kiln_cfg_find(section, key);
    if (!entry) return push_entry(section, (kiln_cfg_entry){strdup(key), strdup(value)}, err);
    if (strcmp(entry->value, value) == 0) return KILN_OK;
    char *copy = strdup(value);
    if (!copy) return kiln_out_of_memory(err);
    free(entry->value);
    entry->value = copy;
    entry->changed = true;
    return KILN_OK;
}

/* Copies the lines from number `next` up to but not including `end`. */
static void copy_lines(const kiln_cfg *cfg, int next, int end, FILE *stream)
{
    for (; next < end; next++)
        fprintf(stream, "%s\n", cfg->lines.items[next - 1]);
}

/* Where the text before a line's comment ends. */
static const char *end_of_content(const char *line)
{
    const char *end = line + strcspn(line, "#");
    while (strchr(blanks, end[-1]))
        end--;
    return end;
}

/* Darknet would take a comment after a name for a part of it, so that gets its own line. */
static void write_tail(const char *line, bool after_name, FILE *stream)
{
    const char *comment = strchr(line, '#');
    if (comment && after_name)
        fprintf(stream, "\n%s\n", comment);
    else
        fprintf(stream, "%s\n", end_of_content(line));
}

static void write_entry(const kiln_cfg_entry *entry, const char *line, FILE *stream)
{
    const char *value = strchr(line, '=') + 1;
    value += strspn(value, blanks);
    if (entry->changed)
        fprintf(stream, "%.*s%s", (int)(value - line), line, entry->value);
    else
        fwrite(line, 1, end_of_content(line) - line, stream);
    write_tail(line, !strchr("+-.0123456789", *entry->value), stream);
}

void kiln_cfg_write(const kiln_cfg *cfg, FILE *stream)
{
    int next = 1;
    for (size_t s = 0; s < cfg->sections.count; s++) {
        const kiln_cfg_section *section = &cfg->sections.items[s];
        const char *header = cfg->lines.items[section->line - 1];
        copy_lines(cfg, next, section->line, stream);
        fwrite(header, 1, end_of_content(header) - header, stream);
        write_tail(header, true, stream);
        next = section->line + 1;
        for (size_t e = 0; e < section->entries.count; e++) {
            const kiln_cfg_entry *entry = &section->entries.items[e];
            if (!entry->line) {
                fprintf(stream, "%s=%s\n", entry->key, entry->value);
                continue;
            }
            copy_lines(cfg, next, entry->line, stream);
            write_entry(entry, cfg->lines.items[entry->line - 1], stream);
            next = entry->line + 1;
        }
    }
    copy_lines(cfg, next, (int)cfg->lines.count + 1, stream);
}
