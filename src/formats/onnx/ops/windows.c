/* Convolutions and pools. Those over one axis see a map of one row. */
#include "formats/onnx/lowering.h"

enum { MOST_SETTING = 1 << 14 };

typedef enum auto_pad { AS_GIVEN, VALID, SAME_UPPER, SAME_LOWER } auto_pad;

typedef struct sliding {
    int axes; /* 1 or 2; 0 after a failure */
    kiln_shape map;
    kiln_window window;
    auto_pad padding;
} sliding;

static kiln_shape as_map(kiln_shape shape)
{
    return shape.rank == 3 ? KILN_SHAPE(shape.dims[0], shape.dims[1], 1, shape.dims[2]) : shape;
}

/* Leaves the pairs as they are if the attribute is absent. `second` may be NULL. */
static bool read_pairs(lowering *l, const char *name, int axes, int least, int *first, int *second)
{
    const tensor list = kiln_onnx_setting(l, name, -1);
    const int count = second ? 2 * axes : axes;
    if (!list.type || !kiln_require(l->g, kiln_shape_count(&list.shape) == count,
                                    "'%s' needs %d numbers", name, count))
        return false;
    for (int i = 0; i < count; i++) {
        const int64_t number = kiln_onnx_whole(&list, i);
        if (!kiln_require(l->g, number >= least && number <= MOST_SETTING,
                          "'%s' must be from %d to %d, not %lld", name, least, MOST_SETTING,
                          (long long)number))
            return false;
        (second && i >= axes ? second : first)[2 - axes + i % axes] = (int)number;
    }
    return true;
}

