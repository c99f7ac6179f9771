/* Non-maximum suppression at the end of an exported detector. */
#include "formats/onnx/export/writer.h"

static const char *columns(writer *w, const char *x, int64_t start, int64_t end)
{
    const char *starts = INTS(w, start), *ends = INTS(w, end);
    return EMIT(w, "Slice", x, starts, ends, INTS(w, 1));
}

static const char *joined(writer *w, const char *const *parts, int count)
{
    const char *y = kiln_onnx_emit(w, "Concat", parts, count);
    kiln_onnx_set_int(w, "axis", 1);
    return y;
}

static const char *real(writer *w, double value)
{
    return kiln_onnx_store_scalar(w, KILN_ONNX_TYPE(FLOAT), value);
}

static const char *whole(writer *w, double value)
{
    return kiln_onnx_store_scalar(w, KILN_ONNX_TYPE(INT64), value);
}

/* `picks` has rows of image, class and box. */
static const char *best_first(writer *w, const char *scores, const char *picks)
{
    const char *picked = EMIT(w, "GatherND", scores, picks);
    EMIT(w, "TopK", picked, EMIT(w, "Shape", picked));
    return EMIT(w, "Gather", picks, kiln_onnx_second_result(w));
}

/* ONNX limits each class. To limit each image, a row counts those of its image up to itself. */
static const char *within_limit(writer *w, const char *picks, int limit)
{
    const char *zero = whole(w, 0), *one = whole(w, 1);
    const char *images = EMIT(w, "Range", zero, EMIT(w, "Squeeze", kiln_onnx_batch(w)), one);
    const char *belongs = EMIT(w, "Equal", columns(w, picks, 0, 1), images);
    const char *marks = kiln_onnx_cast(w, belongs, KILN_ONNX_TYPE(FLOAT));
    const char *counts = EMIT(w, "Mul", marks, EMIT(w, "CumSum", marks, zero));
    const char *ranks = EMIT(w, "ReduceSum", counts, INTS(w, 1));
    kiln_onnx_set_int(w, "keepdims", 0);
    const char *kept = EMIT(w, "Compress", picks, EMIT(w, "LessOrEqual", ranks, real(w, limit)));
    kiln_onnx_set_int(w, "axis", 0);
    return kept;
}

static const char *corners_of(writer *w, const char *boxes, const kiln_model_info *info,
                              bool unclipped)
{
    const char *centres = columns(w, boxes, 0, 2), *sizes = columns(w, boxes, 2, 4);
    const char *halves = EMIT(w, "Mul", sizes, real(w, 0.5)), *ends[2];
    ends[0] = EMIT(w, "Sub", centres, halves);
    ends[1] = EMIT(w, "Add", centres, halves);
    const char *corners = joined(w, ends, KILN_LENGTH(ends));
    if (unclipped) return corners;
    int64_t sides[] = {info->width, info->height, info->width, info->height};
    const kiln_view view = kiln_view_dense(sides, KILN_I64, &KILN_SHAPE(KILN_LENGTH(sides)));
    const char *limits = kiln_onnx_store(w, KILN_ONNX_TYPE(FLOAT), &view);
    return EMIT(w, "Min", EMIT(w, "Relu", corners), limits);
}

const char *kiln_onnx_write_suppression(writer *w, const kiln_model_info *info,
                                        const kiln_detect_options *options)
{
    const char *inputs[5];
    const char *boxes = inputs[0] = EMIT(w, "Transpose", columns(w, KILN_ONNX_PREDICTIONS, 0, 4));
    kiln_onnx_set_ints(w, "perm", KILN_SHAPE(0, 2, 1));
    const char *scores = inputs[1] = columns(w, KILN_ONNX_PREDICTIONS, 4, 4 + info->classes);
    inputs[2] =
        INTS(w, options->limit ? options->limit : kiln_dim(w->g, w->g->outputs.items[0], 2));
    inputs[3] = real(w, options->overlap);
    inputs[4] = real(w, options->threshold);
    const char *picks = kiln_onnx_emit(w, "NonMaxSuppression", inputs, KILN_LENGTH(inputs));
    kiln_onnx_set_int(w, "center_point_box", 1);
    picks = best_first(w, scores, picks);
    if (options->limit) picks = within_limit(w, picks, options->limit);

    const char *places[2], *fields[4];
    places[0] = columns(w, picks, 0, 1);
    places[1] = columns(w, picks, 2, 3);
    const char *picked = EMIT(w, "GatherND", boxes, joined(w, places, KILN_LENGTH(places)));
    fields[0] = kiln_onnx_cast(w, places[0], KILN_ONNX_TYPE(FLOAT));
    fields[1] = corners_of(w, picked, info, options->unclipped);
    fields[2] = kiln_onnx_cast(w, columns(w, picks, 1, 2), KILN_ONNX_TYPE(FLOAT));
    const char *best = EMIT(w, "GatherND", scores, picks);
    fields[3] = EMIT(w, "Unsqueeze", best, INTS(w, 1));
    return joined(w, fields, KILN_LENGTH(fields));
}
