/* Reads the sections and keys of a .dnnmark file, and finds what each layer reads. */
#include "formats/dnnmark/dnnmark.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* [DNNMark] is read like a layer, whose `mode` is the run mode. */
enum { SETTINGS = KILN_DNNMARK_KINDS };
enum { NO_RUN_MODE, STANDALONE, COMPOSED };

static const char *const section_names[] = {
    "[Convolution]", "[Pooling]",   "[LRN]",     "[Activation]", "[FullyConnected]",
    "[Softmax]",     "[BatchNorm]", "[Dropout]", "[Bypass]",     "[DNNMark]"};

static const kiln_dnnmark_layer defaults[SETTINGS + 1] = {
    [KILN_DNNMARK_CONVOLUTION] = {.num_output = 32,
                                  .kernel_size = {5, 5},
                                  .pad = {2, 2},
                                  .stride = {1, 1}},
    [KILN_DNNMARK_POOLING] = {.kernel_size = {3, 3}, .stride = {2, 2}},
    [KILN_DNNMARK_LRN] = {.local_size = 5, .alpha = 1e-4, .beta = 0.75, .k = 2},
    [KILN_DNNMARK_FULLY_CONNECTED] = {.num_output = 4096},
    [KILN_DNNMARK_BATCH_NORM] = {.epsilon = 1e-5},
    [KILN_DNNMARK_DROPOUT] = {.dropout_probability = 0.5},
};

typedef enum value_type {
    TEXT,
    WHOLE,
    PAIR, /* one whole number for both axes */
    REAL,
    WORD,
    LOOSE_WORD, /* DNNMark keeps the default if it does not know the word */
    HINT,       /* changes neither the mathematics nor the work */
} value_type;

typedef struct key {
    const char *name;
    unsigned sections; /* a bit for each that takes it */
    value_type type;
    size_t offset;
    double least, most;
    const char *words; /* with ", " between them */
} key;

#define IN(KIND) (1u << KILN_DNNMARK_##KIND)
#define LAYERS ((1u << SETTINGS) - 1)
#define WINDOWS (IN(CONVOLUTION) | IN(POOLING))
#define AT(field) offsetof(kiln_dnnmark_layer, field)
enum { MOST_REACH = 1 << 14 };

static const key keys[] = {
    {"run_mode", 1u << SETTINGS, WORD, AT(mode), .words = "none, standalone, composed"},
    {"name", LAYERS, TEXT, AT(name)},
    {"previous_layer", LAYERS, TEXT, AT(previous_layer)},
    {"n", LAYERS, WHOLE, AT(input[0]), 0, INT32_MAX},
    {"c", LAYERS, WHOLE, AT(input[1]), 0, INT32_MAX},
    {"h", LAYERS, WHOLE, AT(input[2]), 0, 1 << 24},
    {"w", LAYERS, WHOLE, AT(input[3]), 0, 1 << 24},
    {"num_output", IN(CONVOLUTION) | IN(FULLY_CONNECTED), WHOLE, AT(num_output), 1, INT32_MAX},
    {"kernel_size", WINDOWS, PAIR, AT(kernel_size), 1, MOST_REACH},
    {"kernel_size_h", WINDOWS, WHOLE, AT(kernel_size[0]), 1, MOST_REACH},
    {"kernel_size_w", WINDOWS, WHOLE, AT(kernel_size[1]), 1, MOST_REACH},
    {"pad", WINDOWS, PAIR, AT(pad), 0, MOST_REACH},
    {"pad_h", WINDOWS, WHOLE, AT(pad[0]), 0, MOST_REACH},
    {"pad_w", WINDOWS, WHOLE, AT(pad[1]), 0, MOST_REACH},
    {"stride", WINDOWS, PAIR, AT(stride), 1, MOST_REACH},
    {"stride_h", WINDOWS, WHOLE, AT(stride[0]), 1, MOST_REACH},
    {"stride_w", WINDOWS, WHOLE, AT(stride[1]), 1, MOST_REACH},
    {"conv_mode", IN(CONVOLUTION), WORD, AT(mode), .words = "cross_correlation, convolution"},
    {"propagation", IN(CONVOLUTION), LOOSE_WORD, AT(no_propagation), .words = "true, false"},
    {"conv_fwd_pref", IN(CONVOLUTION), HINT},
    {"conv_bwd_filter_pref", IN(CONVOLUTION), HINT},
    {"conv_bwd_data_pref", IN(CONVOLUTION), HINT},
    {"algo", IN(CONVOLUTION), HINT},
    {"algod", IN(CONVOLUTION), HINT},
    {"pool_mode", IN(POOLING), WORD, AT(mode),
     .words = "max, avg_include_padding, avg_exclude_padding"},
    {"lrn_mode", IN(LRN), WORD, AT(mode), .words = "cross_channel_dim1"},
    {"local_size", IN(LRN), WHOLE, AT(local_size), 1, MOST_REACH},
    {"alpha", IN(LRN), REAL, AT(alpha), 0, FLT_MAX},
    {"beta", IN(LRN), REAL, AT(beta), 0, FLT_MAX},
    {"k", IN(LRN), REAL, AT(k), 1e-5, FLT_MAX},
    {"activation_mode", IN(ACTIVATION), WORD, AT(mode),
     .words = "relu, sigmoid, tanh, clipped_relu"},
    {"softmax_algo", IN(SOFTMAX), LOOSE_WORD, AT(softmax_algo), .words = "accurate, fast, log"},
    {"softmax_mode", IN(SOFTMAX), LOOSE_WORD, AT(mode), .words = "channel, instance"},
    {"batchnorm_mode", IN(BATCH_NORM), LOOSE_WORD, AT(mode), .words = "per_activation, spatial"},
    {"save_intermediates", IN(BATCH_NORM), HINT},
    {"exp_avg_factor", IN(BATCH_NORM), HINT},
    {"epsilon", IN(BATCH_NORM), REAL, AT(epsilon), 1e-5, FLT_MAX},
    {"dropout_probability", IN(DROPOUT), REAL, AT(dropout_probability), 0, 1},
    {"random_seed", IN(DROPOUT), WHOLE, AT(random_seed), 0, INT32_MAX},
};

