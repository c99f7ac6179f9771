/* Rows of differing lengths, or groups of such rows, in one block of a device's memory.
 * One thread at a time may use a device and its arrays. */
#ifndef KILN_RAGGED_H
#define KILN_RAGGED_H

#include <kiln/tensor.h>

typedef struct kiln_ragged_array kiln_ragged_array;

/* On the host. Rows and groups may be empty. */
typedef struct kiln_row {
    const void *values;
    int64_t length;
} kiln_row;

typedef struct kiln_row_group {
    const kiln_row *rows;
    int64_t count;
} kiln_row_group;

/* The array owns these tensors. Each list of starts is i64, ends with where the last item ends, and
 * must not be changed. In a batch, subtract a list's first entry from the others. */
typedef struct kiln_ragged_info {
    int64_t groups, rows;
    kiln_tensor *values;             /* every row, end to end */
    const kiln_tensor *row_starts;   /* among the values */
    const kiln_tensor *group_starts; /* among the rows; NULL for an array of two levels */
} kiln_ragged_info;

/* Both queue one transfer to the device, and have no further need of their arguments.
 * The caller frees *out with kiln_ragged_free(). */
KILN_API kiln_status kiln_ragged_pack(kiln_device *device, kiln_dtype dtype, const kiln_row *rows,
                                      int64_t count, kiln_ragged_array **out, kiln_error *err);
KILN_API kiln_status kiln_ragged_pack_groups(kiln_device *device, kiln_dtype dtype,
                                             const kiln_row_group *groups, int64_t count,
                                             kiln_ragged_array **out, kiln_error *err);
KILN_API void kiln_ragged_free(kiln_ragged_array *array);

KILN_API kiln_ragged_info kiln_ragged_describe(const kiln_ragged_array *array);

/* Fetches the values in one transfer and fills in all of `rows`, and of `groups` unless it is NULL.
 * They point into the array's host memory, which lasts until the array is freed. */
KILN_API kiln_status kiln_ragged_unpack(kiln_ragged_array *array, kiln_row *rows,
                                        kiln_row_group *groups, kiln_error *err);

/* Batches have `size` groups, or rows if there are no groups; the last may be short. A batch shares
 * the array's memory and keeps it alive, and the caller frees it with kiln_ragged_free(). */
KILN_API int64_t kiln_ragged_batch_count(const kiln_ragged_array *array, int64_t size);
KILN_API kiln_status kiln_ragged_batch(kiln_ragged_array *array, int64_t size, int64_t index,
                                       kiln_ragged_array **out, kiln_error *err);

#endif
