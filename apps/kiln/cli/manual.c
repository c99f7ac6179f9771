#include "cli/manual.h"

/* Escapes what roff would obey, or would set in a form that cannot be pasted into a shell. */
static void print_text(const char *text)
{
    for (const char *c = text; *c; c++) {
        if (*c == '.' && (c == text || c[-1] == '\n')) fputs("\\&", stdout);
        if (*c == '\n' && c[1] == '\n')
            fputs("\n.PP", stdout);
        else if (*c == '\'')
            fputs("\\(aq", stdout);
        else if (*c == '\\')
            fputs("\\e", stdout);
        else
            printf("%s%c", *c == '-' ? "\\" : "", *c);
    }
}

static void print_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_text(text);
    fputs(after, stdout);
}

static void print_command(const command *cmd)
{
    printf(".SS kiln %s\n", cmd->name);
    print_between("\\fB", command_usage(cmd).text, "\\fR\n");
    print_between(".PP\n", cmd->description, "");
    for (const option_use *use = cmd->options; use->id; use++) {
        const option *described = &all_options[use->id];
        print_between(".TP\n\\fB", described->name, "\\fR");
        if (described->value) print_between(" \\fI", described->value, "\\fR");
        print_between("\n", option_help(use), "\n");
    }
    if (!cmd->example) return;
    printf(".PP\nExample: \\fBkiln %s", cmd->name);
    print_between(" ", cmd->example, "\\fR\n");
}

void print_manual(const char *summary, const command *const *commands, int count)
{
    printf(".TH KILN 1 \"\" \"Kiln %s\" \"User Commands\"\n.nh\n.ad l\n", kiln_version());
    print_between(".SH NAME\nkiln \\- ", summary, "\n");
    fputs(".SH SYNOPSIS\n\\fBkiln\\fR \\fICOMMAND\\fR [\\fIARGUMENT\\fR...]\n"
          ".br\n\\fBkiln\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n"
          ".br\n\\fBkiln \\-\\-version\\fR | \\fB\\-\\-manual\\fR\n"
          ".SH DESCRIPTION\nResults go to standard output, and progress and messages to standard "
          "error.\n",
          stdout);
    for (int i = 0; i < count; i++) {
        printf(".TP 10\n\\fB%s\\fR\n", commands[i]->name);
        print_between("", commands[i]->summary, "\n");
    }
    puts(".SH COMMANDS");
    for (int i = 0; i < count; i++)
        print_command(commands[i]);
    fputs(".SH EXIT STATUS\n0 if done, 1 on failure, also of one input among many, and 2 on wrong "
          "usage.\n"
          ".SH SEE ALSO\nThe full manual is in \\fIshare/doc/kiln\\fR, under the prefix where Kiln "
          "is installed.\n",
          stdout);
}
