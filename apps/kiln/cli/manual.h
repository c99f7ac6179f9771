/* The man page, made from what the commands declare about themselves. */
#pragma once

#include "cli/command.h"

/* Writes roff to stdout. */
void print_manual(const char *summary, const command *const *commands, int count);
