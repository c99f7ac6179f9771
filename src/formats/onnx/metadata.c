#include "formats/onnx/metadata.h"

#include <jansson.h>
#include <math.h>

enum { MOST_SIDE = 32768, FLOAT_DIGITS = 9 };

static const char *const outputs[] = {
    [KILN_ONNX_UNSTATED] = "",     [KILN_ONNX_RAW] = "raw",
    [KILN_ONNX_LOGITS] = "logits", [KILN_ONNX_SCORES] = "scores",
    [KILN_ONNX_BOXES] = "boxes",   [KILN_ONNX_SUPPRESSED_BOXES] = "suppressed_boxes"};
static const char *const fits[] = {
    [KILN_STRETCH] = "stretch", [KILN_LETTERBOX] = "letterbox", [KILN_CENTRE_CROP] = "centre_crop"};
static const char *const resamplings[] = {[KILN_CORNER_BILINEAR] = "corner_bilinear",
                                          [KILN_EDGE_BILINEAR] = "edge_bilinear",
                                          [KILN_SMOOTH_BILINEAR] = "smooth_bilinear",
                                          [KILN_SMOOTH_BICUBIC] = "smooth_bicubic"};

static int place_among(const char *word, const char *const *words, int count)
{
    while (count-- && strcmp(word, words[count]) != 0) {
    }
    return count;
}
#define PLACE_AMONG(word, words) place_among(word, words, KILN_LENGTH(words))

static const char *value_of(const Onnx__ModelProto *proto, const char *key)
{
    return kiln_onnx_entry(proto->metadata_props, proto->n_metadata_props, key);
}

static bool read_preprocessing(const char *text, kiln_preprocessing *out)
{
    json_t *json = json_loads(text, 0, nullptr);
    const char *fit, *resampling;
    double mean[3], deviation[3];
    bool sound =
        json_unpack(json, "{ss si ss s[FFF!] s[FFF!] !}", "fit", &fit, "short_side",
                    &out->short_side, "resampling", &resampling, "mean", &mean[0], &mean[1],
                    &mean[2], "deviation", &deviation[0], &deviation[1], &deviation[2]) == 0 &&
        PLACE_AMONG(fit, fits) >= 0 && PLACE_AMONG(resampling, resamplings) >= 0 &&
        out->short_side >= 0 && out->short_side <= MOST_SIDE;
    if (sound) {
        out->fit = PLACE_AMONG(fit, fits);
        out->resampling = PLACE_AMONG(resampling, resamplings);
    }
    for (int c = 0; sound && c < 3; c++) {
        out->mean[c] = (float)mean[c];
        out->deviation[c] = (float)deviation[c];
        sound = isfinite(out->mean[c]) && isnormal(out->deviation[c]);
    }
    json_decref(json);
    return sound;
}

static bool read_beta(const char *text, float *out)
{
    json_t *json = json_loads(text, JSON_DECODE_ANY, nullptr);
    *out = json_is_number(json) ? (float)json_number_value(json) : NAN;
    json_decref(json);
    return *out >= 0;
}

static void read_size(const char *text, kiln_onnx_metadata *out)
{
    json_t *json = json_loads(text, 0, nullptr);
    if (json_unpack(json, "[ii!]", &out->height, &out->width)) out->height = out->width = 0;
    json_decref(json);
}

static kiln_status unreadable(const char *key, kiln_error *err)
{
    return kiln_fail(err, KILN_BAD_FILE, "Kiln cannot read '%s' in its metadata", key);
}

kiln_status kiln_onnx_read_metadata(const Onnx__ModelProto *proto, kiln_arena *arena,
                                    kiln_onnx_metadata *out, kiln_error *err)
{
    *out = (kiln_onnx_metadata){};
    const int output = PLACE_AMONG(kiln_onnx_text(value_of(proto, "kiln.output")), outputs);
    if (output < 0) return unreadable("kiln.output", err);
    out->output = output;
    const char *text = value_of(proto, "kiln.preprocessing");
    out->has_preprocessing = text;
    if (text && !read_preprocessing(text, &out->preprocessing))
        return unreadable("kiln.preprocessing", err);
    if ((text = value_of(proto, "kiln.nms_beta")) && !read_beta(text, &out->suppression.beta))
        return unreadable("kiln.nms_beta", err);

    /* The rest are not Kiln's own keys, so a file may mean something else by them. */
    if ((text = value_of(proto, "imgsz"))) read_size(text, out);
    if ((text = value_of(proto, "task")))
        out->other_task =
            strcmp(text, "segment") == 0 || strcmp(text, "pose") == 0 || strcmp(text, "obb") == 0;
    if (!(text = value_of(proto, "names"))) return KILN_OK;
    const kiln_status status = kiln_onnx_parse_names(text, arena, &out->names, &out->classes, err);
    if (status) out->classes = 0;
    return status == KILN_BAD_FILE ? KILN_OK : status;
}

/* Takes `json` over. A string is written bare. */
static bool add_entry(Onnx__ModelProto *proto, kiln_arena *arena, const char *key, json_t *json)
{
    const size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(FLOAT_DIGITS);
    const size_t length = json_dumpb(json, nullptr, 0, flags);
    char *text = kiln_arena_take(arena, length + 1, 1);
    Onnx__StringStringEntryProto *entry = kiln_arena_take(arena, 1, sizeof *entry);
    const bool made = length && text && entry;
    if (made) {
        if (json_is_string(json))
            stpcpy(text, json_string_value(json));
        else
            json_dumpb(json, text, length, flags);
        onnx__string_string_entry_proto__init(entry);
        entry->key = (char *)key;
        entry->value = text;
        proto->metadata_props[proto->n_metadata_props++] = entry;
    }
    json_decref(json);
    return made;
}

static json_t *preprocessing_json(const kiln_preprocessing *how)
{
    double deviation[3];
    for (int c = 0; c < 3; c++)
        deviation[c] = how->deviation[c] != 0 ? how->deviation[c] : 1;
    return json_pack("{ss si ss s[fff] s[fff]}", "fit", fits[how->fit], "short_side",
                     how->short_side, "resampling", resamplings[how->resampling], "mean",
                     how->mean[0], how->mean[1], how->mean[2], "deviation", deviation[0],
                     deviation[1], deviation[2]);
}

static json_t *names_json(const kiln_model_info *info)
{
    json_t *names = json_array();
    for (int i = 0; i < info->classes; i++) {
        if (json_array_append_new(names, json_string(info->names[i])) == 0) continue;
        json_decref(names);
        return nullptr;
    }
    return names;
}

kiln_status kiln_onnx_write_metadata(const kiln_model *model, kiln_onnx_output output,
                                     kiln_arena *arena, Onnx__ModelProto *proto, kiln_error *err)
{
    enum { MOST_ENTRIES = 4 };
    const kiln_model_info *info = &model->info;
    proto->metadata_props = kiln_arena_take(arena, MOST_ENTRIES, sizeof(void *));
    const bool written =
        proto->metadata_props &&
        add_entry(proto, arena, "kiln.output", json_string(outputs[output])) &&
        (model->lacks_preprocessing || add_entry(proto, arena, "kiln.preprocessing",
                                                 preprocessing_json(&model->preprocessing))) &&
        (!info->is_detector ||
         add_entry(proto, arena, "kiln.nms_beta", json_real(model->suppression.beta))) &&
        (!info->classes || add_entry(proto, arena, "names", names_json(info)));
    return written ? KILN_OK : kiln_out_of_memory(err);
}
