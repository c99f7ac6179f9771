#include "cli/options.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <kiln/tiling.h>
#include <kiln/video.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

arguments default_arguments(void)
{
    return (arguments){.layer = -1, .split = KILN_VALID, .detect = kiln_detect_defaults()};
}

/* Moves *text past the digits. Unlike strtoull(), it takes no sign and no space. */
static bool scan_whole(const char **text, uint64_t least, uint64_t most, uint64_t *out)
{
    if (!isdigit((unsigned char)**text)) return false;
    char *end;
    errno = 0;
    *out = strtoull(*text, &end, 10);
    *text = end;
    return errno == 0 && *out >= least && *out <= most;
}

static bool scan_int(const option *self, const char **text, int *out)
{
    uint64_t value;
    if (!scan_whole(text, self->least, self->most, &value)) return false;
    *out = (int)value;
    return true;
}

bool read_flag(const option *, const char *text, void *field, kiln_error *expected)
{
    kiln_error_set(expected, "no value");
    *(bool *)field = true;
    return !text;
}

bool read_text(const option *, const char *text, void *field, kiln_error *expected)
{
    kiln_error_set(expected, "a name");
    *(const char **)field = text;
    return *text;
}

bool read_int(const option *self, const char *text, void *field, kiln_error *expected)
{
    kiln_error_set(expected, "a whole number from %d to %d", self->least, self->most);
    return scan_int(self, &text, field) && !*text;
}

static bool read_seed(const option *, const char *text, void *field, kiln_error *expected)
{
    kiln_error_set(expected, "a whole number from 0 to 2^64 - 1");
    return scan_whole(&text, 0, UINT64_MAX, field) && !*text;
}

bool read_fraction(const option *, const char *text, void *field, kiln_error *expected)
{
    kiln_error_set(expected, "a number from 0 to 1");
    char *end;
    const double value = kiln_parse_number(text, &end);
    const bool decimal = !text[strspn(text, "0123456789.eE+-")];
    if (!decimal || end == text || *end || value < 0 || value > 1) return false;
    *(float *)field = (float)value;
    return true;
}

static bool read_tile_overlap(const option *self, const char *text, void *field,
                              kiln_error *expected)
{
    const float *overlap = field;
    const bool is_fraction = read_fraction(self, text, field, expected);
    kiln_error_set(expected, "a number above 0 and up to %g", KILN_MAX_TILE_OVERLAP);
    return is_fraction && *overlap > 0 && *overlap <= KILN_MAX_TILE_OVERLAP;
}

static bool read_size(const option *self, const char *text, void *field, kiln_error *expected)
{
    kiln_error_set(expected, "a size such as 416 or 640x384, with sides from %d to %d", self->least,
                   self->most);
    input_size *size = field;
    if (!scan_int(self, &text, &size->width)) return false;
    size->height = size->width;
    if (!*text) return true;
    return *text++ == 'x' && scan_int(self, &text, &size->height) && !*text;
}

/* The words between the bars in `value` stand for `least`, `least` + 1 and so on. */
static bool read_choice(const option *self, const char *text, void *field, kiln_error *expected)
{
    kiln_error_set(expected, "one of %s", self->value);
    const char *word = self->value;
    for (int choice = self->least; *word; choice++) {
        const size_t length = strcspn(word, "|");
        if (length == strlen(text) && strncmp(word, text, length) == 0) {
            *(int *)field = choice;
            return true;
        }
        word += length + (word[length] == '|');
    }
    return false;
}

static bool read_device(const option *self, const char *text, void *field, kiln_error *expected)
{
    static const char numbered[] = "cuda:";
    kiln_error_set(expected, "one of %s", self->value);
    *(const char **)field = text;
    if (strncmp(text, numbered, strlen(numbered)) != 0)
        return strcmp(text, "auto") == 0 || strcmp(text, "cpu") == 0 || strcmp(text, "cuda") == 0;
    int number;
    text += strlen(numbered);
    return scan_int(self, &text, &number) && !*text;
}

#define FIELD(name) offsetof(arguments, name)

