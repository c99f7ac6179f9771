#include "formats/npy.h"

#include "base/file.h"
#include "base/text.h"
#include "base/view.h"

#include <stdlib.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = 6, VERSION_BYTES = 2, HEADER_ALIGNMENT = 64 };

typedef struct header {
    char kind; /* NumPy's letter: float, signed, unsigned or boolean */
    int item_size;
    bool big_endian, fortran_order;
    kiln_shape shape;
} header;

/* The header is a Python dictionary. This gives the text after one of its keys, or "". */
static const char *field(const char *dictionary, const char *key)
{
    const char *at = strstr(dictionary, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static kiln_status parse_type(const char *text, header *out, kiln_error *err)
{
    const size_t length = strcspn(text, "'\"");
    if (length == 3 && strchr("<>|=", text[0])) {
        out->big_endian = text[0] == '>';
        out->kind = text[1];
        out->item_size = text[2] - '0';
        const char *sizes = text[1] == 'f'          ? "248"
                            : strchr("iu", text[1]) ? "1248"
                            : text[1] == 'b'        ? "1"
                                                    : "";
        if (strchr(sizes, text[2])) return KILN_OK;
    }
    return kiln_fail(err, KILN_UNSUPPORTED,
                     "its elements are '%.*s', not real numbers of 1 to 8 bytes",
                     (int)KILN_MIN(length, 20), text);
}

static kiln_status parse_shape(const char *text, kiln_shape *out, kiln_error *err)
{
    if (*text++ != '(') return kiln_fail(err, KILN_BAD_FILE, "its header has no shape");
    while (*(text += strspn(text, ", L")) != ')') {
        char *end;
        const long long length = strtoll(text, &end, 10);
        if (end == text || length < 0)
            return kiln_fail(err, KILN_BAD_FILE, "the shape in its header is malformed");
        if (out->rank == KILN_MAX_RANK)
            return kiln_fail(err, KILN_UNSUPPORTED, "it has more than %d axes", KILN_MAX_RANK);
        out->dims[out->rank++] = length;
        text = end;
    }
    if (out->rank == 0) *out = KILN_SHAPE(1);
    return KILN_OK;
}

/* Sets *start to where the elements begin. */
static kiln_status parse_header(char *bytes, size_t size, header *out, size_t *start,
                                kiln_error *err)
{
    const size_t length_at = MAGIC_BYTES + VERSION_BYTES;
    if (size < length_at + sizeof(uint32_t) || memcmp(bytes, magic, MAGIC_BYTES) != 0)
        return kiln_fail(err, KILN_BAD_FILE, "this is not a .npy file");
    const size_t length_bytes = bytes[MAGIC_BYTES] == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    uint32_t length = 0;
    memcpy(&length, bytes + length_at, length_bytes);
    *start = length_at + length_bytes + length;
    if (length == 0 || *start > size)
        return kiln_fail(err, KILN_BAD_FILE, "it is cut short in its header");
    bytes[*start - 1] = 0; /* in place of the header's newline */
    const char *dictionary = bytes + length_at + length_bytes;
    *out = (header){.fortran_order = *field(dictionary, "fortran_order") == 'T'};
    KILN_TRY(parse_type(field(dictionary, "descr"), out, err));
    return parse_shape(field(dictionary, "shape"), &out->shape, err);
}

/* The narrowest of Kiln's types that holds the file's. */
static kiln_dtype dtype_for(const header *type)
{
    const int size = type->item_size;
    if (type->kind == 'f') return size == 2 ? KILN_F16 : size == 4 ? KILN_F32 : KILN_F64;
    if (type->kind == 'i') return size <= 4 ? KILN_I32 : KILN_I64;
    return size == 1 ? KILN_U8 : size == 2 ? KILN_I32 : size == 4 ? KILN_I64 : KILN_F64;
}

/* Writes one element as dtype_for(type). The host is little-endian. */
static void decode_element(const header *type, const uint8_t *bytes, size_t width, void *out)
{
    const int size = type->item_size, spare = 64 - 8 * size;
    union {
        uint64_t whole;
        double real;
    } bits = {};
    for (int i = 0; i < size; i++)
        bits.whole = bits.whole << 8 | bytes[type->big_endian ? i : size - 1 - i];
    if (type->kind == 'i') bits.whole = (uint64_t)((int64_t)(bits.whole << spare) >> spare);
    if (type->kind == 'u' && !spare) bits.real = (double)bits.whole;
    memcpy(out, &bits, width);
}

static void convert(const header *type, const uint8_t *bytes, const kiln_view *out)
{
    const size_t width = kiln_dtype_size(out->dtype);
    /* In Fortran's order the first axis moves fastest. */
    for (int64_t i = 0, count = kiln_count(out); i < count; i++) {
        int64_t place = type->fortran_order ? 0 : i, rest = i;
        for (int axis = 0; type->fortran_order && axis < out->shape.rank; axis++) {
            place += rest % out->shape.dims[axis] * out->strides[axis];
            rest /= out->shape.dims[axis];
        }
        decode_element(type, bytes + i * type->item_size, width, (char *)out->data + place * width);
    }
}

static kiln_status decode(char *bytes, size_t size, kiln_view *out, kiln_error *err)
{
    header type;
    size_t start;
    KILN_TRY(parse_header(bytes, size, &type, &start, err));
    double needed = type.item_size; /* a double, as a header's numbers can overflow */
    for (int axis = 0; axis < type.shape.rank; axis++)
        needed *= (double)type.shape.dims[axis];
    if (needed != (double)(size - start))
        return kiln_fail(err, KILN_BAD_FILE,
                         "its header promises %.0f bytes of data, but it has %zu", needed,
                         size - start);
    const kiln_dtype dtype = dtype_for(&type);
    KILN_TRY(kiln_check_tensor_type(dtype, &type.shape, err));
    *out = kiln_view_dense(malloc(kiln_shape_count(&type.shape) * kiln_dtype_size(dtype) + 1),
                           dtype, &type.shape);
    if (!out->data) return kiln_out_of_memory(err);
    convert(&type, (const uint8_t *)bytes + start, out);
    return KILN_OK;
}

kiln_status kiln_npy_read_view(const char *path, kiln_view *out, kiln_error *err)
{
    *out = (kiln_view){};
    char *bytes;
    size_t size;
    KILN_TRY(kiln_file_read(path, &bytes, &size, err));
    const kiln_status status = decode(bytes, size, out, err);
    if (status) kiln_error_prefix(err, "%s: ", path);
    free(bytes);
    return status;
}

kiln_status kiln_npy_read(const char *path, kiln_array *out, kiln_error *err)
{
    *out = (kiln_array){};
    kiln_view read;
    KILN_TRY(kiln_npy_read_view(path, &read, err));
    const int64_t count = kiln_count(&read);
    float *values = count ? malloc(count * sizeof *values) : nullptr;
    for (int64_t i = 0; values && i < count; i++)
        values[i] = (float)kiln_load(&read, i);
    free(read.data);
    if (!count) return kiln_fail(err, KILN_UNSUPPORTED, "%s: the array is empty", path);
    if (!values) return kiln_out_of_memory(err);
    *out = (kiln_array){read.shape, values};
    return KILN_OK;
}

kiln_status kiln_npy_write_view(const char *path, const kiln_view *view, kiln_error *err)
{
    const int kind = view->dtype == KILN_U8 ? 'u' : kiln_is_whole(view->dtype) ? 'i' : 'f';
    const size_t size = kiln_dtype_size(view->dtype);
    char text[256];
    int used = kiln_format(text, sizeof text,
                           "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (", kind, size);
    for (int axis = 0; axis < view->shape.rank; axis++)
        used += kiln_format(text + used, sizeof text - used, "%lld, ",
                            (long long)view->shape.dims[axis]);
    used += kiln_format(text + used, sizeof text - used, ")}");
    const int before = MAGIC_BYTES + VERSION_BYTES + sizeof(uint16_t);
    const int length = KILN_ROUND_UP(before + used + 1, HEADER_ALIGNMENT) - before;

    kiln_output output;
    KILN_TRY(kiln_output_open(path, &output, err));
    fprintf(output.stream, "%s%c%c%c%c%-*s\n", magic, 1, 0, length & 0xff, length >> 8, length - 1,
            text);
    fwrite(view->data, size, kiln_shape_count(&view->shape), output.stream);
    return kiln_output_commit(&output, err);
}

kiln_status kiln_npy_write(const char *path, const kiln_array *array, kiln_error *err)
{
    const kiln_view view = kiln_view_dense(array->values, KILN_F32, &array->shape);
    return kiln_npy_write_view(path, &view, err);
}
