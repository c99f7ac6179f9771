/* Finds the subcommand, runs it, and turns the outcome into an exit status. */
#include "cli/console.h"
#include "cli/manual.h"
#include "commands.h"

#include <string.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_WRONG_USAGE };

static const command *const commands[] = {
    &demo_command,     &check_command, &train_command,   &detect_command,
    &classify_command, &eval_command,  &export_command,  &info_command,
    &run_command,      &bench_command, &devices_command,
};

#define PURPOSE "trains detectors and classifiers on your own images and runs them"

static void print_overview(FILE *stream)
{
    fputs("Kiln " PURPOSE ".\n\n"
          "Usage: kiln COMMAND [ARGUMENT...]\n\nCommands:\n",
          stream);
    for (int i = 0; i < KILN_LENGTH(commands); i++)
        fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'kiln COMMAND --help' describes a command, and 'kiln --version' gives the version.\n",
          stream);
}

static const command *find_command(const char *name, kiln_error *err)
{
    static const char *const own_options[] = {"--help", "--manual", "--version"};
    const char *names[KILN_LENGTH(commands)];
    for (int i = 0; i < KILN_LENGTH(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0) return commands[i];
        names[i] = commands[i]->name;
    }
    if (name[0] == '-')
        describe_unknown("option", name, own_options, KILN_LENGTH(own_options), err);
    else
        describe_unknown("command", name, names, KILN_LENGTH(names), err);
    return nullptr;
}

static bool asks_for_help(int count, char **words)
{
    for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++)
        if (is_help_option(words[i])) return true;
    return false;
}

static int wrong_usage(const command *cmd, const kiln_error *err)
{
    const char *space = cmd ? " " : "", *name = cmd ? cmd->name : "";
    print_line(stderr, "kiln%s%s: %s", space, name, err->message);
    print_line(stderr, "Try 'kiln%s%s --help'.", space, name);
    return EXIT_WRONG_USAGE;
}

static int exit_status(kiln_status status, const kiln_error *err)
{
    clear_status();
    if (status) print_error(err);
    return status ? EXIT_FAILED : EXIT_DONE;
}

/* Even help can fail to be written. */
static int finish_printing(void)
{
    kiln_error err;
    return exit_status(report_flush(&(report){}, &err), &err);
}

static int run(const command *cmd, int count, char **words)
{
    kiln_error err;
    arguments args;
    if (command_parse(cmd, count, words, &args, &err)) return wrong_usage(cmd, &err);

    if (cmd->spans_ranks) {
        const kiln_status joining = kiln_ranks_join(&args.ranks, &err);
        if (joining) return exit_status(joining, &err);
    }
    const bool speaks = kiln_rank(args.ranks) == 0;

    report results;
    kiln_status status = report_open(speaks ? args.json : nullptr, &results, &err);
    if (!status) status = cmd->run(&args, &results, &err);
    const kiln_status closed = report_close(&results, status ? nullptr : &err);
    status = kiln_ranks_settle(args.ranks, status ? status : closed, &err);
    /* The launcher ends all ranks once one has left and failed, so the message comes first. */
    if (speaks || kiln_ranks_cut_off(args.ranks)) exit_status(status, &err);
    kiln_ranks_leave(args.ranks);
    return status ? EXIT_FAILED : EXIT_DONE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_WRONG_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("kiln %s\n", kiln_version());
        return finish_printing();
    }
    if (strcmp(argv[1], "--manual") == 0) {
        print_manual(PURPOSE, commands, KILN_LENGTH(commands));
        return finish_printing();
    }
    const bool help_first = is_help_option(argv[1]) || strcmp(argv[1], "help") == 0;
    if (help_first && argc == 2) {
        print_overview(stdout);
        return finish_printing();
    }
    kiln_error err;
    const command *cmd = find_command(argv[help_first ? 2 : 1], &err);
    if (!cmd) return wrong_usage(nullptr, &err);
    if (help_first || asks_for_help(argc - 2, argv + 2)) {
        command_print_help(cmd);
        return finish_printing();
    }
    return run(cmd, argc - 2, argv + 2);
}