/* Options whose meaning depends on the command get their help from it. */
const option all_options[OPTION_COUNT] = {
    [OPTION_BATCH] = {"--batch", "N", read_int, FIELD(batch),
                      "images at once (default: 1 on a CPU, up to 32 on a GPU)", 1, 65536},
    [OPTION_CHECK] = {"--check", nullptr, read_flag, FIELD(bench.check),
                      "compare each kernel with its reference (slow)"},
    [OPTION_COMPARE] = {"--compare", "OLD.json", read_text, FIELD(bench.compare),
                        "show what is slower than in an earlier --json"},
    [OPTION_DEVICE] = {"--device", "auto|cpu|cuda[:N]", read_device, FIELD(device),
                       "where to run (auto: a GPU if one works, else the CPU)", 0, 1023},
    [OPTION_F16] = {"--f16", nullptr, read_flag, FIELD(export.f16),
                    "keep weights and feature maps in 16 bits"},
    [OPTION_FRAMES] = {"--frames", "auto|all|latest", read_choice, FIELD(frames),
                       "a video's frames to run (auto: a live source's latest)", KILN_FRAMES_AUTO},
    [OPTION_INPUT] = {"--input", "X.npy", read_text, FIELD(input), "the input, NCHW or CHW"},
    [OPTION_JSON] = {"--json", "FILE|-", read_text, FIELD(json),
                     "write the results as JSON; with -, to stdout"},
    [OPTION_LAYER] = {"--layer", "N", read_int, FIELD(layer),
                      "give layer N's output, counted as 'kiln info' does", 0, INT_MAX},
    [OPTION_LAYERS] = {"--layers", nullptr, read_flag, FIELD(layers),
                       "also time each kernel alone"},
    [OPTION_LIMIT] = {"--limit", "N", read_int, FIELD(detect.limit),
                      "keep only the N best boxes of an image", 1, INT_MAX},
    [OPTION_MODEL] = {"--model", "MODEL", read_text, FIELD(model)},
    [OPTION_NAMES] = {"--names", "FILE", read_text, FIELD(names),
                      "class names, one a line (default: beside the cfg)"},
    [OPTION_NMS] = {"--nms", nullptr, read_flag, FIELD(export.nms),
                    "end a detector with non-maximum suppression"},
    [OPTION_NO_TUNE] = {"--no-tune", nullptr, read_flag, FIELD(no_tune),
                        "choose kernels by rule, ignoring all measurements"},
    [OPTION_OUT] = {"--out", "DIR", read_text, FIELD(out)},
    [OPTION_OUTPUT] = {"--output", "Y.npy", read_text, FIELD(output),
                       "gets the output, in float32"},
    [OPTION_OVERLAP] = {"--overlap", "T", read_fraction, FIELD(detect.overlap),
                        "most overlap within a class (default: 0.45)"},
    [OPTION_PRECISION] = {"--precision", "auto|f32|f16|bf16", read_choice, FIELD(precision),
                          "the type of a GPU's feature maps (auto: 16 bits)", KILN_PRECISION_AUTO},
    [OPTION_PREPROCESS] = {"--preprocess", "imagenet|yolo", read_choice, FIELD(preprocess),
                           "how an ONNX model wants its images prepared", KILN_PREPROCESS_IMAGENET},
    [OPTION_RESUME] = {"--resume", nullptr, read_flag, FIELD(resume),
                       "go on with the run in --out, or with the latest one"},
    [OPTION_ROOFLINE] = {"--roofline", "FILE.png", read_text, FIELD(bench.roofline),
                         "draw the kernels under the device's roofline"},
    [OPTION_SAVE_LABELS] = {"--save-labels", "DIR", read_text, FIELD(save_labels),
                            "gets YOLO label files, but never over existing ones"},
    [OPTION_SEED] = {"--seed", "S", read_seed, FIELD(seed), "for all random choices (default: 0)"},
    [OPTION_SIZE] = {"--size", "N|WxH", read_size, FIELD(size),
                     "the network's input size (default: the model's own)", 1, 32768},
    [OPTION_SPLIT] = {"--split", "valid|test", read_choice, FIELD(split),
                      "which part of the data set (default: valid)", KILN_VALID},
    [OPTION_STEPS] = {"--steps", "N", read_int, FIELD(steps),
                      "the run's length; rescales the whole schedule", 1, INT_MAX},
    [OPTION_STREAM] = {"--stream", nullptr, read_flag, FIELD(stream),
                       "decode images as they are drawn, to save memory"},
    [OPTION_THREADS] = {"--threads", "N", read_int, FIELD(threads),
                        "CPU threads (default: every core)", 1, 1024},
    [OPTION_THRESHOLD] = {"--threshold", "T", read_fraction, FIELD(detect.threshold),
                          "keep boxes that score above T (default: 0.25)"},
    [OPTION_TILE] = {"--tile", nullptr, read_flag, FIELD(tile),
                     "look at large images tile by tile, for small objects"},
    [OPTION_TILE_OVERLAP] = {"--tile-overlap", "T", read_tile_overlap, FIELD(tile_overlap),
                             "the part of a tile that the next shares (default: 0.2)"},
    [OPTION_TILE_SIZE] = {"--tile-size", "N|WxH", read_size, FIELD(tile_size),
                          "a tile's pixels (default: the network's input size)", KILN_SMALLEST_TILE,
                          32768},
    [OPTION_TOP] = {"--top", "K", read_int, FIELD(top),
                    "give an image's K best classes (default: 5)", 1, INT_MAX},
    [OPTION_TRACE] = {"--trace", "FILE.json", read_text, FIELD(bench.trace),
                      "write the kernels' times as a Chrome trace"},
    [OPTION_TRAIN] = {"--train", nullptr, read_flag, FIELD(train),
                      "time whole training steps instead of inference"},
    [OPTION_TUNE] = {"--tune", nullptr, read_flag, FIELD(tune),
                     "time the kernels, and remember the fastest"},
    [OPTION_WEIGHTS] = {"--weights", "FILE", read_text, FIELD(weights),
                        "the model's weights (default: beside the cfg)"},
};
