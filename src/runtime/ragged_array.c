/* Public ragged arrays: the values and the lists of starts travel as the items of one block. */
#include "runtime/ragged.h"
#include "runtime/tensor.h"

#include <kiln/ragged.h>
#include <stdlib.h>

enum { VALUES, ROW_STARTS, GROUP_STARTS, PARTS };

struct kiln_ragged_array {
    kiln_tensor *on_device[PARTS], *on_host[PARTS]; /* the last is NULL without groups */
};

static int64_t length_of(const kiln_ragged_array *array, int part)
{
    return array->on_host[part] ? array->on_host[part]->view.shape.dims[0] : 0;
}

static const int64_t *starts_of(const kiln_ragged_array *array, int part)
{
    return array->on_host[part]->view.data;
}

static int outermost(const kiln_ragged_array *array)
{
    return array->on_host[GROUP_STARTS] ? GROUP_STARTS : ROW_STARTS;
}

void kiln_ragged_free(kiln_ragged_array *array)
{
    for (int part = 0; array && part < PARTS; part++) {
        kiln_tensor_free(array->on_device[part]);
        kiln_tensor_free(array->on_host[part]);
    }
    free(array);
}

static kiln_status hand_over(kiln_status status, kiln_ragged_array *array, kiln_ragged_array **out)
{
    if (status) kiln_ragged_free(array);
    *out = status ? nullptr : array;
    return status;
}

static kiln_status add_length(int64_t *total, int64_t length, const void *items, kiln_error *err)
{
    if (length < 0 || (length && !items))
        return kiln_fail(err, KILN_INVALID, "a list of length %lld is %s", (long long)length,
                         length < 0 ? "impossible" : "NULL");
    if (length > INT32_MAX - *total)
        return kiln_fail(err, KILN_UNSUPPORTED, "a ragged array holds at most %d items a level",
                         INT32_MAX);
    *total += length;
    return KILN_OK;
}

static kiln_status measure(const kiln_row_group *groups, int64_t count, int64_t *lengths,
                           kiln_error *err)
{
    lengths[VALUES] = 0;
    lengths[ROW_STARTS] = lengths[GROUP_STARTS] = 1;
    KILN_TRY(add_length(&lengths[GROUP_STARTS], count, groups, err));
    for (int64_t g = 0; g < count; g++) {
        const kiln_row *rows = groups[g].rows;
        KILN_TRY(add_length(&lengths[ROW_STARTS], groups[g].count, rows, err));
        for (int64_t r = 0; r < groups[g].count; r++)
            KILN_TRY(add_length(&lengths[VALUES], rows[r].length, rows[r].values, err));
    }
    return KILN_OK;
}

static void lay_out(const kiln_row_group *groups, int64_t count, const kiln_view *parts)
{
    const size_t size = kiln_dtype_size(parts[VALUES].dtype);
    int64_t *row_starts = parts[ROW_STARTS].data, *group_starts = parts[GROUP_STARTS].data;
    int64_t rows = 0, values = 0;
    row_starts[0] = group_starts[0] = 0;
    for (int64_t g = 0; g < count; g++) {
        for (int64_t r = 0; r < groups[g].count; r++) {
            const kiln_row *row = &groups[g].rows[r];
            if (row->length)
                memcpy((char *)parts[VALUES].data + values * size, row->values, row->length * size);
            row_starts[++rows] = values += row->length;
        }
        group_starts[g + 1] = rows;
    }
}

/* Moves the block's memory into tensors, one for each of `count` parts on each side. */
static kiln_status adopt(kiln_ragged *block, const kiln_view *parts, int count,
                         kiln_ragged_array *array, kiln_error *err)
{
    const char *host_start = block->host.data;
    char *device_start = kiln_ragged_offsets(block);
    kiln_tensor *host, *device = nullptr;
    kiln_status status = kiln_tensor_adopt(&block->host, &host, err);
    if (!status && block->device.data) status = kiln_tensor_adopt(&block->device, &device, err);
    for (int part = 0; !status && part < count; part++) {
        kiln_view there = parts[part];
        there.data = device_start + ((char *)there.data - host_start);
        status = kiln_tensor_share(host, parts[part], &array->on_host[part], err);
        if (!status)
            status = kiln_tensor_share(device ? device : host, there, &array->on_device[part], err);
    }
    kiln_tensor_free(host);
    kiln_tensor_free(device);
    return status;
}

