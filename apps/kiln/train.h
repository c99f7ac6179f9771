/* Training as the command does it, which the demo shares. */
#pragma once

#include "cli/options.h"
#include "cli/report.h"

#include <kiln/train.h>

/* Trains on `data` into args->out, with progress and a chart. A run that a signal stopped is a
 * failure whose message says how to go on. */
kiln_status train_and_chart(const arguments *args, const char *data, kiln_progress *last,
                            kiln_error *err);

/* Prints the length and score of a finished run. */
void print_training(const kiln_progress *last, FILE *stream);

json_t *training_json(const kiln_progress *last, const char *folder);
