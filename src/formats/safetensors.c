/* The file is a 64-bit length, a JSON header of that length, and the tensors' bytes. */
#include "formats/safetensors.h"

#include "base/file.h"
#include "base/list.h"

#include <jansson.h>
#include <stdlib.h>

static const char metadata_key[] = "__metadata__";
static const char *const dtype_names[] = {
    [KILN_F32] = "F32", [KILN_F64] = "F64", [KILN_F16] = "F16", [KILN_BF16] = "BF16",
    [KILN_I32] = "I32", [KILN_I64] = "I64", [KILN_U8] = "U8",
};

/* The data starts at a multiple of the largest element's size. */
enum { ALIGNMENT = 8, LENGTH_BYTES = sizeof(uint64_t) };

struct kiln_safetensors {
    char *bytes;
    json_t *header;
    KILN_LIST(kiln_named_view) tensors;
    KILN_LIST(void *) copies; /* of the tensors that the file leaves misaligned */
};

static size_t dense_bytes(const kiln_view *view)
{
    return (size_t)kiln_count(view) * kiln_dtype_size(view->dtype);
}

static json_t *describe_tensor(const kiln_view *view, size_t begin, size_t end)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (json_array_append_new(shape, json_integer(view->shape.dims[axis])) == 0) continue;
        json_decref(shape);
        return nullptr;
    }
    return json_pack("{s:s, s:o, s:[II]}", "dtype", dtype_names[view->dtype], "shape", shape,
                     "data_offsets", (json_int_t)begin, (json_int_t)end);
}

static kiln_status put(json_t *object, const char *key, json_t *value, kiln_error *err)
{
    const bool repeated = json_object_get(object, key);
    if (json_object_set_new(object, key, value) == 0 && !repeated) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "cannot store '%s': it %s", key,
                     repeated ? "is there twice" : "is not UTF-8 text");
}

static kiln_status fill_header(json_t *header, const kiln_named_view *tensors, size_t tensor_count,
                               const kiln_metadata *metadata, size_t metadata_count,
                               kiln_error *err)
{
    json_t *texts = json_object();
    if (json_object_set_new(header, metadata_key, texts) != 0) return kiln_out_of_memory(err);
    for (size_t i = 0; i < metadata_count; i++)
        KILN_TRY(put(texts, metadata[i].key, json_string(metadata[i].value), err));
    for (size_t i = 0, begin = 0, end; i < tensor_count; i++, begin = end) {
        end = begin + dense_bytes(&tensors[i].view);
        KILN_TRY(put(header, tensors[i].name, describe_tensor(&tensors[i].view, begin, end), err));
    }
    return KILN_OK;
}

static kiln_status write_header(const json_t *header, FILE *stream, kiln_error *err)
{
    char *text = json_dumps(header, JSON_COMPACT);
    if (!text) return kiln_out_of_memory(err);
    const uint64_t length = KILN_ROUND_UP(strlen(text), ALIGNMENT);
    fwrite(&length, sizeof length, 1, stream);
    fprintf(stream, "%-*s", (int)length, text);
    free(text);
    return KILN_OK;
}

static kiln_status write_tensor(const kiln_view *view, FILE *stream, kiln_error *err)
{
    const size_t bytes = dense_bytes(view);
    if (bytes == 0) return KILN_OK;
    if (kiln_view_is_dense(view)) {
        fwrite(view->data, 1, bytes, stream);
        return KILN_OK;
    }
    const kiln_view packed = kiln_view_dense(malloc(bytes), view->dtype, &view->shape);
    if (!packed.data) return kiln_out_of_memory(err);
    kiln_view_copy(&packed, view);
    fwrite(packed.data, 1, bytes, stream);
    free(packed.data);
    return KILN_OK;
}

kiln_status kiln_safetensors_write(const char *path, const kiln_named_view *tensors,
                                   size_t tensor_count, const kiln_metadata *metadata,
                                   size_t metadata_count, kiln_error *err)
{
    kiln_output output;
    KILN_TRY(kiln_output_open(path, &output, err));
    json_t *header = json_object();
    kiln_status status = fill_header(header, tensors, tensor_count, metadata, metadata_count, err);
    if (!status) status = write_header(header, output.stream, err);
    json_decref(header);
    for (size_t i = 0; !status && i < tensor_count; i++)
        status = write_tensor(&tensors[i].view, output.stream, err);
    if (!status) return kiln_output_commit(&output, err);
    kiln_output_discard(&output);
    return status;
}

/* False unless `list` is a shape of at most `most` elements. */
static bool parse_shape(const json_t *list, int64_t most, kiln_shape *out)
{
    if (!json_is_array(list) || json_array_size(list) > KILN_MAX_RANK) return false;
    *out = KILN_SHAPE(1);
    for (size_t axis = 0; axis < json_array_size(list); axis++) {
        const json_t *length = json_array_get(list, axis);
        out->rank = (int)axis + 1;
        out->dims[axis] = json_integer_value(length);
        if (!json_is_integer(length) || out->dims[axis] < 0 || out->dims[axis] > most) return false;
        most /= KILN_MAX(out->dims[axis], 1);
    }
    return true;
}

