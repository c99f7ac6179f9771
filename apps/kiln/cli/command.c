#include "cli/command.h"

#include "base/text.h"
#include "data/listing.h"
#include "data/video_source.h"

#include <string.h>

enum { HELP_COLUMN = 24 };

void describe_unknown(const char *kind, const char *typed, const char *const *known, int count,
                      kiln_error *err)
{
    const char *near = kiln_nearest_word(typed, known, count);
    for (int i = 0; i < count && !near && strlen(typed) > 2; i++)
        if (strncmp(known[i], typed, strlen(typed)) == 0) near = known[i];
    if (near)
        kiln_error_set(err, "unknown %s '%s'; did you mean '%s'?", kind, typed, near);
    else
        kiln_error_set(err, "unknown %s '%s'", kind, typed);
}

static kiln_status find_option(const command *cmd, const char *name, option_id *out,
                               kiln_error *err)
{
    const char *known[OPTION_COUNT + 1] = {"--help"};
    int count = 1;
    for (const option_use *use = cmd->options; use->id; use++) {
        *out = use->id;
        if (strcmp(name, all_options[use->id].name) == 0) return KILN_OK;
        known[count++] = all_options[use->id].name;
    }
    for (int id = OPTION_NONE + 1; id < OPTION_COUNT; id++)
        if (strcmp(name, all_options[id].name) == 0)
            return kiln_fail(err, KILN_INVALID, "%s does not apply to this command", name);
    describe_unknown("option", name, known, count, err);
    return KILN_INVALID;
}

/* Reads the option at words[*at], and moves *at on if the next word is its value. */
static kiln_status read_option(const command *cmd, int count, char **words, int *at, bool *given,
                               arguments *out, kiln_error *err)
{
    char *name = words[*at], *value = strchr(name, '=');
    if (value) *value++ = 0;
    option_id id;
    KILN_TRY(find_option(cmd, name, &id, err));
    const option *found = &all_options[id];
    if (found->value && !value) {
        if (*at + 1 == count || strncmp(words[*at + 1], "--", 2) == 0)
            return kiln_fail(err, KILN_INVALID, "%s needs a value: %s", name, found->value);
        value = words[++*at];
    }
    kiln_error expected;
    if (!found->read(found, value, (char *)out + found->offset, &expected))
        return kiln_fail(err, KILN_INVALID, "%s takes %s, not '%s'", name, expected.message, value);
    given[id] = true;
    return KILN_OK;
}

static kiln_status check_operands(const command *cmd, const arguments *args, kiln_error *err)
{
    int wanted = 0;
    for (; cmd->operands[wanted]; wanted++) {
        const char *name = cmd->operands[wanted];
        const int length = (int)strcspn(name, ".");
        if (wanted >= args->operand_count)
            return kiln_fail(err, KILN_INVALID, "%.*s is missing", length, name);
        if (!*args->operands[wanted])
            return kiln_fail(err, KILN_INVALID, "%.*s is empty", length, name);
        if (name[length]) return KILN_OK;
    }
    if (args->operand_count > wanted)
        return kiln_fail(err, KILN_INVALID, "unexpected argument '%s'", args->operands[wanted]);
    return KILN_OK;
}

/* Someone who takes --json for a flag must not lose the file that follows it. */
static kiln_status check_json_path(const arguments *args, kiln_error *err)
{
    if (!args->json) return KILN_OK;
    bool is_input = kiln_is_image_name(args->json) || kiln_is_video_name(args->json);
    for (int i = 0; i < args->operand_count; i++)
        is_input |= kiln_is_same_file(args->json, args->operands[i]);
    if (!is_input) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "--json would overwrite '%s'; give it a new file, or -",
                     args->json);
}

kiln_status command_parse(const command *cmd, int count, char **words, arguments *out,
                          kiln_error *err)
{
    *out = default_arguments();
    out->operands = words;
    bool given[OPTION_COUNT] = {false}, options_ended = false;
    for (int at = 0; at < count; at++) {
        if (options_ended || words[at][0] != '-' || !words[at][1])
            words[out->operand_count++] = words[at];
        else if (strcmp(words[at], "--") == 0)
            options_ended = true;
        else
            KILN_TRY(read_option(cmd, count, words, &at, given, out, err));
    }
    KILN_TRY(check_json_path(out, err));
    KILN_TRY(check_operands(cmd, out, err));
    for (const option_use *use = cmd->options; use->id; use++)
        if (use->required && !given[use->id])
            return kiln_fail(err, KILN_INVALID, "%s is missing", all_options[use->id].name);
    if (out->tune && out->no_tune)
        return kiln_fail(err, KILN_INVALID, "--tune and --no-tune contradict each other");
    return KILN_OK;
}

bool is_help_option(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static void print_option(const char *name, const char *value, const char *help)
{
    int used = printf("  %s%s%s", name, value ? " " : "", value ? value : "");
    if (used + 2 > HELP_COLUMN) {
        putchar('\n');
        used = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - used, "", help);
}

static void append_word(usage_line *line, const char *word)
{
    const size_t used = strlen(line->text);
    snprintf(line->text + used, sizeof line->text - used, " %s", word);
}

usage_line command_usage(const command *cmd)
{
    usage_line line = {"kiln"};
    append_word(&line, cmd->name);
    for (const char *const *operand = cmd->operands; *operand; operand++)
        append_word(&line, *operand);
    for (const option_use *use = cmd->options; use->id; use++) {
        if (!use->required) continue;
        append_word(&line, all_options[use->id].name);
        append_word(&line, all_options[use->id].value);
    }
    append_word(&line, "[OPTION...]");
    return line;
}

const char *option_help(const option_use *use)
{
    return use->help ? use->help : all_options[use->id].help;
}

void command_print_help(const command *cmd)
{
    printf("Usage: %s\n\n%s\nOptions:\n", command_usage(cmd).text, cmd->description);
    for (const option_use *use = cmd->options; use->id; use++)
        print_option(all_options[use->id].name, all_options[use->id].value, option_help(use));
    print_option("-h, --help", nullptr, "show this help");
    if (cmd->example) printf("\nExample:\n  kiln %s %s\n", cmd->name, cmd->example);
}
