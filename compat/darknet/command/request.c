#include "command/request.h"

#include "cli/command.h"

#include <ctype.h>
#include <string.h>

static bool read_gpu(const option *self, const char *text, void *field, kiln_error *expected)
{
    const bool valid = read_int(self, text + (*text == '-'), field, expected);
    if (*text == '-') *(int *)field *= -1;
    return valid;
}

/* Its field is the whole request. */
static bool read_gpus(const option *self, const char *text, void *field, kiln_error *expected)
{
    request *out = field;
    out->gpus = text;
    out->gpu_count = 0;
    bool valid = true;
    for (const char *at = text; at && valid; at = strchr(at, ','), out->gpu_count++) {
        char number[16];
        at += at > text;
        snprintf(number, sizeof number, "%.*s", (int)strcspn(at, ","), at);
        int gpu = 0;
        valid = read_int(self, number, &gpu, expected);
        if (!out->gpu_count) out->gpu = gpu;
    }
    kiln_error_set(expected, "the numbers of GPUs, such as 0,1");
    return valid;
}

static bool pass_over(const option *, const char *, void *, kiln_error *)
{
    return true;
}

#define AT(field) offsetof(request, field)
#define OPENS_PORT "would open a network port, which this darknet never does"

/* One without a reader is refused, for the reason in its `help`. */
static const option flags[] = {
    {"-i", "N", read_gpu, AT(gpu), .most = 999},
    {"-gpus", "LIST", read_gpus, .most = 999},
    {"-nogpu", nullptr, read_flag, AT(cpu)},
    {"-thresh", "T", read_fraction, AT(thresh)},
    {"-iou_thresh", "T", read_fraction, AT(iou_thresh)},
    {"-points", "N", read_int, AT(points), .most = 1 << 20},
    {"-map", nullptr, read_flag, AT(map)},
    {"-mAP_epochs", "N", read_int, AT(map_epochs), .most = INT_MAX},
    {"-topk", nullptr, read_flag, AT(topk)},
    {"-t", "K", read_int, AT(top), .most = INT_MAX},
    {"-clear", nullptr, read_flag, AT(clear)},
    {"-dont_show", nullptr, read_flag, AT(dont_show)},
    {"-show", nullptr, read_flag, AT(show)},
    {"-ext_output", nullptr, read_flag, AT(ext_output)},
    {"-save_labels", nullptr, read_flag, AT(save_labels)},
    {"-letter_box", nullptr, read_flag, AT(letter_box)},
    {"-out", "NAME", read_text, AT(out)},
    {"-out_filename", "VIDEO", read_text, AT(out_filename)},
    {"-json_file_output", "FILE", read_text, AT(json_file_output)},
    {"-prefix", "STEM", read_text, AT(prefix)},
    {"-c", "N", read_int, AT(camera), .most = 999},
    {"-time_limit_sec", "N", read_int, AT(time_limit), .most = INT_MAX},
    {"-benchmark", nullptr, read_flag, AT(benchmark)},
    {"-dontdraw_bbox", nullptr, read_flag, AT(dontdraw_bbox)},
    {"-num_of_clusters", "N", read_int, AT(clusters), .least = 1, .most = 1000},
    {"-width", "N", read_int, AT(width), .least = 1, .most = 1 << 20},
    {"-height", "N", read_int, AT(height), .least = 1, .most = 1 << 20},

    /* These change no result: they concern trees, windows or the way Darknet was built. */
    {"-hier", "T", pass_over},
    {"-avgframes", "N", pass_over},
    {"-s", "N", pass_over},
    {"-chart", "FILE", pass_over},
    {"-dontuse_opencv", nullptr, pass_over},
    {"-cuda_debug_sync", nullptr, pass_over},

    {"-mjpeg_port", .help = OPENS_PORT "; chart.png and -out_filename have the pictures"},
    {"-json_port", .help = OPENS_PORT "; -json_file_output has the boxes"},
    {"-http_post_host", .help = OPENS_PORT "; -json_file_output has the boxes"},
    {"-show_imgs", .help = "is not supported; 'kiln check DATA' finds faults in labels"},
    {"-benchmark_layers", .help = "is not supported; 'kiln bench CFG --layers' times each layer"},
};

static kiln_status find_flag(const char *word, const option **out, kiln_error *err)
{
    const char *names[KILN_LENGTH(flags)];
    for (int i = 0; i < KILN_LENGTH(flags); i++) {
        *out = &flags[i];
        names[i] = flags[i].name;
        if (strcmp(word, flags[i].name) == 0)
            return flags[i].read ? KILN_OK
                                 : kiln_fail(err, KILN_UNSUPPORTED, "%s %s", word, flags[i].help);
    }
    describe_unknown("flag", word, names, KILN_LENGTH(names), err);
    return KILN_INVALID;
}

kiln_status read_flags(int *count, char **words, request *out, kiln_error *err)
{
    const int total = *count;
    *count = 0;
    /* A script that was saved on Windows passes its lines' carriage returns. */
    for (int at = 0; at < total; at++)
        words[at][strcspn(words[at], "\r")] = '\0';
    for (int at = 0; at < total; at++) {
        if (words[at][0] != '-' || !words[at][1] || isdigit((unsigned char)words[at][1])) {
            words[(*count)++] = words[at];
            continue;
        }
        const option *flag;
        KILN_TRY(find_flag(words[at], &flag, err));
        if (flag->value && ++at == total)
            return kiln_fail(err, KILN_INVALID, "%s needs a value", flag->name);
        kiln_error expected;
        if (!flag->read(flag, flag->value ? words[at] : nullptr, (char *)out + flag->offset,
                        &expected))
            return kiln_fail(err, KILN_INVALID, "%s takes %s, not '%s'", flag->name,
                             expected.message, words[at]);
    }
    if (out->cpu) out->gpu = -1;
    return KILN_OK;
}
