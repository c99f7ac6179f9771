#include "command/showing.h"

#include "cli/console.h"
#include "cli/utf8.h"
#include "vision/relative.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

kiln_detect_options options_to_show(const request *r)
{
    return (kiln_detect_options){.threshold = r->thresh, .overlap = 0.45f, .unclipped = true};
}

kiln_status showing_open(const kiln_model *model, const char *json_path, showing *out,
                         kiln_error *err)
{
    *out = (showing){kiln_model_describe(model).names};
    KILN_TRY(report_open(json_path, &out->json, err));
    if (out->json.json) fputs("[\n", out->json.json);
    return KILN_OK;
}

kiln_status showing_close(showing *s, kiln_status status, kiln_error *err)
{
    if (s->json.json) fputs("\n]", s->json.json);
    s->json.has_json = s->json_frames || !status;
    const kiln_status closed = report_close(&s->json, status ? nullptr : err);
    free(s->boxes.items);
    return status ? status : closed;
}

static int by_left_edge(const void *first, const void *second)
{
    const kiln_detection *a = first, *b = second;
    const float gaps[] = {a->left - b->left, a->top - b->top, a->width - b->width,
                          a->height - b->height, b->score - a->score};
    for (int i = 0; i < KILN_LENGTH(gaps); i++)
        if (gaps[i] != 0) return gaps[i] < 0 ? -1 : 1;
    return a->class_id - b->class_id;
}

kiln_status showing_take(showing *s, const kiln_detections *found, kiln_error *err)
{
    static const char hidden[] = "dont_show";
    s->boxes.count = 0;
    for (int i = 0; i < found->count; i++)
        if (strncmp(s->names[found->items[i].class_id], hidden, strlen(hidden)) != 0 &&
            !KILN_PUSH(s->boxes, found->items[i]))
            return kiln_out_of_memory(err);
    if (s->boxes.count) qsort(s->boxes.items, s->boxes.count, sizeof *s->boxes.items, by_left_edge);
    return KILN_OK;
}

kiln_detections showing_boxes(const showing *s)
{
    return (kiln_detections){s->boxes.items, (int)s->boxes.count};
}

static bool write_string(const char *text, FILE *stream)
{
    json_t *string = json_text(text);
    json_dumpf(string, stream, JSON_ENCODE_ANY);
    json_decref(string);
    return string != nullptr;
}

/* Scripts read this line by line too, so even the spaces are Darknet's. */
kiln_status showing_add_json(showing *s, int64_t frame, const char *path, const kiln_image *image,
                             kiln_error *err)
{
    FILE *out = s->json.json;
    if (!out) return KILN_OK;
    bool whole = true;
    fprintf(out, "%s{\n \"frame_id\":%lld, \n", s->json_frames++ ? ", \n" : "", (long long)frame);
    if (path) {
        fputs(" \"filename\":", out);
        whole = write_string(path, out);
        fputs(", \n", out);
    }
    fputs(" \"objects\": [ \n", out);
    for (size_t i = 0; i < s->boxes.count; i++) {
        const kiln_detection *found = &s->boxes.items[i];
        const kiln_box b = kiln_relative_box(found, image->width, image->height);
        if (!isfinite(b.x + b.y + b.w + b.h))
            return kiln_fail(err, KILN_NOT_FINITE, "a box is infinite, so the weights diverged");
        fprintf(out, "%s  {\"class_id\":%d, \"name\":", i ? ", \n" : "", found->class_id);
        whole &= write_string(s->names[found->class_id], out);
        fprintf(out,
                ", \"relative_coordinates\":{\"center_x\":%f, \"center_y\":%f, \"width\":%f, "
                "\"height\":%f}, \"confidence\":%f}",
                b.x, b.y, b.w, b.h, found->score);
    }
    fputs("\n ] \n}", out);
    return whole ? KILN_OK : kiln_out_of_memory(err);
}

void print_text(const char *text)
{
    char *printable = utf8_printable(text);
    fputs(printable ? printable : "(out of memory)", stdout);
    free(printable);
}

void print_place(const kiln_detection *found)
{
    printf("\t(left_x: %4.0f   top_y: %4.0f   width: %4.0f   height: %4.0f)", roundf(found->left),
           roundf(found->top), roundf(found->width), roundf(found->height));
}

void excuse_window(const request *r, const char *instead)
{
    if (!r->dont_show) print_line(stderr, "This darknet opens no window; %s", instead);
}
