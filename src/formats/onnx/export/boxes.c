/* The decoding that math/head.h does for one prediction, as general ops on all of them. */
#include "formats/onnx/export/trace.h"

#include "graph/ops.h"
#include "math/head.h"

typedef struct decoder {
    kiln_onnx_trace *trace;
    const kiln_head *head;
    kiln_shape raw;
    kiln_value fields; /* N x a slot's channels x boxes */
    int64_t boxes;
} decoder;

/* The input's width for axis 0, and its height for axis 1. */
static float pixels_along(const kiln_graph *g, int axis)
{
    return (float)kiln_dim(g, g->inputs.items[0], 3 - axis);
}

static kiln_value squashed(const decoder *d, kiln_value x)
{
    return d->head->new_coords ? x : kiln_apply(&d->trace->g, x, (kiln_activation){KILN_LOGISTIC});
}

/* `count` fields from `first` on, or the channels that follow each of them by `beside`. */
static kiln_value take(const decoder *d, int first, int count, int beside)
{
    const int start = kiln_channel_of(d->head, first);
    const int step = count > 1 ? kiln_channel_of(d->head, first + 1) - start : 1;
    return kiln_slice_every(&d->trace->g, d->fields,
                            (kiln_slice_attr){1, start + beside, step, count});
}

static kiln_value centres(const decoder *d)
{
    kiln_graph *g = &d->trace->g;
    float *scales, *origins;
    const kiln_value scale = kiln_onnx_trace_constant(d->trace, KILN_SHAPE(1, 2, 1), &scales);
    const kiln_value origin =
        kiln_onnx_trace_constant(d->trace, KILN_SHAPE(1, 2, d->boxes), &origins);
    const kiln_view raw = {.shape = d->raw};
    for (int axis = 0; origins && axis < 2; axis++) {
        const float cell = pixels_along(g, axis) / (float)d->raw.dims[3 - axis];
        scales[axis] = d->head->scale_xy * cell;
        for (int64_t b = 0; b < d->boxes; b++) {
            const kiln_prediction p = kiln_prediction_at(d->head, &raw, b);
            origins[axis * d->boxes + b] =
                ((float)(axis ? p.row : p.column) - (d->head->scale_xy - 1) / 2) * cell;
        }
    }
    const kiln_value offsets = kiln_binary(g, KILN_MULTIPLY, squashed(d, take(d, 0, 2, 0)), scale);
    return kiln_binary(g, KILN_ADD, offsets, origin);
}

static kiln_value sizes(const decoder *d)
{
    kiln_graph *g = &d->trace->g;
    const kiln_head *head = d->head;
    float *sides;
    const kiln_value anchors =
        kiln_onnx_trace_constant(d->trace, KILN_SHAPE(1, 2, d->boxes), &sides);
    const kiln_view raw = {.shape = d->raw};
    for (int64_t b = 0; sides && b < d->boxes; b++) {
        const kiln_prediction p = kiln_prediction_at(head, &raw, b);
        for (int axis = 0; axis < 2; axis++)
            sides[axis * d->boxes + b] = kiln_anchor_size(&p, head->mask[p.slot], axis) *
                                         pixels_along(g, axis) * (head->new_coords ? 4.f : 1.f);
    }
    const kiln_value t = take(d, 2, 2, 0);
    const kiln_value factors = head->new_coords
                                   ? kiln_binary(g, KILN_MULTIPLY, t, t)
                                   : kiln_apply(g, t, (kiln_activation){KILN_EXPONENTIAL});
    return kiln_binary(g, KILN_MULTIPLY, factors, anchors);
}

static kiln_value scores(const decoder *d)
{
    kiln_graph *g = &d->trace->g;
    const kiln_head *head = d->head;
    kiln_value confidence = squashed(d, take(d, KILN_FIELD_OBJECTNESS, 1, 0));
    if (head->kind == KILN_HEAD_GAUSSIAN) {
        const kiln_value doubt = kiln_reduce(g, KILN_MEAN, squashed(d, take(d, 0, 4, 1)), 1u << 1);
        confidence = kiln_binary(g, KILN_MULTIPLY, confidence, kiln_affine(g, doubt, -1, 1));
    }
    kiln_value classes = take(d, KILN_FIELD_CLASSES, head->classes, 0);
    if (head->kind != KILN_HEAD_REGION)
        classes = squashed(d, classes);
    else if (head->softmax)
        classes = kiln_softmax(g, classes, 1);
    return kiln_binary(g, KILN_MULTIPLY, classes, confidence);
}

