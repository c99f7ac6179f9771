/* Every option of every command, and how its value is read. */
#pragma once

#include "base/error.h"

#include <kiln/detect.h>
#include <kiln/ranks.h>

typedef enum option_id {
    OPTION_NONE,
    OPTION_BATCH,
    OPTION_CHECK,
    OPTION_COMPARE,
    OPTION_DEVICE,
    OPTION_F16,
    OPTION_FRAMES,
    OPTION_INPUT,
    OPTION_JSON,
    OPTION_LAYER,
    OPTION_LAYERS,
    OPTION_LIMIT,
    OPTION_MODEL,
    OPTION_NAMES,
    OPTION_NMS,
    OPTION_NO_TUNE,
    OPTION_OUT,
    OPTION_OUTPUT,
    OPTION_OVERLAP,
    OPTION_PRECISION,
    OPTION_PREPROCESS,
    OPTION_RESUME,
    OPTION_ROOFLINE,
    OPTION_SAVE_LABELS,
    OPTION_SEED,
    OPTION_SIZE,
    OPTION_SPLIT,
    OPTION_STEPS,
    OPTION_STREAM,
    OPTION_THREADS,
    OPTION_THRESHOLD,
    OPTION_TILE,
    OPTION_TILE_OVERLAP,
    OPTION_TILE_SIZE,
    OPTION_TOP,
    OPTION_TRACE,
    OPTION_TRAIN,
    OPTION_TUNE,
    OPTION_WEIGHTS,
    OPTION_COUNT,
} option_id;

typedef struct input_size {
    int width, height;
} input_size;

/* A command line, read. What it did not give is zero, or as default_arguments() leaves it. */
typedef struct arguments {
    char **operands;
    int operand_count;
    const char *device, *input, *json, *model, *names, *out, *output, *weights;
    int batch, layer, steps, threads, top;
    int precision;  /* a kiln_precision */
    int preprocess; /* a kiln_preprocess */
    int split;      /* a kiln_split */
    input_size size;
    uint64_t seed;
    kiln_detect_options detect;
    const char *save_labels;
    int frames; /* a kiln_frame_choice */
    input_size tile_size;
    float tile_overlap;
    bool tile;
    struct {
        const char *compare, *roofline, *trace;
        bool check;
    } bench;
    struct {
        bool f16, nms;
    } export;
    bool layers, no_tune, resume, stream, train, tune;
    kiln_ranks *ranks; /* of a command that spans them */
} arguments;

arguments default_arguments(void);

typedef struct option {
    const char *name;
    const char *value; /* as the help shows it; NULL if the option takes none */
    /* Stores the value in `field`, or says in `expected` what it should have been. */
    bool (*read)(const struct option *self, const char *text, void *field, kiln_error *expected);
    size_t offset; /* of its field in `arguments` */
    const char *help;
    int least, most;
} option;

/* For a bool, a string, an int from `least` to `most`, and a float from 0 to 1. */
bool read_flag(const option *self, const char *text, void *field, kiln_error *expected);
bool read_text(const option *self, const char *text, void *field, kiln_error *expected);
bool read_int(const option *self, const char *text, void *field, kiln_error *expected);
bool read_fraction(const option *self, const char *text, void *field, kiln_error *expected);

extern const option all_options[OPTION_COUNT];
