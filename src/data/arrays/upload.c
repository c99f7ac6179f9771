#include "data/arrays/upload.h"

#include "runtime/tensor.h"

kiln_status kiln_upload(kiln_device *device, kiln_dtype dtype, kiln_shape shape, const void *values,
                        kiln_tensor **out, kiln_error *err)
{
    KILN_TRY(kiln_tensor_reserve(device, dtype, shape, out, err));
    const kiln_status status = kiln_tensor_write(*out, dtype, values, err);
    if (!status) return KILN_OK;
    kiln_tensor_free(*out);
    *out = nullptr;
    return status;
}