typedef struct reader {
    kiln_dnnmark *file;
    const kiln_notices *notices;
    kiln_dnnmark_layer settings, *section;
} reader;

static kiln_status unknown(const char *kind, const char *typed, const char *const *known, int count,
                           kiln_error *err)
{
    const char *nearest = kiln_nearest_word(typed, known, count);
    if (!nearest) return kiln_fail(err, KILN_BAD_FILE, "unknown %s '%s'", kind, typed);
    return kiln_fail(err, KILN_BAD_FILE, "unknown %s '%s'; did you mean '%s'?", kind, typed,
                     nearest);
}

static kiln_status start_section(reader *r, const char *name, kiln_error *err)
{
    int kind = 0;
    while (kind <= SETTINGS && strcmp(name, section_names[kind]) != 0)
        kind++;
    if (kind > SETTINGS) return unknown("section", name, section_names, SETTINGS + 1, err);
    if ((kind == SETTINGS) != !r->section)
        return kiln_fail(err, KILN_BAD_FILE, "[DNNMark] must come once, before the layers");
    if (kind != SETTINGS && !KILN_PUSH(r->file->layers, defaults[kind]))
        return kiln_out_of_memory(err);
    r->section =
        kind == SETTINGS ? &r->settings : &r->file->layers.items[r->file->layers.count - 1];
    r->section->kind = kind;
    r->section->line = r->file->lines.number;
    return KILN_OK;
}

static kiln_status read_word(const reader *r, const key *k, const char *value, int *field,
                             kiln_error *err)
{
    const char *word = k->words;
    for (int number = 0; *word; number++, word += strspn(word, ", ")) {
        const size_t length = strcspn(word, ",");
        if (length == strlen(value) && strncmp(word, value, length) == 0) {
            *field = number;
            return KILN_OK;
        }
        word += length;
    }
    if (k->type == WORD)
        return kiln_fail(err, KILN_BAD_FILE, "%s=%s is not one of %s", k->name, value, k->words);
    kiln_notify(r->notices, "%s:%d: %s=%s is ignored, as it is not one of %s", r->file->path,
                r->file->lines.number, k->name, value, k->words);
    return KILN_OK;
}

static kiln_status read_number(const key *k, const char *value, void *field, kiln_error *err)
{
    char *end;
    const double number = kiln_parse_number(value, &end);
    const bool fits = end != value && !*end && number >= k->least && number <= k->most;
    if (k->type == REAL) {
        *(double *)field = number;
        return fits ? KILN_OK
                    : kiln_fail(err, KILN_BAD_FILE, "%s=%s is not a number from %g to %g", k->name,
                                value, k->least, k->most);
    }
    if (!fits || number != floor(number))
        return kiln_fail(err, KILN_BAD_FILE, "%s=%s is not a whole number from %.0f to %.0f",
                         k->name, value, k->least, k->most);
    for (int i = 0; i < (k->type == PAIR ? 2 : 1); i++)
        ((int *)field)[i] = (int)number;
    return KILN_OK;
}