/* `filters` is absent for a pool. */
static sliding read_sliding(lowering *l, const tensor *filters)
{
    const kiln_shape x = kiln_onnx_operand(l, 0).shape, f = as_map(filters->shape);
    sliding s = {x.rank - 2, as_map(x), kiln_square_window(1, 1, 0)};
    if (s.axes != 1 && s.axes != 2) {
        kiln_graph_fail(l->g, KILN_UNSUPPORTED, "Kiln slides windows over 1 or 2 axes, not %d",
                        s.axes);
        return (sliding){};
    }
    kiln_window *w = &s.window;
    for (int i = 0; filters->type && i < 2; i++)
        w->size[i] = (int)KILN_MIN(f.dims[2 + i], MOST_SETTING);
    const bool sized = read_pairs(l, "kernel_shape", s.axes, 1, w->size, nullptr);
    kiln_require(l->g, filters->type ? filters->shape.rank == x.rank : sized,
                 "its window does not match its input");
    read_pairs(l, "strides", s.axes, 1, w->stride, nullptr);
    read_pairs(l, "dilations", s.axes, 1, w->dilation, nullptr);
    read_pairs(l, "pads", s.axes, 0, w->pad_before, w->pad_after);
    s.padding = kiln_onnx_word(l, "auto_pad",
                               KILN_ONNX_WORDS("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
    return l->g->status ? (sliding){} : s;
}

static int reach_of(const kiln_window *w, int axis)
{
    return (w->size[axis] - 1) * w->dilation[axis] + 1;
}

static void share_padding(sliding *s, int axis, int total)
{
    s->window.pad_before[axis] = s->padding == SAME_UPPER ? total / 2 : total - total / 2;
    s->window.pad_after[axis] = total - s->window.pad_before[axis];
}

static void pad_automatically(sliding *s)
{
    for (int i = 0; i < 2 && s->padding != AS_GIVEN; i++) {
        const int64_t length = s->map.dims[2 + i], stride = s->window.stride[i];
        const int64_t last = (KILN_CEIL_DIV(length, stride) - 1) * stride;
        const int64_t lacking = last + reach_of(&s->window, i) - length;
        share_padding(s, i, s->padding == VALID ? 0 : (int)KILN_MAX(lacking, 0));
    }
}

static kiln_value map_operand(lowering *l, int operand)
{
    tensor x = kiln_onnx_operand(l, operand);
    x.shape = as_map(x.shape);
    return x.value ? kiln_onnx_reshape(l->g, x.value, x.shape)
                   : kiln_onnx_place(l, operand, kiln_onnx_view(&x));
}

static tensor slid(lowering *l, const sliding *s, kiln_value y)
{
    const kiln_shape map = kiln_shape_of(l->g, y);
    return kiln_onnx_shaped(l, y,
                            s->axes == 1 ? KILN_SHAPE(map.dims[0], map.dims[1], map.dims[3]) : map);
}

static tensor conv(lowering *l)
{
    kiln_graph *g = l->g;
    const tensor x = kiln_onnx_operand(l, 0), filters = kiln_onnx_operand(l, 1);
    sliding s = read_sliding(l, &filters);
    if (!s.axes) return (tensor){};
    pad_automatically(&s);
    for (int i = 0; x.padding.source && i < 2; i++) {
        s.window.pad_before[i] += x.padding.before[i];
        s.window.pad_after[i] += x.padding.after[i];
    }
    const kiln_value map = x.padding.source ? x.padding.source : map_operand(l, 0);
    const kiln_value weights = kiln_onnx_as_parameter(g, map_operand(l, 1));
    const kiln_value bias = kiln_onnx_as_parameter(g, kiln_onnx_value(l, 2));
    return slid(l, &s,
                kiln_conv(g, map, weights, bias, s.window, (int)kiln_onnx_int(l, "group", 1)));
}

static tensor conv_transpose(lowering *l)
{
    kiln_graph *g = l->g;
    const tensor filters = kiln_onnx_operand(l, 1);
    sliding s = read_sliding(l, &filters);
    if (!s.axes) return (tensor){};
    int extra[2] = {}, wanted[2] = {1, 1};
    read_pairs(l, "output_padding", s.axes, 0, extra, nullptr);
    const bool sized = read_pairs(l, "output_shape", s.axes, 1, wanted, nullptr);
    for (int i = 0; i < 2 && (sized || s.padding >= SAME_UPPER); i++) {
        const int64_t length = s.map.dims[2 + i], stride = s.window.stride[i];
        const int64_t surplus = (length - 1) * stride + reach_of(&s.window, i) + extra[i] -
                                (sized ? wanted[i] : length * stride);
        if (surplus > MOST_SETTING) return REJECT(l, "its output is too small for its input");
        share_padding(&s, i, (int)KILN_MAX(surplus, 0));
        extra[i] -= (int)KILN_MIN(surplus, 0);
    }
    const kiln_value map = map_operand(l, 0),
                     weights = kiln_onnx_as_parameter(g, map_operand(l, 1));
    const kiln_value bias = kiln_onnx_as_parameter(g, kiln_onnx_value(l, 2));
    const int groups = (int)kiln_onnx_int(l, "group", 1);
    return slid(l, &s, kiln_conv_transpose(g, map, weights, bias, s.window, groups, extra));
}

/* Rounding the result's size up adds a last window, if that starts within the map. */
static int overhang_of(const sliding *s, int axis)
{
    const kiln_window *w = &s->window;
    const int64_t end = s->map.dims[2 + axis] + w->pad_before[axis];
    const int64_t travel = end + w->pad_after[axis] - reach_of(w, axis);
    const int64_t last = KILN_ROUND_UP(travel, w->stride[axis]);
    return last < end ? (int)KILN_MAX(last - travel, 0) : 0;
}

static tensor pool(lowering *l)
{
    kiln_graph *g = l->g;
    const kiln_reduction kind = l->step->op->variant;
    sliding s = read_sliding(l, &(tensor){});
    if (!s.axes) return (tensor){};
    pad_automatically(&s);
    kiln_onnx_attribute(l, "storage_order"); /* of the indices, which Kiln does not compute */
    const bool rounds_up = kiln_onnx_int(l, "ceil_mode", 0) && s.padding == AS_GIVEN;
    const bool counts_padding = kind == KILN_MEAN && kiln_onnx_int(l, "count_include_pad", 0);
    kiln_window w = s.window;
    int64_t before[4] = {}, after[4] = {};
    bool padded = false, overhangs = false;
    for (int i = 0; i < 2; i++) {
        before[2 + i] = w.pad_before[i];
        after[2 + i] = w.pad_after[i];
        if (KILN_MAX(w.pad_before[i], w.pad_after[i]) >= reach_of(&w, i))
            return REJECT(l, "its window must be larger than its padding");
        padded |= w.pad_before[i] || w.pad_after[i];
        w.pad_after[i] += rounds_up ? overhang_of(&s, i) : 0;
        overhangs |= w.pad_after[i] != s.window.pad_after[i];
    }
    const kiln_value x = map_operand(l, 0);
    if (!counts_padding || !padded) return slid(l, &s, kiln_pool(g, kind, x, w));
    if (!overhangs)
        return slid(
            l, &s,
            kiln_affine(g, kiln_pool(g, KILN_SUM, x, w), 1 / (float)(w.size[0] * w.size[1]), 0));
    /* The padding counts, but the overhang does not. */
    for (int i = 0; i < 2; i++) {
        w.pad_before[i] = 0;
        w.pad_after[i] -= s.window.pad_after[i];
    }
    return slid(l, &s, kiln_pool(g, kind, kiln_pad(g, x, before, after, KILN_PAD_CONSTANT, 0), w));
}

const kiln_onnx_op kiln_onnx_windows[] = {
    {"AveragePool", pool, KILN_ONNX_RUNS, 1, KILN_MEAN},
    {"Conv", conv, KILN_ONNX_RUNS, 2},
    {"ConvTranspose", conv_transpose, KILN_ONNX_RUNS, 2},
    {"MaxPool", pool, KILN_ONNX_RUNS, 1, KILN_MAXIMUM},
    {nullptr},
};
