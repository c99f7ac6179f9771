/* The tensors that a file holds, or that lie beside it. */
#include "formats/onnx/tensor.h"

#include "base/text.h"

#include <stdlib.h>
#include <sys/stat.h>

static bool read_count(const Onnx__TensorProto *proto, const char *key, int64_t *out)
{
    const char *text = kiln_onnx_entry(proto->external_data, proto->n_external_data, key);
    if (!text) return true;
    const size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 18 || text[digits]) return false;
    *out = strtoll(text, nullptr, 10);
    return true;
}

/* Links are followed first, so that none can lead out of the folder. */
static kiln_status locate(const char *model_path, const char *location, kiln_path *out,
                          kiln_error *err)
{
    const int folder_length = (int)(kiln_path_name(model_path) - model_path);
    kiln_path given, folder;
    KILN_TRY(kiln_path_format(&given, err, "%.*s.", folder_length, model_path));
    if (!realpath(given.text, folder.text)) return kiln_fail_errno(err, "open", given.text);
    KILN_TRY(kiln_path_format(&given, err, "%.*s%s", folder_length, model_path, location));
    if (*location != '/') {
        if (!realpath(given.text, out->text)) return kiln_fail_errno(err, "open", given.text);
        const size_t length = folder.text[1] ? strlen(folder.text) : 0;
        if (strncmp(out->text, folder.text, length) == 0 && out->text[length] == '/')
            return KILN_OK;
    }
    return kiln_fail(err, KILN_BAD_FILE,
                     "its data is in '%.200s', which leads outside the model's folder", location);
}

static kiln_status read_external(const Onnx__TensorProto *proto, const char *model_path,
                                 int64_t bytes, kiln_arena *arena, const void **out,
                                 kiln_error *err)
{
    const char *location =
        kiln_onnx_entry(proto->external_data, proto->n_external_data, "location");
    int64_t offset = 0, length = bytes;
    if (!model_path || !location || !read_count(proto, "offset", &offset) ||
        !read_count(proto, "length", &length) || length != bytes)
        return kiln_fail(err, KILN_BAD_FILE, "the place of its external data makes no sense");
    kiln_path path;
    KILN_TRY(locate(model_path, location, &path, err));
    struct stat info;
    if (stat(path.text, &info) != 0 || !S_ISREG(info.st_mode) || info.st_size < offset + bytes)
        return kiln_fail(err, KILN_BAD_FILE, "%s ends before its data does; is it cut short?",
                         path.text);
    void *data = kiln_arena_take(arena, bytes, 1);
    if (!data) return kiln_out_of_memory(err);
    FILE *file = fopen(path.text, "rbe");
    if (!file) return kiln_fail_errno(err, "open", path.text);
    const bool whole =
        fseeko(file, offset, SEEK_SET) == 0 && fread(data, 1, bytes, file) == (size_t)bytes;
    const kiln_status status = whole ? KILN_OK : kiln_fail_errno(err, "read", path.text);
    fclose(file);
    *out = data;
    return status;
}

/* Without raw data, the narrow types lie in 32-bit words. Returns how many elements there are. */
static size_t read_typed(const Onnx__TensorProto *proto, kiln_arena *arena, kiln_onnx_tensor *out)
{
    switch (out->dtype) {
    case KILN_F32: out->data = proto->float_data; return proto->n_float_data;
    case KILN_F64: out->data = proto->double_data; return proto->n_double_data;
    case KILN_I64: out->data = proto->int64_data; return proto->n_int64_data;
    case KILN_F16: {
        uint16_t *halves = kiln_arena_take(arena, proto->n_int32_data, sizeof *halves);
        for (size_t i = 0; halves && i < proto->n_int32_data; i++)
            halves[i] = (uint16_t)proto->int32_data[i];
        out->data = halves;
        return proto->n_int32_data;
    }
    default:
        out->dtype = KILN_I32;
        out->data = proto->int32_data;
        return proto->n_int32_data;
    }
}

static kiln_status read_type(int type, kiln_dtype *out, kiln_error *err)
{
    switch (type) {
    case KILN_ONNX_TYPE(FLOAT): *out = KILN_F32; return KILN_OK;
    case KILN_ONNX_TYPE(FLOAT16): *out = KILN_F16; return KILN_OK;
    case KILN_ONNX_TYPE(DOUBLE): *out = KILN_F64; return KILN_OK;
    case KILN_ONNX_TYPE(INT32): *out = KILN_I32; return KILN_OK;
    case KILN_ONNX_TYPE(INT64): *out = KILN_I64; return KILN_OK;
    case KILN_ONNX_TYPE(UINT8):
    case KILN_ONNX_TYPE(BOOL): *out = KILN_U8; return KILN_OK;
    default:
        return kiln_fail(err, KILN_UNSUPPORTED, "Kiln does not support tensors of %s",
                         kiln_onnx_type_name(type));
    }
}

kiln_status kiln_onnx_read_tensor(const Onnx__TensorProto *proto, const char *model_path,
                                  kiln_arena *arena, kiln_onnx_tensor *out, kiln_error *err)
{
    *out = (kiln_onnx_tensor){proto->data_type};
    KILN_TRY(read_type(proto->data_type, &out->dtype, err));
    if (proto->n_dims > KILN_MAX_RANK)
        return kiln_fail(err, KILN_UNSUPPORTED, "its %zu axes are past the limit of %d",
                         proto->n_dims, KILN_MAX_RANK);
    for (; out->shape.rank < (int)proto->n_dims; out->shape.rank++)
        out->shape.dims[out->shape.rank] = proto->dims[out->shape.rank];
    const kiln_status fault = kiln_onnx_check_shape(&out->shape, err);
    if (fault) return fault == KILN_INVALID ? KILN_BAD_FILE : fault;

    const size_t count = kiln_shape_count(&out->shape), bytes = count * kiln_dtype_size(out->dtype);
    if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        return read_external(proto, model_path, (int64_t)bytes, arena, &out->data, err);
    out->data = proto->raw_data.data;
    if (proto->has_raw_data ? proto->raw_data.len != bytes : read_typed(proto, arena, out) != count)
        return kiln_fail(err, KILN_BAD_FILE, "its data does not match its %zu elements", count);
    return out->data || !count ? KILN_OK : kiln_out_of_memory(err);
}