static kiln_value decode(kiln_onnx_trace *trace, const kiln_built_head *built)
{
    kiln_graph *g = &trace->g;
    const kiln_head *head = &built->head;
    decoder d = {trace, head, kiln_shape_of(g, built->raw)};
    const int64_t *raw = d.raw.dims, channels = kiln_slot_channels(head);
    d.boxes = raw[2] * raw[3] * head->slots;
    g->layer = built->layer;
    const kiln_value slots = kiln_keep_wide(
        g, kiln_reshape(g, built->raw, KILN_SHAPE(raw[0], head->slots, channels, raw[2], raw[3])));
    d.fields = kiln_reshape(g, kiln_transpose(g, slots, (const int[]){0, 2, 3, 4, 1}),
                            KILN_SHAPE(raw[0], channels, d.boxes));
    kiln_value parts[3];
    parts[0] = centres(&d);
    parts[1] = sizes(&d);
    parts[2] = scores(&d);
    if (head->corner != 0)
        parts[0] = kiln_binary(g, KILN_ADD, parts[0], kiln_affine(g, parts[1], head->corner, 0));
    return kiln_concat(g, parts, KILN_LENGTH(parts), 1);
}

static kiln_value in_pixels(kiln_onnx_trace *trace, kiln_value rows)
{
    kiln_graph *g = &trace->g;
    const int64_t fields = kiln_dim(g, rows, 2);
    float *factors;
    const kiln_value scale = kiln_onnx_trace_constant(trace, KILN_SHAPE(1, fields, 1), &factors);
    for (int field = 0; factors && field < fields; field++)
        factors[field] = field < 4 ? pixels_along(g, field % 2) : 1;
    return kiln_binary(g, KILN_MULTIPLY, kiln_transpose(g, rows, (const int[]){0, 2, 1}), scale);
}

kiln_value kiln_onnx_trace_boxes(kiln_onnx_trace *trace, const kiln_built *built)
{
    if (built->boxes) return in_pixels(trace, built->boxes);
    kiln_value heads[KILN_MAX_HEADS];
    for (int h = 0; h < built->head_count; h++)
        heads[h] = decode(trace, &built->heads[h]);
    return kiln_concat(&trace->g, heads, built->head_count, 2);
}

/* Each channel is its share of the squashed map, plus its share of the raw one, plus a shift. */
kiln_value kiln_onnx_trace_head_output(kiln_onnx_trace *trace, kiln_value raw,
                                       const kiln_head *head)
{
    kiln_graph *g = &trace->g;
    const kiln_shape shape = KILN_SHAPE(1, kiln_dim(g, raw, 1), 1, 1);
    float *of_squashed, *of_raw, *shifts;
    const kiln_value squashed_share = kiln_onnx_trace_constant(trace, shape, &of_squashed);
    const kiln_value raw_share = kiln_onnx_trace_constant(trace, shape, &of_raw);
    const kiln_value shift = kiln_onnx_trace_constant(trace, shape, &shifts);
    for (int c = 0; shifts && c < shape.dims[1]; c++) {
        const int own = c % kiln_slot_channels(head);
        const bool is_place = own == 0 || own == kiln_channel_of(head, 1);
        const bool is_size = own == kiln_channel_of(head, 2) || own == kiln_channel_of(head, 3);
        of_raw[c] = is_size;
        of_squashed[c] = is_place ? head->scale_xy : (float)!is_size;
        shifts[c] = is_place ? (1 - head->scale_xy) / 2 : 0;
    }
    const kiln_value bent =
        kiln_binary(g, KILN_MULTIPLY, squashed(&(decoder){trace, head}, raw), squashed_share);
    const kiln_value kept = kiln_binary(g, KILN_MULTIPLY, raw, raw_share);
    return kiln_binary(g, KILN_ADD, kiln_binary(g, KILN_ADD, bent, kept), shift);
}
