/* Loads and saves public tensors. */
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "runtime/tensor.h"

#include <stdlib.h>

/* The caller frees *out, also on failure. */
static kiln_status send(const kiln_view *host, kiln_device *device, kiln_tensor **out,
                        kiln_error *err)
{
    KILN_TRY(kiln_tensor_reserve(device, host->dtype, host->shape, out, err));
    return kiln_tensor_write(*out, host->dtype, host->data, err);
}

kiln_status kiln_tensor_load_npy(const char *path, kiln_device *device, kiln_tensor **out,
                                 kiln_error *err)
{
    *out = nullptr;
    kiln_view host;
    KILN_TRY(kiln_npy_read_view(path, &host, err));
    const kiln_status status = send(&host, device, out, err);
    free(host.data);
    if (!status) return KILN_OK;
    kiln_tensor_free(*out);
    *out = nullptr;
    return status;
}

kiln_status kiln_tensor_save_npy(const char *path, const kiln_tensor *tensor, kiln_error *err)
{
    const kiln_dtype dtype = tensor->view.dtype;
    kiln_view host;
    kiln_status status =
        kiln_tensor_fetch(tensor, dtype == KILN_BF16 ? KILN_F32 : dtype, &host, err);
    if (!status) status = kiln_npy_write_view(path, &host, err);
    free(host.data);
    return status;
}

kiln_status kiln_tensors_load(const char *safetensors_path, kiln_device *device,
                              kiln_named_tensor *tensors, int count, kiln_error *err)
{
    for (int i = 0; i < count; i++)
        tensors[i].tensor = nullptr;
    kiln_safetensors *file;
    kiln_status status = kiln_safetensors_open(safetensors_path, &file, err);
    for (int i = 0; !status && i < count; i++) {
        const kiln_view *host = kiln_safetensors_tensor(file, tensors[i].name);
        status = host ? send(host, device, &tensors[i].tensor, err)
                      : kiln_fail(err, KILN_BAD_FILE, "%s has no tensor '%s'", safetensors_path,
                                  tensors[i].name);
    }
    kiln_safetensors_close(file);
    for (int i = 0; status && i < count; i++) {
        kiln_tensor_free(tensors[i].tensor);
        tensors[i].tensor = nullptr;
    }
    return status;
}

kiln_status kiln_tensors_save(const char *safetensors_path, const kiln_named_tensor *tensors,
                              int count, kiln_error *err)
{
    if (count < 0) return kiln_fail(err, KILN_INVALID, "cannot save %d tensors", count);
    kiln_named_view *views = calloc((size_t)count + 1, sizeof *views);
    if (!views) return kiln_out_of_memory(err);
    kiln_status status = KILN_OK;
    for (int i = 0; !status && i < count; i++) {
        views[i].name = tensors[i].name;
        status = kiln_tensor_fetch(tensors[i].tensor, tensors[i].tensor->view.dtype, &views[i].view,
                                   err);
    }
    if (!status) status = kiln_safetensors_write(safetensors_path, views, count, nullptr, 0, err);
    for (int i = 0; i < count; i++)
        free(views[i].view.data);
    free(views);
    return status;
}
