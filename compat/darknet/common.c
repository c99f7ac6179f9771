#include "common.h"

#include "base/file.h"
#include "base/text.h"
#include "darknet.h"

device_name device_of_gpu(int gpu)
{
    device_name name;
    kiln_format(name.text, sizeof name.text, gpu < 0 ? "cpu" : gpu == 0 ? "auto" : "cuda:%d", gpu);
    return name;
}

kiln_status load_cfg(const char *cfg, const kiln_model_options *options, kiln_model **out,
                     kiln_error *err)
{
    *out = nullptr;
    if (!cfg || !kiln_is_file(cfg))
        return kiln_fail(err, KILN_IO, "there is no cfg file %s", cfg ? cfg : "named");
    if (kiln_has_extension(cfg, ".onnx"))
        return kiln_fail(err, KILN_UNSUPPORTED, "%s is not a cfg; run ONNX models with kiln", cfg);
    return kiln_model_load(cfg, options, out, err);
}

int type_of_layer(const kiln_layer_info *info)
{
    static const struct {
        const char *kind;
        LAYER_TYPE type;
    } types[] = {
        {"activation", ACTIVE},
        {"avgpool", AVGPOOL},
        {"batchnorm", BATCHNORM},
        {"connected", CONNECTED},
        {"convolutional", CONVOLUTIONAL},
        {"cost", COST},
        {"crop", CROP},
        {"dropout", DROPOUT},
        {"empty", EMPTY},
        {"Gaussian_yolo", GAUSSIAN_YOLO},
        {"local_avgpool", LOCAL_AVGPOOL},
        {"maxpool", MAXPOOL},
        {"region", REGION},
        {"reorg", REORG_OLD},
        {"reorg3d", REORG},
        {"route", ROUTE},
        {"sam", SAM},
        {"scale_channels", SCALE_CHANNELS},
        {"shortcut", SHORTCUT},
        {"softmax", SOFTMAX},
        {"upsample", UPSAMPLE},
        {"yolo", YOLO},
    };
    for (int i = 0; i < KILN_LENGTH(types); i++)
        if (strcmp(info->kind, types[i].kind) == 0) return types[i].type;
    return BLANK;
}

bool is_head(int type)
{
    return type == REGION || type == YOLO || type == GAUSSIAN_YOLO;
}

const char *names_key(const kiln_data_file *data)
{
    return !kiln_data_file_setting(data, "names").value &&
                   kiln_data_file_setting(data, "labels").value
               ? "labels"
               : "names";
}

kiln_status read_count(const kiln_data_file *data, const char *key, int *out, kiln_error *err)
{
    const kiln_data_setting given = kiln_data_file_setting(data, key);
    if (!given.value) return KILN_OK;
    char *end;
    const long value = strtol(given.value, &end, 10);
    if (value < 1 || value > INT_MAX || !strchr("#;", end[strspn(end, " \t")]))
        return kiln_fail(err, KILN_BAD_FILE,
                         "%s:%d: %s must be a whole number from 1, not \"%.40s\"", data->path,
                         given.line, key, given.value);
    *out = (int)value;
    return KILN_OK;
}

bool same_box(const kiln_detection *a, const kiln_detection *b)
{
    return a->left == b->left && a->top == b->top && a->width == b->width && a->height == b->height;
}

bool is_best_class(const kiln_detections *found, int index)
{
    for (int i = 0; i < index; i++)
        if (same_box(&found->items[i], &found->items[index])) return false;
    return true;
}