static kiln_status read_key(const reader *r, const char *name, const char *value, kiln_error *err)
{
    const char *known[KILN_LENGTH(keys)];
    int count = 0;
    for (const key *k = keys; k < keys + KILN_LENGTH(keys); k++) {
        if (!(k->sections >> r->section->kind & 1)) continue;
        known[count++] = k->name;
        if (strcmp(name, k->name) != 0) continue;
        void *field = (char *)r->section + k->offset;
        if (k->type == TEXT) *(const char **)field = value;
        if (k->type == TEXT || k->type == HINT) return KILN_OK;
        return k->words ? read_word(r, k, value, field, err) : read_number(k, value, field, err);
    }
    const kiln_status status = unknown("key", name, known, count, err);
    kiln_error_prefix(err, "%s: ", section_names[r->section->kind]);
    return status;
}

static kiln_status read_line(reader *r, char *line, kiln_error *err)
{
    if (!*line || *line == '#') return KILN_OK;
    if (*line == '[') return start_section(r, line, err);
    char *equals = strchr(line, '=');
    if (!equals)
        return kiln_fail(err, KILN_BAD_FILE, "'%s' is neither [Section] nor key=value", line);
    if (!r->section) return kiln_fail(err, KILN_BAD_FILE, "[DNNMark] must come before any key");
    *equals = '\0';
    return read_key(r, kiln_trim(line), kiln_trim(equals + 1), err);
}

static kiln_status connect(kiln_dnnmark_layer *layers, int index, int run_mode, kiln_error *err)
{
    kiln_dnnmark_layer *layer = &layers[index];
    const bool sized = layer->input[0] && layer->input[1] && layer->input[2] && layer->input[3];
    const bool reads =
        run_mode == COMPOSED && layer->previous_layer && strcmp(layer->previous_layer, "null") != 0;
    layer->previous = -1;
    if (sized && reads)
        return kiln_fail(err, KILN_BAD_FILE,
                         "a layer with n, c, h and w has its own input, so it needs "
                         "previous_layer=null");
    if (!sized && !reads)
        return kiln_fail(err, KILN_BAD_FILE, "the layer needs all of n, c, h and w%s",
                         run_mode == COMPOSED ? ", or a previous_layer" : "");
    for (int i = 0; reads && i < index; i++)
        if (layers[i].name && strcmp(layers[i].name, layer->previous_layer) == 0)
            layer->previous = i;
    if (reads && layer->previous < 0)
        return kiln_fail(err, KILN_BAD_FILE, "previous_layer=%s names no earlier layer",
                         layer->previous_layer);
    return KILN_OK;
}

static kiln_status at_line(const char *path, int line, kiln_status status, kiln_error *err)
{
    if (status) kiln_error_prefix(err, "%s:%d: ", path, line);
    return status;
}

kiln_status kiln_dnnmark_read(const char *path, const kiln_notices *notices, kiln_dnnmark *out,
                              kiln_error *err)
{
    *out = (kiln_dnnmark){path};
    KILN_TRY(kiln_lines_open(path, &out->lines, err));
    reader r = {out, notices};
    for (char *line; (line = kiln_lines_next(&out->lines));)
        KILN_TRY(at_line(path, out->lines.number, read_line(&r, kiln_trim(line), err), err));
    if (!out->layers.count) return kiln_fail(err, KILN_BAD_FILE, "%s has no layers", path);
    if (r.settings.mode == NO_RUN_MODE)
        return kiln_fail(err, KILN_BAD_FILE,
                         "%s:%d: [DNNMark] needs run_mode=standalone or run_mode=composed", path,
                         r.settings.line);
    for (int i = 0; i < (int)out->layers.count; i++)
        KILN_TRY(at_line(path, out->layers.items[i].line,
                         connect(out->layers.items, i, r.settings.mode, err), err));
    return KILN_OK;
}

void kiln_dnnmark_release(kiln_dnnmark *file)
{
    kiln_lines_close(&file->lines);
    free(file->layers.items);
    *file = (kiln_dnnmark){};
}
