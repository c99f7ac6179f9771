#include "runtime/ragged.h"

static size_t offsets_size(int64_t items)
{
    return KILN_ROUND_UP((size_t)(items + 1) * sizeof(int64_t), KILN_ALIGNMENT);
}

kiln_status kiln_ragged_reset(kiln_ragged *ragged, kiln_device *device, int64_t items, size_t bytes,
                              kiln_error *err)
{
    size_t size = offsets_size(items) + bytes;
    if (items != ragged->capacity || size > ragged->host.bytes) {
        if (ragged->host.bytes) size += size / 8; /* one that grew once will again */
        kiln_ragged_release(ragged);
        KILN_TRY(kiln_buffer_create(device, KILN_PINNED_MEMORY, size, &ragged->host, err));
        if (!device->backend->is_host)
            KILN_TRY(kiln_buffer_create(device, KILN_DEVICE_MEMORY, size, &ragged->device, err));
        ragged->capacity = items;
    }
    ragged->count = 0;
    ragged->used = 0;
    memset(ragged->host.data, 0, offsets_size(items));
    return KILN_OK;
}

void kiln_ragged_release(kiln_ragged *ragged)
{
    kiln_buffer_release(&ragged->host);
    kiln_buffer_release(&ragged->device);
    *ragged = (kiln_ragged){};
}

void *kiln_ragged_append(kiln_ragged *ragged, size_t bytes)
{
    char *item = (char *)ragged->host.data + offsets_size(ragged->capacity) + ragged->used;
    ragged->used += bytes;
    ((int64_t *)ragged->host.data)[++ragged->count] = (int64_t)ragged->used;
    return item;
}

kiln_status kiln_ragged_send(kiln_ragged *ragged, kiln_error *err)
{
    return kiln_device_copy(ragged->host.device, kiln_ragged_offsets(ragged), ragged->host.data,
                            offsets_size(ragged->capacity) + ragged->used, err);
}

void *kiln_ragged_offsets(const kiln_ragged *ragged)
{
    return ragged->device.data ? ragged->device.data : ragged->host.data;
}

void *kiln_ragged_bytes(const kiln_ragged *ragged)
{
    return (char *)kiln_ragged_offsets(ragged) + offsets_size(ragged->capacity);
}
