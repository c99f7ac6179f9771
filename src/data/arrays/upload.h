/* The last step of every reader of arrays. */
#pragma once

#include <kiln/tensor.h>

/* A new tensor of `values`, which are in C order. *out is NULL on failure. */
kiln_status kiln_upload(kiln_device *device, kiln_dtype dtype, kiln_shape shape, const void *values,
                        kiln_tensor **out, kiln_error *err);
