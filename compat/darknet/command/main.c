/* Finds the subcommand, runs it, and turns the outcome into an exit status. */
#include "cli/command.h"
#include "cli/console.h"
#include "command/commands.h"
#include <string.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_WRONG_USAGE };

typedef struct form {
    const char *group, *name; /* `name` is NULL for a command of one word */
    const char *operands;     /* as the help shows them, which also says where each goes */
    subcommand *run;
} form;

static const form forms[] = {
    {"detector", "train", "DATA CFG [WEIGHTS]", train},
    {"detector", "test", "DATA CFG WEIGHTS [IMAGE]", detector_test},
    {"detector", "map", "DATA CFG WEIGHTS", detector_map},
    {"detector", "valid", "DATA CFG WEIGHTS", detector_valid},
    {"detector", "demo", "DATA CFG WEIGHTS [VIDEO]", detector_demo},
    {"detector", "calc_anchors", "DATA", detector_calc_anchors},
    {"detect", nullptr, "CFG WEIGHTS [IMAGE]", detector_test},
    {"classifier", "train", "DATA CFG [WEIGHTS]", train},
    {"classifier", "valid", "DATA CFG WEIGHTS", classifier_valid},
    {"classifier", "predict", "DATA CFG WEIGHTS [IMAGE]", classifier_predict},
    {"partial", nullptr, "CFG WEIGHTS OUT LAYERS", partial},
};

typedef struct usage {
    char text[96];
} usage;

static usage usage_of(const form *f)
{
    usage out;
    snprintf(out.text, sizeof out.text, "darknet %s%s%s %s", f->group, f->name ? " " : "",
             f->name ? f->name : "", f->operands);
    return out;
}

static void print_help(FILE *stream)
{
    fprintf(stream, "This is Kiln %s, with Darknet's command line.\n\nusage:\n", kiln_version());
    for (int i = 0; i < KILN_LENGTH(forms); i++)
        fprintf(stream, "  %s\n", usage_of(&forms[i]).text);
    fputs("\nThe flags are Darknet's. docs/darknet.md lists them, and what differs.\n", stream);
}

static kiln_status find_form(int count, char **words, const form **out, kiln_error *err)
{
    const char *groups[KILN_LENGTH(forms)], *names[KILN_LENGTH(forms)];
    int name_count = 0;
    for (int i = 0; i < KILN_LENGTH(forms); i++) {
        *out = &forms[i];
        groups[i] = forms[i].group;
        if (strcmp(words[0], forms[i].group) != 0) continue;
        if (!forms[i].name || (count > 1 && strcmp(words[1], forms[i].name) == 0)) return KILN_OK;
        names[name_count++] = forms[i].name;
    }
    if (!name_count)
        describe_unknown("command", words[0], groups, KILN_LENGTH(groups), err);
    else if (count > 1)
        describe_unknown("subcommand", words[1], names, name_count, err);
    else
        kiln_error_set(err, "%s needs a subcommand, such as %s", words[0], names[0]);
    return KILN_INVALID;
}

static const char **place_of(const char *operand, request *r)
{
    switch (operand[*operand == '[']) {
    case 'D': return &r->data;
    case 'C': return &r->cfg;
    case 'W': return &r->weights;
    case 'O': return &r->output;
    case 'L': return &r->layers;
    default: return &r->input;
    }
}

static kiln_status read_operands(const form *f, int count, char **words, request *r,
                                 kiln_error *err)
{
    const char *operand = f->operands;
    int at = f->name ? 2 : 1;
    for (; at < count && *operand; at++) {
        /* Scripts pass an empty word for weights that they do not have. */
        if (*words[at] || *operand != '[') *place_of(operand, r) = words[at];
        operand += strcspn(operand, " ");
        operand += *operand == ' ';
    }
    if (at < count)
        return kiln_fail(err, KILN_INVALID, "'%s' is one word too many for: %s", words[at],
                         usage_of(f).text);
    if (*operand && *operand != '[')
        return kiln_fail(err, KILN_INVALID, "%.*s is missing from: %s", (int)strcspn(operand, " "),
                         operand, usage_of(f).text);
    return KILN_OK;
}

static kiln_status read_request(int count, char **words, request *r, const form **f,
                                kiln_error *err)
{
    *r = (request){.thresh = -1, .iou_thresh = 0.5f, .map_epochs = 4, .clusters = 5};
    KILN_TRY(read_flags(&count, words, r, err));
    if (!count) return kiln_fail(err, KILN_INVALID, "there is no command");
    KILN_TRY(find_form(count, words, f, err));
    const bool is_detect = strcmp((*f)->group, "detect") == 0;
    r->classifies = strcmp((*f)->group, "classifier") == 0;
    if (is_detect) r->data = "cfg/coco.data";
    if (r->thresh < 0) r->thresh = is_detect ? 0.24f : 0.25f;
    return read_operands(*f, count, words, r, err);
}

static kiln_status run(const form *f, const request *r, kiln_error *err)
{
    kiln_data_file data = {};
    kiln_status status = r->data ? kiln_data_file_open(r->data, &data, err) : KILN_OK;
    if (!status) status = f->run(r, &data, err);
    kiln_data_file_close(&data);
    return status ? status : report_flush(&(report){}, err);
}

int main(int argc, char **argv)
{
    /* Install scripts run a bare `darknet` to see that it starts. */
    if (argc < 2 || is_help_option(argv[1]) || strcmp(argv[1], "--version") == 0) {
        print_help(argc < 2 ? stderr : stdout);
        return EXIT_DONE;
    }
    kiln_error err;
    request r;
    const form *f;
    const int outcome = read_request(argc - 1, argv + 1, &r, &f, &err) ? EXIT_WRONG_USAGE
                        : run(f, &r, &err)                             ? EXIT_FAILED
                                                                       : EXIT_DONE;
    if (outcome == EXIT_DONE) return outcome;
    fflush(stdout);
    print_line(stderr, "darknet: %s", err.message);
    if (outcome == EXIT_WRONG_USAGE) print_line(stderr, "Try 'darknet --help'.");
    return outcome;
}
