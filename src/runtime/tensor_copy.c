/* Copies tensors, within a device and between devices. */
#include "runtime/tensor.h"

#include <stdlib.h>

static kiln_device *device_of(const kiln_tensor *tensor)
{
    return tensor->storage->device;
}

static size_t dense_bytes(const kiln_tensor *tensor, kiln_dtype dtype)
{
    return (size_t)kiln_count(&tensor->view) * kiln_dtype_size(dtype);
}

static bool is_dense_in(const kiln_tensor *tensor, kiln_dtype dtype)
{
    return tensor->view.dtype == dtype && kiln_view_is_dense(&tensor->view);
}

static kiln_view flattened(const kiln_view *view)
{
    return kiln_view_dense(view->data, view->dtype, &KILN_SHAPE(kiln_count(view)));
}

kiln_status kiln_tensor_compute(kiln_tensor *result, kiln_op_id op, const kiln_attr *attr,
                                const kiln_tensor *operand, kiln_error *err)
{
    kiln_device *device = device_of(result);
    kiln_launch launch = {{op, *attr, .out = {result->view}, .items = kiln_count(&result->view)}};
    if (!launch.call.items) return KILN_OK;
    const bool plain = kiln_tensor_is_plain(result) && (!operand || kiln_tensor_is_plain(operand));
    if (plain) launch.call.out[0] = flattened(&result->view);
    if (operand) launch.call.in[0] = plain ? flattened(&operand->view) : operand->view;

    /* Only the reference, which comes last, takes any strides. */
    kiln_offers offers;
    kiln_device_offers(device, &launch.call, &offers);
    const bool fast = plain && !offers.tactics[0].scratch_bytes && !offers.tactics[0].packed_bytes;
    launch.tactic = offers.tactics[fast ? 0 : offers.count - 1];

    /* Kernels need somewhere to report an overflow, though here it just leaves an infinity. */
    kiln_buffer flag = {};
    if (result->view.dtype == KILN_F16)
        KILN_TRY(kiln_buffer_create(device, KILN_DEVICE_MEMORY, sizeof(uint32_t), &flag, err));
    launch.overflow = flag.data;
    const kiln_status status = kiln_invoke(device, launch.tactic.kernel->run, &launch, err);
    kiln_buffer_release(&flag);
    return status;
}

/* For tensors of one device that do not overlap. */
static kiln_status convert(kiln_tensor *to, const kiln_tensor *from, kiln_error *err)
{
    const kiln_dtype dtype = to->view.dtype;
    if (is_dense_in(to, dtype) && is_dense_in(from, dtype))
        return kiln_device_copy(device_of(to), to->view.data, from->view.data,
                                dense_bytes(to, dtype), err);
    return kiln_tensor_compute(to, KILN_OP_COPY, &(kiln_attr){.result = {to->view.shape, dtype}},
                               from, err);
}

/* Sets *staged to NULL if the tensor is dense and of that type, else to a stand-in that is. */
static kiln_status stage(const kiln_tensor *tensor, kiln_dtype dtype, kiln_tensor **staged,
                         kiln_error *err)
{
    *staged = nullptr;
    if (is_dense_in(tensor, dtype)) return KILN_OK;
    return kiln_tensor_reserve(device_of(tensor), dtype, tensor->view.shape, staged, err);
}

kiln_status kiln_tensor_write(kiln_tensor *tensor, kiln_dtype dtype, const void *values,
                              kiln_error *err)
{
    kiln_device *device = device_of(tensor);
    kiln_tensor *staged;
    KILN_TRY(stage(tensor, dtype, &staged, err));
    kiln_status status = kiln_device_copy(device, (staged ? staged : tensor)->view.data, values,
                                          dense_bytes(tensor, dtype), err);
    if (!status && staged) status = convert(tensor, staged, err);
    if (!status) status = kiln_device_finish(device, err);
    kiln_tensor_free(staged);
    return status;
}

kiln_status kiln_tensor_read(const kiln_tensor *tensor, kiln_dtype dtype, void *values,
                             kiln_error *err)
{
    kiln_device *device = device_of(tensor);
    kiln_tensor *staged;
    KILN_TRY(stage(tensor, dtype, &staged, err));
    kiln_status status = staged ? convert(staged, tensor, err) : KILN_OK;
    if (!status)
        status = kiln_device_copy(device, values, (staged ? staged : tensor)->view.data,
                                  dense_bytes(tensor, dtype), err);
    if (!status) status = kiln_device_finish(device, err);
    kiln_tensor_free(staged);
    return status;
}

kiln_status kiln_tensor_fetch(const kiln_tensor *tensor, kiln_dtype dtype, kiln_view *out,
                              kiln_error *err)
{
    *out = kiln_view_dense(malloc(dense_bytes(tensor, dtype) + 1), dtype, &tensor->view.shape);
    return out->data ? kiln_tensor_read(tensor, dtype, out->data, err) : kiln_out_of_memory(err);
}

static kiln_status copy_through_host(kiln_tensor *to, const kiln_tensor *from, kiln_error *err)
{
    kiln_view host;
    kiln_status status = kiln_tensor_fetch(from, from->view.dtype, &host, err);
    if (!status) status = kiln_tensor_write(to, host.dtype, host.data, err);
    free(host.data);
    return status;
}

kiln_status kiln_tensor_copy_async(kiln_tensor *to, const kiln_tensor *from, kiln_error *err)
{
    KILN_TRY(kiln_check_same_shape(to, from, err));
    if (kiln_tensors_overlap(to, from)) return copy_through_host(to, from, err);
    if (device_of(to) == device_of(from)) return convert(to, from, err);
    if (device_of(from)->backend->is_host && kiln_view_is_dense(&from->view))
        return kiln_tensor_write(to, from->view.dtype, from->view.data, err);
    if (device_of(to)->backend->is_host && kiln_view_is_dense(&to->view))
        return kiln_tensor_read(from, to->view.dtype, to->view.data, err);
    return copy_through_host(to, from, err);
}

kiln_status kiln_tensor_copy(kiln_tensor *to, const kiln_tensor *from, kiln_error *err)
{
    KILN_TRY(kiln_tensor_copy_async(to, from, err));
    return kiln_device_finish(device_of(to), err);
}

kiln_status kiln_tensor_cast(const kiln_tensor *tensor, kiln_device *device, kiln_dtype dtype,
                             kiln_tensor **out, kiln_error *err)
{
    KILN_TRY(kiln_tensor_reserve(device ? device : device_of(tensor), dtype, tensor->view.shape,
                                 out, err));
    const kiln_status status = kiln_tensor_copy(*out, tensor, err);
    if (!status) return KILN_OK;
    kiln_tensor_free(*out);
    *out = nullptr;
    return status;
}
