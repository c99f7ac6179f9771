/* Makes tensors and views of them. */
#include "runtime/tensor.h"

#include "graph/definition.h"

#include <stdlib.h>

static kiln_status make(kiln_storage *storage, kiln_view view, kiln_tensor **out, kiln_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out) return kiln_out_of_memory(err);
    storage->holders++;
    **out = (kiln_tensor){storage, view};
    return KILN_OK;
}

static kiln_status make_first(kiln_device *device, kiln_buffer buffer, kiln_view view,
                              kiln_tensor **out, kiln_error *err)
{
    kiln_storage *storage = calloc(1, sizeof *storage);
    const kiln_status status = storage ? make(storage, view, out, err) : kiln_out_of_memory(err);
    if (status) {
        free(storage);
        kiln_buffer_release(&buffer);
        return status;
    }
    storage->device = kiln_device_hold(device);
    storage->buffer = buffer;
    return KILN_OK;
}

static kiln_status allocate(kiln_device *device, kiln_memory kind, bool zeroed, kiln_dtype dtype,
                            kiln_shape shape, kiln_tensor **out, kiln_error *err)
{
    *out = nullptr;
    KILN_TRY(kiln_check_tensor_type(dtype, &shape, err));
    kiln_buffer buffer;
    const size_t bytes = (size_t)kiln_shape_count(&shape) * kiln_dtype_size(dtype);
    const kiln_status status =
        (zeroed ? kiln_buffer_zeroed : kiln_buffer_create)(device, kind, bytes, &buffer, err);
    if (!status)
        return make_first(device, buffer, kiln_view_dense(buffer.data, dtype, &shape), out, err);
    kiln_buffer_release(&buffer);
    return status;
}

kiln_status kiln_tensor_create(kiln_device *device, kiln_dtype dtype, kiln_shape shape,
                               kiln_tensor **out, kiln_error *err)
{
    return allocate(device, KILN_DEVICE_MEMORY, true, dtype, shape, out, err);
}

kiln_status kiln_tensor_create_pinned(kiln_device *device, kiln_dtype dtype, kiln_shape shape,
                                      kiln_tensor **out, kiln_error *err)
{
    return allocate(device, KILN_PINNED_MEMORY, true, dtype, shape, out, err);
}

kiln_status kiln_tensor_create_managed(kiln_device *device, kiln_dtype dtype, kiln_shape shape,
                                       kiln_tensor **out, kiln_error *err)
{
    return allocate(device, KILN_MANAGED_MEMORY, true, dtype, shape, out, err);
}

kiln_status kiln_tensor_reserve(kiln_device *device, kiln_dtype dtype, kiln_shape shape,
                                kiln_tensor **out, kiln_error *err)
{
    return allocate(device, KILN_DEVICE_MEMORY, false, dtype, shape, out, err);
}

kiln_status kiln_tensor_adopt(kiln_buffer *buffer, kiln_tensor **out, kiln_error *err)
{
    const kiln_buffer taken = *buffer;
    *buffer = (kiln_buffer){};
    *out = nullptr;
    return make_first(taken.device, taken,
                      kiln_view_dense(taken.data, KILN_U8, &KILN_SHAPE((int64_t)taken.bytes)), out,
                      err);
}

kiln_status kiln_tensor_wrap(kiln_device *device, kiln_dtype dtype, kiln_shape shape,
                             const int64_t *strides, void *data, kiln_tensor **out, kiln_error *err)
{
    *out = nullptr;
    KILN_TRY(kiln_check_tensor_type(dtype, &shape, err));
    if ((!data && kiln_shape_count(&shape)) || (uintptr_t)data % kiln_dtype_size(dtype))
        return kiln_fail(err, KILN_INVALID, "the memory to wrap is NULL or not aligned for %s",
                         kiln_dtype_name(dtype));
    kiln_view view = kiln_view_dense(data, dtype, &shape);
    if (strides) memcpy(view.strides, strides, shape.rank * sizeof *strides);
    return make_first(device, (kiln_buffer){}, view, out, err);
}

kiln_status kiln_tensor_share(const kiln_tensor *tensor, kiln_view view, kiln_tensor **out,
                              kiln_error *err)
{
    return make(tensor->storage, view, out, err);
}

