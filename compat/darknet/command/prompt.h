/* The images of `detector test` and `classifier predict`: one from the command line, or any number
 * from standard input. */
#pragma once

#include "command/request.h"
#include "data/listing.h"

typedef struct prompt {
    const char *lone_image;
    kiln_strings paths;      /* the latest that prompt_read() gave */
    KILN_LIST(char) pending; /* the start of a line */
    size_t earlier, failures;
    bool ended;
} prompt;

/* Waits for a path, and also takes all that have come behind it, so that a piped list is decoded
 * ahead and run in batches. At the end, `paths` is empty. */
kiln_status prompt_read(prompt *p, kiln_error *err);

/* Scripts wait for the prompt and split the output at it. This must follow each image's lines. */
void prompt_again(const prompt *p);

void print_prediction_time(const prompt *p, size_t index, double milliseconds);

/* For an unreadable image: reports it, adds it to bad.list and prompts again. */
kiln_status prompt_pass_over(prompt *p, size_t index, const kiln_error *why, kiln_error *err);

/* Passes `status` on, unless that is KILN_OK and an image failed. */
kiln_status prompt_close(prompt *p, kiln_status status, kiln_error *err);
