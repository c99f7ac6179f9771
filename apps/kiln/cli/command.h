/* What a subcommand declares about itself, from which its parsing and its help follow. */
#pragma once

#include "cli/options.h"
#include "cli/report.h"

typedef struct option_use {
    option_id id;
    const char *help; /* instead of the option's own */
    bool required;
} option_use;

typedef struct command {
    const char *name;
    const char *operands[3]; /* "MODEL", "INPUT..."; one that ends in dots may repeat */
    const char *summary;     /* for the list of commands */
    const char *description; /* whole lines */
    const char *example;     /* what follows the command's name */
    option_use options[OPTION_COUNT];
    /* A failure becomes a message and exit status 1. */
    kiln_status (*run)(const arguments *args, report *results, kiln_error *err);
    bool spans_ranks; /* under mpirun its processes do one job, and rank 0 speaks for all */
} command;

/* Reads the words after the command's name, and reorders them. A failure is wrong usage. */
kiln_status command_parse(const command *cmd, int count, char **words, arguments *out,
                          kiln_error *err);

typedef struct usage_line {
    char text[128];
} usage_line;

usage_line command_usage(const command *cmd);
const char *option_help(const option_use *use);

bool is_help_option(const char *word);
void command_print_help(const command *cmd);

/* "unknown KIND 'TYPED'", with the nearest of `known` if one is near. */
void describe_unknown(const char *kind, const char *typed, const char *const *known, int count,
                      kiln_error *err);