static kiln_status align(kiln_safetensors *file, kiln_view *view, kiln_error *err)
{
    if ((uintptr_t)view->data % kiln_dtype_size(view->dtype) == 0) return KILN_OK;
    void *copy = malloc(dense_bytes(view) + 1);
    if (!copy || !KILN_PUSH(file->copies, copy)) {
        free(copy);
        return kiln_out_of_memory(err);
    }
    view->data = memcpy(copy, view->data, dense_bytes(view));
    return KILN_OK;
}

static kiln_status add_tensor(kiln_safetensors *file, const char *name, json_t *entry, char *data,
                              size_t size, kiln_error *err)
{
    const char *type_name;
    json_t *dims;
    json_int_t begin, end;
    kiln_shape shape;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type_name, "shape", &dims,
                    "data_offsets", &begin, &end) != 0 ||
        !parse_shape(dims, INT64_MAX / ALIGNMENT, &shape) || begin < 0 || end < begin)
        return kiln_fail(err, KILN_BAD_FILE, "the entry of tensor '%s' is malformed", name);
    int dtype = 0;
    while (dtype < KILN_LENGTH(dtype_names) && strcmp(dtype_names[dtype], type_name) != 0)
        dtype++;
    if (dtype == KILN_LENGTH(dtype_names))
        return kiln_fail(err, KILN_UNSUPPORTED, "tensor '%s' has the unsupported type %s", name,
                         type_name);
    if ((size_t)end > size)
        return kiln_fail(
            err, KILN_BAD_FILE,
            "it is cut short: tensor '%s' ends at byte %lld of the data, which has %zu", name,
            (long long)end, size);
    kiln_named_view tensor = {name, kiln_view_dense(data + begin, dtype, &shape)};
    if (dense_bytes(&tensor.view) != (size_t)(end - begin))
        return kiln_fail(err, KILN_BAD_FILE, "tensor '%s' needs %zu bytes, but has %lld", name,
                         dense_bytes(&tensor.view), (long long)(end - begin));
    KILN_TRY(align(file, &tensor.view, err));
    return KILN_PUSH(file->tensors, tensor) ? KILN_OK : kiln_out_of_memory(err);
}

static kiln_status parse(kiln_safetensors *file, size_t size, kiln_error *err)
{
    uint64_t length = 0;
    if (size >= LENGTH_BYTES) memcpy(&length, file->bytes, LENGTH_BYTES);
    if (size < LENGTH_BYTES || length > size - LENGTH_BYTES)
        return kiln_fail(err, KILN_BAD_FILE, "it is cut short, or not a safetensors file");
    json_error_t fault;
    file->header = json_loadb(file->bytes + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &fault);
    if (!json_is_object(file->header))
        return kiln_fail(err, KILN_BAD_FILE, "its header is not a JSON object: %s",
                         file->header ? "it is a list" : fault.text);
    const size_t start = LENGTH_BYTES + length;
    const char *name;
    json_t *entry;
    json_object_foreach(file->header, name, entry)
    {
        if (strcmp(name, metadata_key) != 0)
            KILN_TRY(add_tensor(file, name, entry, file->bytes + start, size - start, err));
    }
    return KILN_OK;
}

kiln_status kiln_safetensors_open(const char *path, kiln_safetensors **out, kiln_error *err)
{
    *out = nullptr;
    kiln_safetensors *file = calloc(1, sizeof *file);
    if (!file) return kiln_out_of_memory(err);
    size_t size;
    kiln_status status = kiln_file_read(path, &file->bytes, &size, err);
    if (!status) {
        status = parse(file, size, err);
        if (status) kiln_error_prefix(err, "%s: ", path);
    }
    if (status)
        kiln_safetensors_close(file);
    else
        *out = file;
    return status;
}

void kiln_safetensors_close(kiln_safetensors *file)
{
    if (!file) return;
    for (size_t i = 0; i < file->copies.count; i++)
        free(file->copies.items[i]);
    free(file->copies.items);
    free(file->tensors.items);
    json_decref(file->header);
    free(file->bytes);
    free(file);
}

const kiln_view *kiln_safetensors_tensor(const kiln_safetensors *file, const char *name)
{
    for (size_t i = 0; i < file->tensors.count; i++)
        if (strcmp(file->tensors.items[i].name, name) == 0) return &file->tensors.items[i].view;
    return nullptr;
}

const char *kiln_safetensors_metadata(const kiln_safetensors *file, const char *key)
{
    return json_string_value(json_object_get(json_object_get(file->header, metadata_key), key));
}
