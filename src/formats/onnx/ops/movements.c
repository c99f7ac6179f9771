/* Ops that pick, repeat and reorder elements. */
#include "formats/onnx/lowering.h"

#include <stdlib.h>

/* The most zeros that a convolution takes over from a Pad, on each side. */
enum { MOST_ABSORBED_PADDING = 64 };

static tensor empty(lowering *l, kiln_shape shape)
{
    double *none;
    return kiln_onnx_new_constant(l, kiln_onnx_operand(l, 0).type, shape, &none);
}

static tensor transpose(lowering *l)
{
    const tensor x = kiln_onnx_operand(l, 0), list = kiln_onnx_setting(l, "perm", -1);
    const int rank = x.shape.rank;
    kiln_onnx_axes order = kiln_onnx_axes_of(l, &list, rank, rank);
    if (order.count != rank) return REJECT(l, "'perm' must name each of the %d axes", rank);
    for (int axis = 0; !list.type && axis < rank; axis++)
        order.at[axis] = rank - 1 - axis;
    return kiln_onnx_result(l, kiln_transpose(l->g, kiln_onnx_value(l, 0), order.at));
}

static tensor concat(lowering *l)
{
    const tensor first = kiln_onnx_operand(l, 0);
    const int axis = kiln_onnx_axis(l, kiln_onnx_int(l, "axis", INT32_MAX), first.shape.rank);
    kiln_value *parts = kiln_arena_take(&l->arena, l->operands, sizeof *parts);
    if (!parts) kiln_graph_fail(l->g, KILN_NO_MEMORY, "out of host memory");
    int count = 0;
    for (int i = 0; parts && i < l->operands && !l->g->status; i++) {
        const tensor part = kiln_onnx_operand(l, i);
        if (!part.type) return REJECT(l, "operand %d is missing", i);
        if (!kiln_shape_count(&part.shape)) continue;
        const kiln_value next = kiln_onnx_value(l, i);
        const kiln_value both =
            count ? kiln_onnx_rejoined(l->g, parts[count - 1], next, axis) : KILN_NONE;
        if (both)
            parts[count - 1] = both;
        else
            parts[count++] = next;
    }
    return count ? kiln_onnx_result(l, kiln_concat(l->g, parts, count, axis)) : first;
}

static tensor split(lowering *l)
{
    const tensor x = kiln_onnx_operand(l, 0), lengths = kiln_onnx_setting(l, "split", 1);
    const int axis = kiln_onnx_axis(l, kiln_onnx_int(l, "axis", 0), x.shape.rank);
    const int64_t count = (int64_t)l->step->node->n_output, whole = x.shape.dims[axis];
    if (kiln_onnx_int(l, "num_outputs", count) != count ||
        (lengths.type && kiln_shape_count(&lengths.shape) != count))
        return REJECT(l, "its parts do not match its %lld outputs", (long long)count);
    const kiln_value source = kiln_onnx_value(l, 0);
    int64_t start = 0;
    for (int i = 0; i < count && !l->g->status; i++) {
        kiln_shape shape = x.shape;
        const int64_t length = shape.dims[axis] =
            lengths.type ? kiln_onnx_whole(&lengths, i)
                         : KILN_MIN(KILN_CEIL_DIV(whole, count), whole - start);
        kiln_onnx_set_result(
            l, i,
            length > 0 ? kiln_onnx_result(l, kiln_slice(l->g, source, axis, start, length))
                       : empty(l, shape));
        start += length;
    }
    if (start != whole) return REJECT(l, "its parts do not add up to %lld", (long long)whole);
    return l->tensors[l->step->first_result];
}

/* Python's start:end:step on an axis of `length`. */
static kiln_slice_attr range_of(int axis, int64_t length, int64_t start, int64_t end, int64_t step)
{
    const bool back = step < 0;
    start = KILN_MAX(KILN_MIN(start < 0 ? start + length : start, length - back), 0);
    end = KILN_MAX(KILN_MIN(end < 0 ? end + length : end, length - back), -back);
    const int64_t distance = back ? start - end : end - start;
    const int64_t count = distance > 0 && length ? KILN_CEIL_DIV(distance, llabs(step)) : 0;
    return (kiln_slice_attr){axis, start, count > 1 ? step : 1, count};
}

static tensor slice(lowering *l)
{
    const tensor starts = kiln_onnx_setting(l, "starts", 1), ends = kiln_onnx_setting(l, "ends", 2),
                 list = kiln_onnx_setting(l, "axes", 3), steps = kiln_onnx_setting(l, nullptr, 4);
    kiln_shape shape = kiln_onnx_operand(l, 0).shape;
    const int64_t count = kiln_shape_count(&starts.shape);
    const kiln_onnx_axes axes = kiln_onnx_axes_of(l, &list, shape.rank, count);
    if (l->g->status || !starts.type || !ends.type || axes.count != count ||
        kiln_shape_count(&ends.shape) != count ||
        (steps.type && kiln_shape_count(&steps.shape) != count))
        return REJECT(l, "it needs as many starts as ends, axes and steps");
    kiln_slice_attr ranges[KILN_MAX_RANK];
    for (int i = 0; i < axes.count; i++) {
        const int64_t step = steps.type ? kiln_onnx_whole(&steps, i) : 1;
        if (!step) return REJECT(l, "a step is 0");
        ranges[i] = range_of(axes.at[i], shape.dims[axes.at[i]], kiln_onnx_whole(&starts, i),
                             kiln_onnx_whole(&ends, i), step);
        shape.dims[axes.at[i]] = ranges[i].length;
    }
    if (!kiln_shape_count(&shape)) return empty(l, shape);
    kiln_value y = kiln_onnx_value(l, 0);
    for (int i = 0; i < axes.count; i++)
        y = kiln_slice_every(l->g, y, ranges[i]);
    return kiln_onnx_shaped(l, y, shape);
}

