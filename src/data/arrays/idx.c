/* IDX files: two zeros, a type, a rank, the lengths, and the elements, all big-endian. */
#include "base/error.h"
#include "base/list.h"
#include "base/view.h"
#include "data/arrays/upload.h"

#include <kiln/readers.h>
#include <stdlib.h>
#include <zlib.h>

enum { CHUNK = 1 << 20 };

typedef struct reader {
    gzFile file;
    KILN_LIST(uint8_t) bytes;
} reader;

static kiln_status check_stream(const reader *r, kiln_error *err)
{
    int code;
    gzerror(r->file, &code);
    if (code == Z_OK) return KILN_OK;
    if (code == Z_ERRNO) return kiln_fail_errno(err, "read", "it");
    if (code == Z_MEM_ERROR) return kiln_out_of_memory(err);
    return kiln_fail(err, KILN_BAD_FILE, "its compressed data is damaged or cut short");
}

/* Memory grows with what is there, not with what the header claims. */
static kiln_status read_part(reader *r, const char *part, size_t size, kiln_error *err)
{
    for (r->bytes.count = 0; r->bytes.count < size;) {
        const size_t wanted = KILN_MIN(size - r->bytes.count, CHUNK);
        if (!KILN_RESERVE(r->bytes, r->bytes.count + wanted)) return kiln_out_of_memory(err);
        const int got = gzread(r->file, r->bytes.items + r->bytes.count, (unsigned)wanted);
        KILN_TRY(check_stream(r, err));
        if (got <= 0)
            return kiln_fail(err, KILN_BAD_FILE, "it ends after %zu of the %zu bytes of its %s",
                             r->bytes.count, size, part);
        r->bytes.count += got;
    }
    return KILN_OK;
}

static uint64_t big_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static kiln_status read_header(reader *r, kiln_dtype *dtype, kiln_shape *shape, kiln_error *err)
{
    KILN_TRY(read_part(r, "header", 4, err));
    const uint8_t *magic = r->bytes.items;
    if (magic[0] || magic[1] || magic[3] < 1)
        return kiln_fail(err, KILN_BAD_FILE, "it is not an IDX file");
    switch (magic[2]) {
    case 0x08: *dtype = KILN_U8; break;
    case 0x0c: *dtype = KILN_I32; break;
    case 0x0d: *dtype = KILN_F32; break;
    case 0x0e: *dtype = KILN_F64; break;
    default:
        return kiln_fail(err, KILN_UNSUPPORTED, "its type 0x%02x is not u8, i32, f32 or f64",
                         magic[2]);
    }
    *shape = (kiln_shape){magic[3]};
    if (shape->rank > KILN_MAX_RANK)
        return kiln_fail(err, KILN_UNSUPPORTED, "it has more than %d axes", KILN_MAX_RANK);
    KILN_TRY(read_part(r, "lengths", 4 * (size_t)shape->rank, err));
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = (int64_t)big_endian(r->bytes.items + 4 * axis, 4);
    return kiln_check_tensor_type(*dtype, shape, err);
}

static kiln_status read_tensor(reader *r, kiln_device *device, kiln_tensor **out, kiln_error *err)
{
    kiln_dtype dtype;
    kiln_shape shape;
    KILN_TRY(read_header(r, &dtype, &shape, err));
    const size_t size = kiln_dtype_size(dtype);
    KILN_TRY(read_part(r, "elements", kiln_shape_count(&shape) * size, err));
    if (gzgetc(r->file) >= 0)
        return kiln_fail(err, KILN_BAD_FILE, "it goes on after its %s elements",
                         kiln_shape_print(&shape).text);
    KILN_TRY(check_stream(r, err));
    for (size_t at = 0; size > 1 && at < r->bytes.count; at += size) {
        const uint64_t wide = big_endian(r->bytes.items + at, size);
        const uint32_t narrow = (uint32_t)wide;
        memcpy(r->bytes.items + at, size == sizeof wide ? (const void *)&wide : &narrow, size);
    }
    return kiln_upload(device, dtype, shape, r->bytes.items, out, err);
}

kiln_status kiln_read_idx(const char *path, kiln_device *device, kiln_tensor **out, kiln_error *err)
{
    *out = nullptr;
    reader r = {gzopen(path, "rbe")};
    if (!r.file) return kiln_fail_errno(err, "read", path);
    const kiln_status status = read_tensor(&r, device, out, err);
    if (status) kiln_error_prefix(err, "%s: ", path);
    gzclose(r.file);
    free(r.bytes.items);
    return status;
}
