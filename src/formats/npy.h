/* NumPy's .npy files. */
#pragma once

#include "base/view.h"

#include <kiln/network.h>

/* Reads any real type, in either byte order and either axis order, as float32.
 * The caller frees *out with kiln_array_free(). */
kiln_status kiln_npy_read(const char *path, kiln_array *out, kiln_error *err);

kiln_status kiln_npy_write(const char *path, const kiln_array *array, kiln_error *err);

/* The same for dense host views that keep the file's type, or the narrowest that holds it, and may
 * be empty. The caller frees out->data. NumPy has no bf16. */
kiln_status kiln_npy_read_view(const char *path, kiln_view *out, kiln_error *err);
kiln_status kiln_npy_write_view(const char *path, const kiln_view *view, kiln_error *err);
