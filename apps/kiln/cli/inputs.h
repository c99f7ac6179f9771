/* The images that a command's INPUT operands stand for. */
#pragma once

#include "cli/options.h"
#include "data/listing.h"

typedef struct input_list {
    kiln_strings paths;
    size_t count; /* the paths, and the operands that gave none */
    size_t failures;
} input_list;

/* Expands the folders and lists among the operands after the model. The caller frees out->paths,
 * also after a failure. */
kiln_status gather_inputs(const arguments *args, input_list *out, kiln_error *err);

/* One bad input among many is reported and passed over; a lone one is the command's failure. */
kiln_status tolerate(input_list *inputs, kiln_status status, const kiln_error *err);

/* Fails if any input did. */
kiln_status judge_inputs(const input_list *inputs, kiln_error *err);

#define INPUT_HELP                                                                                 \
    "INPUT is a JPEG or PNG image, a folder with images at any depth, or a .txt\n"                 \
    "file that lists one image a line.\n"