void kiln_tensor_free(kiln_tensor *tensor)
{
    if (!tensor) return;
    kiln_storage *storage = tensor->storage;
    free(tensor);
    if (--storage->holders) return;
    kiln_buffer_release(&storage->buffer);
    kiln_device_free(storage->device);
    free(storage);
}

kiln_tensor_info kiln_tensor_describe(const kiln_tensor *tensor)
{
    const kiln_view *view = &tensor->view;
    kiln_tensor_info info = {view->dtype, view->shape, .dense = kiln_view_is_dense(view),
                             .data = view->data, .device = tensor->storage->device};
    memcpy(info.strides, view->strides, sizeof info.strides);
    return info;
}

bool kiln_tensor_is_plain(const kiln_tensor *tensor)
{
    return tensor->storage->buffer.data && kiln_view_is_dense(&tensor->view) &&
           (uintptr_t)tensor->view.data % KILN_ALIGNMENT == 0;
}

typedef struct span {
    uintptr_t first, end;
} span;

static span span_of(const kiln_view *view)
{
    const size_t size = kiln_dtype_size(view->dtype);
    span s = {(uintptr_t)view->data, (uintptr_t)view->data + size};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        const int64_t reach = (view->shape.dims[axis] - 1) * view->strides[axis];
        *(reach < 0 ? &s.first : &s.end) += (uintptr_t)reach * size;
    }
    return s;
}

bool kiln_tensors_overlap(const kiln_tensor *a, const kiln_tensor *b)
{
    const span one = span_of(&a->view), other = span_of(&b->view);
    return one.first < other.end && other.first < one.end;
}

kiln_status kiln_check_same_shape(const kiln_tensor *a, const kiln_tensor *b, kiln_error *err)
{
    if (kiln_shape_equal(&a->view.shape, &b->view.shape)) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "shapes %s and %s differ", KILN_SHAPE_TEXT(a->view),
                     KILN_SHAPE_TEXT(b->view));
}

kiln_status kiln_tensor_slice(kiln_tensor *tensor, int axis, int64_t start, int64_t length,
                              int64_t step, kiln_tensor **out, kiln_error *err)
{
    *out = nullptr;
    kiln_view view = tensor->view;
    if (axis < 0 || axis >= view.shape.rank)
        return kiln_fail(err, KILN_INVALID, "%s has no axis %d", KILN_SHAPE_TEXT(view), axis);
    const int64_t whole = view.shape.dims[axis];
    const double last = (double)start + ((double)length - 1) * (double)step; /* cannot overflow */
    if (!step || length < 0 || start < 0 || start > whole - (length > 0) ||
        (length && (last < 0 || last >= (double)whole)))
        return kiln_fail(err, KILN_INVALID,
                         "%lld elements from %lld in steps of %lld do not fit an axis of %lld",
                         (long long)length, (long long)start, (long long)step, (long long)whole);
    view.shape.dims[axis] = length;
    if (kiln_count(&view))
        view.data =
            (char *)view.data + start * view.strides[axis] * (int64_t)kiln_dtype_size(view.dtype);
    if (length > 1) view.strides[axis] *= step;
    return kiln_tensor_share(tensor, view, out, err);
}

kiln_status kiln_tensor_transpose(kiln_tensor *tensor, const int *order, kiln_tensor **out,
                                  kiln_error *err)
{
    *out = nullptr;
    if (!kiln_is_axis_order(order, tensor->view.shape.rank))
        return kiln_fail(err, KILN_INVALID, "a transposition must name each axis once");
    return kiln_tensor_share(tensor, kiln_view_transposed(&tensor->view, order), out, err);
}

kiln_status kiln_tensor_reshape(kiln_tensor *tensor, kiln_shape shape, kiln_tensor **out,
                                kiln_error *err)
{
    *out = nullptr;
    const kiln_view *old = &tensor->view;
    KILN_TRY(kiln_check_tensor_type(old->dtype, &shape, err));
    if (kiln_shape_count(&shape) != kiln_count(old))
        return kiln_fail(err, KILN_INVALID, "%s cannot be reshaped to %s", KILN_SHAPE_TEXT(*old),
                         kiln_shape_print(&shape).text);
    if (!kiln_view_is_dense(old))
        return kiln_fail(err, KILN_INVALID,
                         "only a dense tensor can be reshaped; kiln_tensor_cast() makes one");
    return kiln_tensor_share(tensor, kiln_view_dense(old->data, old->dtype, &shape), out, err);
}