static kiln_status pack(kiln_device *device, kiln_dtype dtype, const kiln_row_group *groups,
                        int64_t count, bool grouped, kiln_ragged_array **out, kiln_error *err)
{
    *out = nullptr;
    int64_t lengths[PARTS];
    KILN_TRY(measure(groups, count, lengths, err));
    KILN_TRY(kiln_check_tensor_type(dtype, &KILN_SHAPE(lengths[VALUES]), err));
    kiln_view parts[PARTS];
    size_t bytes[PARTS], total = 0;
    for (int part = 0; part < PARTS; part++) {
        parts[part] =
            kiln_view_dense(nullptr, part == VALUES ? dtype : KILN_I64, &KILN_SHAPE(lengths[part]));
        total += bytes[part] = KILN_ROUND_UP(kiln_view_bytes(&parts[part]), KILN_ALIGNMENT);
    }
    kiln_ragged_array *array = calloc(1, sizeof *array);
    if (!array) return kiln_out_of_memory(err);
    kiln_ragged block = {};
    kiln_status status = kiln_ragged_reset(&block, device, PARTS, total, err);
    if (!status) {
        for (int part = 0; part < PARTS; part++)
            parts[part].data = kiln_ragged_append(&block, bytes[part]);
        lay_out(groups, count, parts);
        status = kiln_ragged_send(&block, err);
    }
    if (!status) status = adopt(&block, parts, grouped ? PARTS : GROUP_STARTS, array, err);
    kiln_ragged_release(&block);
    return hand_over(status, array, out);
}

kiln_status kiln_ragged_pack(kiln_device *device, kiln_dtype dtype, const kiln_row *rows,
                             int64_t count, kiln_ragged_array **out, kiln_error *err)
{
    return pack(device, dtype, &(kiln_row_group){rows, count}, 1, false, out, err);
}

kiln_status kiln_ragged_pack_groups(kiln_device *device, kiln_dtype dtype,
                                    const kiln_row_group *groups, int64_t count,
                                    kiln_ragged_array **out, kiln_error *err)
{
    return pack(device, dtype, groups, count, true, out, err);
}

kiln_ragged_info kiln_ragged_describe(const kiln_ragged_array *array)
{
    return (kiln_ragged_info){KILN_MAX(length_of(array, GROUP_STARTS) - 1, 0),
                              length_of(array, ROW_STARTS) - 1, array->on_device[VALUES],
                              array->on_device[ROW_STARTS], array->on_device[GROUP_STARTS]};
}

kiln_status kiln_ragged_unpack(kiln_ragged_array *array, kiln_row *rows, kiln_row_group *groups,
                               kiln_error *err)
{
    const kiln_view *host = &array->on_host[VALUES]->view;
    KILN_TRY(kiln_tensor_read(array->on_device[VALUES], host->dtype, host->data, err));
    const kiln_ragged_info info = kiln_ragged_describe(array);
    const int64_t *starts = starts_of(array, ROW_STARTS);
    for (int64_t r = 0; r < info.rows; r++)
        rows[r] =
            (kiln_row){(char *)host->data + (starts[r] - starts[0]) * kiln_dtype_size(host->dtype),
                       starts[r + 1] - starts[r]};
    starts = starts_of(array, outermost(array));
    for (int64_t g = 0; groups && g < info.groups; g++)
        groups[g] = (kiln_row_group){info.rows ? rows + (starts[g] - starts[0]) : nullptr,
                                     starts[g + 1] - starts[g]};
    return KILN_OK;
}

int64_t kiln_ragged_batch_count(const kiln_ragged_array *array, int64_t size)
{
    const int64_t items = length_of(array, outermost(array)) - 1;
    return size > 0 && items ? (items - 1) / size + 1 : 0;
}

kiln_status kiln_ragged_batch(kiln_ragged_array *array, int64_t size, int64_t index,
                              kiln_ragged_array **out, kiln_error *err)
{
    *out = nullptr;
    if (index < 0 || index >= kiln_ragged_batch_count(array, size))
        return kiln_fail(err, KILN_INVALID, "there is no batch %lld among the %lld of size %lld",
                         (long long)index, (long long)kiln_ragged_batch_count(array, size),
                         (long long)size);
    kiln_ragged_array *batch = calloc(1, sizeof *batch);
    if (!batch) return kiln_out_of_memory(err);
    int64_t first = index * size;
    int64_t end = first + KILN_MIN(size, length_of(array, outermost(array)) - 1 - first);
    kiln_status status = KILN_OK;
    for (int part = outermost(array); !status && part >= VALUES; part--) {
        const int64_t length = end - first + (part != VALUES);
        status = kiln_tensor_slice(array->on_host[part], 0, first, length, 1, &batch->on_host[part],
                                   err);
        if (!status)
            status = kiln_tensor_slice(array->on_device[part], 0, first, length, 1,
                                       &batch->on_device[part], err);
        if (part == VALUES) break;
        const int64_t *starts = starts_of(array, part);
        first = starts[first] - starts[0];
        end = starts[end] - starts[0];
    }
    return hand_over(status, batch, out);
}
