#include "data/dataset/coco_file.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct cursor {
    kiln_faults *faults;
    const char *path;
    const char *start, *at, *end;
} cursor;

/* `line` counts from the cursor's own, which is 1. Always false. */
static bool refuse(const cursor *c, int line, const char *cause)
{
    for (const char *at = c->start; at < c->at; at++)
        line += *at == '\n';
    kiln_add_error(c->faults, "syntax", "%s:%d: this is not valid JSON: %s", c->path, line, cause);
    return false;
}

static char peek(cursor *c)
{
    c->at += strspn(c->at, " \t\r\n");
    return *c->at;
}

static bool take(cursor *c, char mark)
{
    const bool found = peek(c) == mark;
    c->at += found;
    return found;
}

static bool expect(cursor *c, char mark, const char *cause)
{
    return take(c, mark) || refuse(c, 1, *c->at ? cause : "it is cut short");
}

static json_t *take_value(cursor *c)
{
    json_error_t problem;
    json_t *value = json_loadb(c->at, KILN_MIN(c->end - c->at, INT32_MAX),
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &problem);
    if (value)
        c->at += problem.position;
    else
        refuse(c, problem.line, problem.text);
    return value;
}

double kiln_coco_number(const json_t *value)
{
    if (json_is_number(value)) return json_number_value(value);
    const char *text = json_string_value(value);
    if (!text) return NAN;
    char *end;
    const double number = kiln_parse_number(text, &end);
    return end != text && !*end && isfinite(number) ? number : NAN;
}

static bool keep_annotation(kiln_coco_file *file, const json_t *annotation)
{
    if (!KILN_RESERVE(file->annotations, file->annotations.count + 1)) return false;
    const json_t *box = json_object_get(annotation, "bbox"),
                 *crowd = json_object_get(annotation, "iscrowd");
    kiln_coco_annotation *kept = &file->annotations.items[file->annotations.count++];
    *kept = (kiln_coco_annotation){
        json_incref(json_object_get(annotation, "image_id")),
        json_incref(json_object_get(annotation, "category_id")),
        .has_box = json_array_size(box) == KILN_LENGTH(kept->box),
        .is_crowd = json_is_true(crowd) || kiln_coco_number(crowd) > 0,
    };
    for (int i = 0; i < KILN_LENGTH(kept->box); i++) {
        kept->box[i] = kiln_coco_number(json_array_get(box, i));
        kept->has_box &= !isnan(kept->box[i]);
    }
    return true;
}

/* From after the opening bracket. */
static bool take_annotations(cursor *c, kiln_coco_file *file)
{
    if (take(c, ']')) return true;
    do {
        json_t *annotation = take_value(c);
        const bool kept =
            annotation && kiln_allocated(c->faults, keep_annotation(file, annotation));
        json_decref(annotation);
        if (!kept) return false;
    } while (take(c, ','));
    return expect(c, ']', "',' or ']' expected");
}

static bool take_member(cursor *c, const char *key, kiln_coco_file *file)
{
    if (!expect(c, ':', "':' expected")) return false;
    if (strcmp(key, "annotations") == 0 && take(c, '[')) return take_annotations(c, file);
    json_t *value = take_value(c), *unused = nullptr;
    json_t **slot = strcmp(key, "images") == 0       ? &file->images
                    : strcmp(key, "categories") == 0 ? &file->categories
                                                     : &unused;
    json_decref(*slot);
    *slot = value;
    json_decref(unused);
    return value != nullptr;
}

/* From after the opening brace. */
static bool take_members(cursor *c, kiln_coco_file *file)
{
    if (take(c, '}')) return true;
    do {
        if (peek(c) != '"') return expect(c, '"', "a key in quotes expected");
        json_t *key = take_value(c);
        const bool taken = key && take_member(c, json_string_value(key), file);
        json_decref(key);
        if (!taken) return false;
    } while (take(c, ','));
    return expect(c, '}', "',' or '}' expected");
}

static bool take_document(cursor *c, kiln_coco_file *file)
{
    if (take(c, '{')) {
        if (!take_members(c, file)) return false;
        if (peek(c)) return refuse(c, 1, "there is more after its end");
    }
    if (json_is_array(file->images) && json_is_array(file->categories)) return true;
    kiln_add_error(c->faults, "syntax",
                   "%s:1: COCO JSON has the arrays images, annotations and categories in one "
                   "{ }, with nothing before it",
                   c->path);
    return false;
}

bool kiln_coco_file_read(kiln_faults *faults, const char *path, kiln_coco_file *out)
{
    *out = (kiln_coco_file){};
    kiln_error err;
    kiln_lines lines;
    if (!kiln_went_well(faults, "syntax", kiln_lines_open(path, &lines, &err), &err)) return false;
    const char *text = lines.next;
    const bool read = take_document(&(cursor){faults, path, text, text, text + strlen(text)}, out);
    kiln_lines_close(&lines);
    return read;
}

void kiln_coco_file_free(kiln_coco_file *file)
{
    for (size_t i = 0; i < file->annotations.count; i++) {
        json_decref(file->annotations.items[i].image_id);
        json_decref(file->annotations.items[i].category_id);
    }
    free(file->annotations.items);
    json_decref(file->images);
    json_decref(file->categories);
}
