/* NumPy's .npy files. */
#pragma once

#include <kiln/network.h>

/* Reads any real type, in either byte order and either axis order, as float32.
 * The caller frees *out with kiln_array_free(). */
kiln_status kiln_npy_read(const char *path, kiln_array *out, kiln_error *err);

kiln_status kiln_npy_write(const char *path, const kiln_array *array, kiln_error *err);