/* Evenly spaced indices make a slice, which has fast kernels. */
static kiln_value pick(lowering *l, const tensor *indices, int axis, int64_t length)
{
    kiln_graph *g = l->g;
    kiln_slice_attr even = {axis, 0, 1, kiln_shape_count(&indices->shape)};
    bool is_even = even.length > 0;
    if (!kiln_onnx_spend(l, (double)even.length)) return KILN_NONE;
    for (int64_t i = 0; i < even.length; i++) {
        int64_t index = kiln_onnx_whole(indices, i);
        if (!kiln_require(g, index >= -length && index < length,
                          "index %lld is outside an axis of %lld", (long long)index,
                          (long long)length))
            return KILN_NONE;
        if (index < 0) index += length;
        if (i == 0) even.start = index;
        if (i == 1) even.step = index - even.start;
        is_even &= even.step && index == even.start + i * even.step;
    }
    const kiln_value x = kiln_onnx_value(l, 0);
    if (is_even) return kiln_slice_every(g, x, even);
    if (length > 1 << 24) /* Parameters are float32. */
        return kiln_graph_fail(g, KILN_UNSUPPORTED, "the axis is past the limit of %d", 1 << 24);
    const kiln_value list = kiln_reshape(g, kiln_onnx_value(l, 1), KILN_SHAPE(even.length));
    return kiln_take(g, x, kiln_copy(g, list, KILN_I32, KILN_SHAPE(even.length)), axis);
}

static tensor gather(lowering *l)
{
    const kiln_shape from = kiln_onnx_operand(l, 0).shape;
    const tensor indices = kiln_onnx_setting(l, nullptr, 1);
    const int axis = kiln_onnx_axis(l, kiln_onnx_int(l, "axis", 0), from.rank);
    const int added = indices.shape.rank;
    kiln_shape shape = {from.rank + added - 1};
    if (l->g->status || shape.rank > KILN_MAX_RANK)
        return REFUSE(l, "%d axes are past the limit of %d", shape.rank, KILN_MAX_RANK);
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i < axis           ? from.dims[i]
                        : i < axis + added ? indices.shape.dims[i - axis]
                                           : from.dims[i - added + 1];
    return kiln_onnx_shaped(l, pick(l, &indices, axis, from.dims[axis]), shape);
}

static void note_padding(tensor *y, kiln_value source, const int64_t *before, const int64_t *after)
{
    for (int axis = 0; axis < 4; axis++)
        if (KILN_MIN(before[axis], after[axis]) < 0 ||
            KILN_MAX(before[axis], after[axis]) > (axis < 2 ? 0 : MOST_ABSORBED_PADDING))
            return;
    y->padding.source = source;
    for (int i = 0; i < 2; i++) {
        y->padding.before[i] = (int)before[2 + i];
        y->padding.after[i] = (int)after[2 + i];
    }
}

static tensor pad(lowering *l)
{
    const tensor x = kiln_onnx_operand(l, 0), counts = kiln_onnx_setting(l, "pads", 1),
                 filler = kiln_onnx_setting(l, "value", 2), list = kiln_onnx_setting(l, nullptr, 3);
    const kiln_pad_mode mode =
        kiln_onnx_word(l, "mode", KILN_ONNX_WORDS("constant", "edge", "reflect", "wrap"));
    const kiln_onnx_axes axes = kiln_onnx_axes_of(l, &list, x.shape.rank, x.shape.rank);
    if (!counts.type || kiln_shape_count(&counts.shape) != 2 * axes.count)
        return REJECT(l, "it needs two pads for each axis");
    int64_t before[KILN_MAX_RANK] = {}, after[KILN_MAX_RANK] = {};
    for (int i = 0; i < axes.count; i++) {
        before[axes.at[i]] = kiln_onnx_whole(&counts, i);
        after[axes.at[i]] = kiln_onnx_whole(&counts, axes.count + i);
        if (KILN_MIN(before[axes.at[i]], 0) + KILN_MIN(after[axes.at[i]], 0) <=
            -x.shape.dims[axes.at[i]])
            return REFUSE(l, "Kiln cannot compute with an empty tensor");
    }
    const bool is_filled = filler.type && kiln_shape_count(&filler.shape);
    const double constant = is_filled ? kiln_onnx_real(&filler, 0) : 0;
    const kiln_value padded = kiln_pad(l->g, kiln_onnx_value(l, 0), before, after, mode, constant);
    tensor y = kiln_onnx_shaped(l, padded, x.shape.rank ? kiln_shape_of(l->g, padded) : x.shape);
    if (x.shape.rank == 4 && mode == KILN_PAD_CONSTANT && constant == 0)
        note_padding(&y, x.value, before, after);
    return y;
}

