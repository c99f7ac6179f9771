#include "runtime/params.h"

#include "base/pages.h"

#include <math.h>
#include <stdlib.h>

void kiln_params_init(kiln_params *params)
{
    *params = (kiln_params){.version = 1, .host_version = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void kiln_params_release(kiln_params *params)
{
    for (size_t i = 0; i < params->copies.count; i++)
        kiln_buffer_release(&params->copies.items[i].buffer);
    free(params->copies.items);
    free(params->list.items);
    kiln_pages_free(params->host);
    kiln_params_init(params);
}

int kiln_params_add(kiln_params *params, const kiln_param *param)
{
    kiln_param placed = *param;
    placed.offset = params->floats;
    if (!KILN_PUSH(params->list, placed)) return -1;
    params->floats += KILN_ROUND_UP((size_t)kiln_shape_count(&param->shape), KILN_PARAM_BLOCK) *
                      kiln_dtype_size(params->dtype) / sizeof(float);
    return (int)params->list.count - 1;
}

kiln_status kiln_params_allocate(kiln_params *params, kiln_error *err)
{
    params->host = kiln_pages_allocate(params->floats * sizeof(float) + KILN_ALIGNMENT);
    return params->host ? KILN_OK : kiln_out_of_memory(err);
}

kiln_view kiln_params_view(const kiln_params *params, float *base, int index)
{
    const kiln_param *param = &params->list.items[index];
    return kiln_view_native(base + param->offset, params->dtype, &param->shape, 0);
}

bool kiln_params_finite(const kiln_params *params)
{
    const kiln_view all = {params->host, params->dtype};
    const size_t count = params->floats * sizeof(float) / kiln_dtype_size(params->dtype);
    bool finite = true;
    for (size_t i = 0; i < count; i++)
        finite &= isfinite(kiln_load(&all, (int64_t)i));
    return finite;
}

static kiln_param_copy *copy_on(kiln_params *params, const kiln_device *device)
{
    for (size_t i = 0; i < params->copies.count; i++)
        if (params->copies.items[i].buffer.device == device) return &params->copies.items[i];
    return nullptr;
}

static kiln_status fetch(kiln_params *params, kiln_error *err)
{
    for (size_t i = 0; i < params->copies.count && params->host_version != params->version; i++) {
        const kiln_buffer *buffer = &params->copies.items[i].buffer;
        if (params->copies.items[i].version != params->version) continue;
        KILN_TRY(kiln_device_copy(buffer->device, params->host, buffer->data, buffer->bytes, err));
        KILN_TRY(kiln_device_finish(buffer->device, err));
        params->host_version = params->version;
    }
    return KILN_OK;
}

static kiln_status send(kiln_params *params, kiln_device *device, float **base, kiln_error *err)
{
    if (!params->host)
        return kiln_fail(err, KILN_INVALID,
                         "the model was loaded without weights, so it cannot run");
    if (device->backend->is_host) {
        *base = params->host;
        return fetch(params, err);
    }
    kiln_param_copy *copy = copy_on(params, device);
    if (!copy) {
        if (!KILN_RESERVE(params->copies, params->copies.count + 1)) return kiln_out_of_memory(err);
        copy = &params->copies.items[params->copies.count];
        copy->version = 0;
        KILN_TRY(kiln_buffer_create(device, KILN_DEVICE_MEMORY, params->floats * sizeof(float),
                                    &copy->buffer, err));
        params->copies.count++;
    }
    *base = copy->buffer.data;
    if (copy->version == params->version) return KILN_OK;
    KILN_TRY(fetch(params, err));
    KILN_TRY(kiln_device_copy(device, *base, params->host, copy->buffer.bytes, err));
    copy->version = params->version;
    return KILN_OK;
}

kiln_status kiln_params_fetch(kiln_params *params, kiln_error *err)
{
    pthread_mutex_lock(&params->lock);
    const kiln_status status = fetch(params, err);
    pthread_mutex_unlock(&params->lock);
    return status;
}

kiln_status kiln_params_send(kiln_params *params, kiln_device *device, float **base,
                             kiln_error *err)
{
    pthread_mutex_lock(&params->lock);
    const kiln_status status = send(params, device, base, err);
    pthread_mutex_unlock(&params->lock);
    return status;
}

void kiln_params_changed(kiln_params *params, const kiln_device *device)
{
    pthread_mutex_lock(&params->lock);
    kiln_param_copy *copy = device ? copy_on(params, device) : nullptr;
    *(copy ? &copy->version : &params->host_version) = ++params->version;
    pthread_mutex_unlock(&params->lock);
}
