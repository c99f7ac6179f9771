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
        const char *sizes = text[1] == 'f'           ? "248"
                            : strchr("iu", text[1]) ? "1248"
                            : text[1] == 'b'         ? "1"
                                                     : "";
        if (strchr(sizes, text[2])) return KILN_OK;
    }
    return kiln_fail(err, KILN_UNSUPPORTED, "its elements are '%.*s', not real numbers of 1 to 8 bytes",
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
        if (length == 0) return kiln_fail(err, KILN_UNSUPPORTED, "the array is empty");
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

static float element(const header *type, const uint8_t *bytes)
{
    const int size = type->item_size;
    union {
        uint64_t whole;
        KILN_HALF f16;
        float f32;
        double f64;
    } bits = {0};
    for (int i = 0; i < size; i++)
        bits.whole = bits.whole << 8 | bytes[type->big_endian ? i : size - 1 - i];
    if (type->kind == 'f') return size == 2 ? (float)bits.f16 : size == 4 ? bits.f32 : (float)bits.f64;
    const int spare = 64 - 8 * size;
    return type->kind == 'i' ? (float)((int64_t)(bits.whole << spare) >> spare) : (float)bits.whole;
}

static void convert(const header *type, const uint8_t *bytes, kiln_array *out)
{
    /* In Fortran's order the first axis moves fastest. */
    const kiln_view target = kiln_view_dense(out->values, KILN_F32, &out->shape);
    for (int64_t i = 0, count = kiln_count(&target); i < count; i++) {
        int64_t place = type->fortran_order ? 0 : i, rest = i;
        for (int axis = 0; type->fortran_order && axis < out->shape.rank; axis++) {
            place += rest % out->shape.dims[axis] * target.strides[axis];
            rest /= out->shape.dims[axis];
        }
        out->values[place] = element(type, bytes + i * type->item_size);
    }
}

static kiln_status decode(char *bytes, size_t size, kiln_array *out, kiln_error *err)
{
    header type;
    size_t start;
    KILN_TRY(parse_header(bytes, size, &type, &start, err));
    double needed = type.item_size; /* a double, as a header's numbers can overflow */
    for (int axis = 0; axis < type.shape.rank; axis++)
        needed *= (double)type.shape.dims[axis];
    if (needed != (double)(size - start))
        return kiln_fail(err, KILN_BAD_FILE, "its header promises %.0f bytes of data, but it has %zu",
                         needed, size - start);
    out->values = malloc(kiln_shape_count(&type.shape) * sizeof *out->values);
    if (!out->values) return kiln_out_of_memory(err);
    out->shape = type.shape;
    convert(&type, (const uint8_t *)bytes + start, out);
    return KILN_OK;
}

kiln_status kiln_npy_read(const char *path, kiln_array *out, kiln_error *err)
{
    *out = (kiln_array){0};
    char *bytes;
    size_t size;
    KILN_TRY(kiln_file_read(path, &bytes, &size, err));
    const kiln_status status = decode(bytes, size, out, err);
    if (status) kiln_error_prefix(err, "%s: ", path);
    free(bytes);
    return status;
}

kiln_status kiln_npy_write(const char *path, const kiln_array *array, kiln_error *err)
{
    char text[256];
    int used = kiln_format(text, sizeof text, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < array->shape.rank; axis++)
        used += kiln_format(text + used, sizeof text - used, "%lld, ",
                            (long long)array->shape.dims[axis]);
    used += kiln_format(text + used, sizeof text - used, ")}");
    const int before = MAGIC_BYTES + VERSION_BYTES + sizeof(uint16_t);
    const int length = KILN_ROUND_UP(before + used + 1, HEADER_ALIGNMENT) - before;

    kiln_output output;
    KILN_TRY(kiln_output_open(path, &output, err));
    fprintf(output.stream, "%s%c%c%c%c%-*s\n", magic, 1, 0, length & 0xff, length >> 8, length - 1,
            text);
    fwrite(array->values, sizeof *array->values, kiln_shape_count(&array->shape), output.stream);
    return kiln_output_commit(&output, err);
}
