#include "base/view.h"

#include "base/text.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [KILN_F32] = {"f32", 4},   [KILN_F64] = {"f64", 8}, [KILN_F16] = {"f16", 2},
    [KILN_BF16] = {"bf16", 2}, [KILN_I32] = {"i32", 4}, [KILN_I64] = {"i64", 8},
    [KILN_U8] = {"u8", 1},
};

size_t kiln_dtype_size(kiln_dtype dtype)
{
    return dtypes[dtype].size;
}

const char *kiln_dtype_name(kiln_dtype dtype)
{
    return dtypes[dtype].name;
}

int64_t kiln_shape_count(const kiln_shape *shape)
{
    return kiln_count(&(kiln_view){.shape = *shape});
}

kiln_shape_text kiln_shape_print(const kiln_shape *shape)
{
    kiln_shape_text out = {""};
    for (int axis = 0, used = 0; axis < shape->rank; axis++)
        used += kiln_format(out.text + used, sizeof out.text - used, "%s%lld", axis ? "x" : "",
                            (long long)shape->dims[axis]);
    return out;
}

bool kiln_shape_equal(const kiln_shape *a, const kiln_shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof a->dims[0]) == 0;
}

kiln_status kiln_check_tensor_type(kiln_dtype dtype, const kiln_shape *shape, kiln_error *err)
{
    if ((unsigned)dtype >= (unsigned)KILN_LENGTH(dtypes))
        return kiln_fail(err, KILN_INVALID, "%d is not an element type", (int)dtype);
    if (shape->rank < 1 || shape->rank > KILN_MAX_RANK)
        return kiln_fail(err, KILN_INVALID, "a shape has 1 to %d axes, not %d", KILN_MAX_RANK,
                         shape->rank);
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0)
            return kiln_fail(err, KILN_INVALID, "a shape cannot be %s",
                             kiln_shape_print(shape).text);
        count *= (double)KILN_MAX(shape->dims[axis], 1);
    }
    if (count <= INT32_MAX) return KILN_OK;
    return kiln_fail(err, KILN_UNSUPPORTED, "a tensor of %s is past the limit of %d elements",
                     kiln_shape_print(shape).text, INT32_MAX);
}

kiln_view kiln_view_dense(void *data, kiln_dtype dtype, const kiln_shape *shape)
{
    kiln_view view = {data, dtype, *shape, {}};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= shape->dims[axis];
    }
    return view;
}

bool kiln_view_is_dense(const kiln_view *view)
{
    const kiln_view dense = kiln_view_dense(nullptr, view->dtype, &view->shape);
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dims[axis] > 1 && view->strides[axis] != dense.strides[axis])
            return kiln_count(view) == 0;
    return true;
}

bool kiln_is_axis_order(const int *order, int rank)
{
    unsigned seen = 0;
    for (int axis = 0; axis < rank; axis++)
        if (order[axis] >= 0 && order[axis] < rank) seen |= 1u << order[axis];
    return seen == (1u << rank) - 1;
}

kiln_view kiln_view_transposed(const kiln_view *view, const int *order)
{
    kiln_view turned = *view;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        turned.shape.dims[axis] = view->shape.dims[order[axis]];
        turned.strides[axis] = view->strides[order[axis]];
    }
    return turned;
}

kiln_view kiln_view_native(void *data, kiln_dtype dtype, const kiln_shape *shape, int64_t pitch)
{
    if (shape->rank != 4) return kiln_view_dense(data, dtype, shape);
    if (!pitch) pitch = shape->dims[1];
    const int64_t row = shape->dims[3] * pitch;
    return (kiln_view){data, dtype, *shape, {shape->dims[2] * row, 1, row, pitch}};
}

size_t kiln_view_bytes(const kiln_view *view)
{
    if (!kiln_present(view)) return 0;
    return (size_t)(view->shape.dims[0] * view->strides[0]) * kiln_dtype_size(view->dtype);
}

static void copy_axis(const kiln_view *to, const kiln_view *from, int axis, int64_t to_at,
                      int64_t from_at)
{
    const int64_t length = to->shape.dims[axis];
    const int64_t to_step = to->strides[axis], from_step = from->strides[axis];
    if (axis + 1 < to->shape.rank) {
        for (int64_t i = 0; i < length; i++)
            copy_axis(to, from, axis + 1, to_at + i * to_step, from_at + i * from_step);
    } else if (to->dtype == KILN_F32 && from->dtype == KILN_F32) {
        float *target = (float *)to->data + to_at;
        const float *source = (const float *)from->data + from_at;
        for (int64_t i = 0; i < length; i++)
            target[i * to_step] = source[i * from_step];
    } else {
        for (int64_t i = 0; i < length; i++)
            kiln_store(to, to_at + i * to_step, kiln_load(from, from_at + i * from_step));
    }
}

static kiln_view with_axis_last(kiln_view view, int axis)
{
    const int last = view.shape.rank - 1;
    const int64_t length = view.shape.dims[axis], stride = view.strides[axis];
    for (; axis < last; axis++) {
        view.shape.dims[axis] = view.shape.dims[axis + 1];
        view.strides[axis] = view.strides[axis + 1];
    }
    view.shape.dims[last] = length;
    view.strides[last] = stride;
    return view;
}

void kiln_view_copy(const kiln_view *to, const kiln_view *from)
{
    if (!kiln_present(to)) return;
    /* The inner loop should be long: a filter's channels, not its three columns. */
    int inner = to->shape.rank - 1;
    if (to->shape.rank == 4 && to->shape.dims[1] > to->shape.dims[3]) inner = 1;
    const kiln_view target = with_axis_last(*to, inner), source = with_axis_last(*from, inner);
    copy_axis(&target, &source, 0, 0, 0);
}