static kiln_value spread_to(lowering *l, kiln_value x, kiln_shape shape)
{
    if (!kiln_onnx_require_shape(l, &shape)) return KILN_NONE;
    const kiln_value ranked = kiln_with_rank(l->g, x, shape.rank);
    const kiln_value_info info = kiln_info_of(l->g, ranked);
    if (!shape.rank || kiln_shape_equal(&info.shape, &shape)) return ranked;
    return kiln_copy(l->g, ranked, info.dtype, shape);
}

static tensor expand(lowering *l)
{
    const tensor lengths = kiln_onnx_setting(l, nullptr, 1);
    const kiln_shape shape =
        kiln_onnx_broadcast(l, kiln_onnx_operand(l, 0).shape, kiln_onnx_shape_of(l, &lengths));
    return kiln_onnx_shaped(l, spread_to(l, kiln_onnx_value(l, 0), shape), shape);
}

static tensor tile(lowering *l)
{
    kiln_shape shape = kiln_onnx_operand(l, 0).shape;
    const tensor list = kiln_onnx_setting(l, nullptr, 1);
    const kiln_shape repeats = kiln_onnx_shape_of(l, &list);
    if (repeats.rank != shape.rank) return REJECT(l, "it needs a count for each axis");
    kiln_value y = kiln_onnx_value(l, 0);
    for (int axis = 0; axis < shape.rank && !l->g->status; axis++) {
        if (repeats.dims[axis] == 1) continue;
        /* The batch keeps its own axis, and the last is there so that this is not a map. */
        kiln_shape runs = KILN_SHAPE(1, 1, 1, 1, 1);
        for (int i = 0; i < shape.rank; i++)
            runs.dims[i >= axis ? 3 : i > 0] *= shape.dims[i];
        y = kiln_onnx_reshape(l->g, y, runs);
        runs.dims[2] = repeats.dims[axis];
        y = spread_to(l, y, runs);
        if (y) shape.dims[axis] *= repeats.dims[axis];
    }
    return kiln_onnx_shaped(l, y, shape);
}

/* Its six axes are the batch, the channels, and the rows and columns of and within the blocks. */
static tensor move_blocks(lowering *l, kiln_shape cut, const int *order, kiln_shape joined)
{
    if (!kiln_onnx_require_shape(l, &cut)) return (tensor){};
    const kiln_value blocks = kiln_onnx_reshape(l->g, kiln_onnx_value(l, 0), cut);
    return kiln_onnx_shaped(l, kiln_transpose(l->g, blocks, order), joined);
}

static tensor between_depth_and_space(lowering *l)
{
    const kiln_shape x = kiln_onnx_operand(l, 0).shape;
    const int64_t s = kiln_onnx_int(l, "blocksize", 0);
    const bool channels_first = kiln_onnx_word(l, "mode", KILN_ONNX_WORDS("DCR", "CRD"));
    if (x.rank != 4 || s < 1 || s > INT16_MAX)
        return REJECT(l, "it needs a map and a positive 'blocksize'");
    const int64_t n = x.dims[0], c = x.dims[1], h = x.dims[2], w = x.dims[3];
    if (!l->step->op->variant)
        return move_blocks(l, KILN_SHAPE(n, c, h / s, s, w / s, s),
                           channels_first ? (const int[]){0, 1, 3, 5, 2, 4}
                                          : (const int[]){0, 3, 5, 1, 2, 4},
                           KILN_SHAPE(n, c * s * s, h / s, w / s));
    const int64_t depth = c / (s * s);
    return move_blocks(
        l, channels_first ? KILN_SHAPE(n, depth, s, s, h, w) : KILN_SHAPE(n, s, s, depth, h, w),
        channels_first ? (const int[]){0, 1, 4, 2, 5, 3} : (const int[]){0, 3, 4, 1, 5, 2},
        KILN_SHAPE(n, depth, h * s, w * s));
}

const kiln_onnx_op kiln_onnx_movements[] = {
    {"Concat", concat, KILN_ONNX_MOVES, 1},
    {"DepthToSpace", between_depth_and_space, KILN_ONNX_MOVES, 1, true},
    {"Expand", expand, KILN_ONNX_MOVES, 2},
    {"Gather", gather, KILN_ONNX_MOVES, 2},
    {"Pad", pad, KILN_ONNX_MOVES, 1},
    {"Slice", slice, KILN_ONNX_MOVES, 1},
    {"SpaceToDepth", between_depth_and_space, KILN_ONNX_MOVES, 1, false},
    {"Split", split, KILN_ONNX_MOVES, 1},
    {"Tile", tile, KILN_ONNX_MOVES, 2},
    {"Transpose", transpose, KILN_ONNX_MOVES, 1},
    {nullptr},
};
