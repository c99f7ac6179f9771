#include "formats/onnx/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_BYTES = INT32_MAX, MOST_DEPTH = 48 };

typedef struct span {
    const uint8_t *at, *end;
} span;

static bool scan_varint(span *bytes, uint64_t *out)
{
    *out = 0;
    for (int shift = 0; shift < 64 && bytes->at < bytes->end; shift += 7) {
        *out |= (uint64_t)(*bytes->at & 0x7f) << shift;
        if (!(*bytes->at++ & 0x80)) return true;
    }
    return false;
}

/* protobuf-c recurses without a limit, so messages within messages could overflow its stack. */
static bool is_sound(const ProtobufCMessageDescriptor *message, span bytes, int depth)
{
    while (bytes.at < bytes.end && depth < MOST_DEPTH) {
        uint64_t tag, length;
        if (!scan_varint(&bytes, &tag) || tag > UINT32_MAX) return false;
        const uint64_t wire = tag & 7;
        if (wire == PROTOBUF_C_WIRE_TYPE_64BIT || wire == PROTOBUF_C_WIRE_TYPE_32BIT)
            length = wire == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
        else if (!scan_varint(&bytes, &length))
            return false;
        if (wire == PROTOBUF_C_WIRE_TYPE_VARINT) continue;
        if (length > (uint64_t)(bytes.end - bytes.at)) return false;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(message, (unsigned)(tag >> 3));
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE &&
            !is_sound(field->descriptor, (span){bytes.at, bytes.at + length}, depth + 1))
            return false;
        bytes.at += length;
    }
    return depth < MOST_DEPTH;
}

typedef struct source {
    kiln_arena *arena;
    bool exhausted;
} source;

static void *take(void *context, size_t bytes)
{
    source *from = context;
    void *memory = kiln_arena_take(from->arena, bytes, 1);
    from->exhausted |= !memory;
    return memory;
}

static void keep(void *, void *)
{
}

static kiln_status unpack(const char *path, const char *text, size_t size, kiln_arena *arena,
                          Onnx__ModelProto **out, kiln_error *err)
{
    static const char pointer[] = "version https://git-lfs";
    if (strncmp(text, pointer, strlen(pointer)) == 0)
        return kiln_fail(err, KILN_BAD_FILE,
                         "%s is a Git LFS pointer; fetch the model with 'git lfs pull'", path);
    const uint8_t *bytes = (const uint8_t *)text;
    source from = {arena};
    if (is_sound(&onnx__model_proto__descriptor, (span){bytes, bytes + size}, 0))
        *out = onnx__model_proto__unpack(&(ProtobufCAllocator){take, keep, &from}, size, bytes);
    if (from.exhausted) return kiln_out_of_memory(err);
    if (*out && (*out)->graph) return KILN_OK;
    return kiln_fail(err, KILN_BAD_FILE, "%s is not an ONNX model, or is damaged or cut short",
                     path);
}

kiln_status kiln_onnx_read_file(const char *path, kiln_arena *arena, Onnx__ModelProto **out,
                                kiln_error *err)
{
    *out = nullptr;
    struct stat info;
    if (stat(path, &info) == 0 && info.st_size > MOST_BYTES)
        return kiln_fail(err, KILN_UNSUPPORTED, "%s is past ONNX's limit of 2 GB", path);
    char *text;
    size_t size;
    KILN_TRY(kiln_file_read(path, &text, &size, err));
    const kiln_status status = unpack(path, text, size, arena, out, err);
    free(text);
    return status;
}

typedef struct sink {
    ProtobufCBuffer buffer;
    FILE *stream;
} sink;

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    if (size) fwrite(bytes, 1, size, ((sink *)buffer)->stream);
}

kiln_status kiln_onnx_write_file(const char *path, const Onnx__ModelProto *model, kiln_error *err)
{
    if (onnx__model_proto__get_packed_size(model) > MOST_BYTES)
        return kiln_fail(err, KILN_UNSUPPORTED, "%s would pass ONNX's limit of 2 GB", path);
    kiln_output output;
    KILN_TRY(kiln_output_open(path, &output, err));
    sink to = {{append}, output.stream};
    onnx__model_proto__pack_to_buffer(model, &to.buffer);
    return kiln_output_commit(&output, err);
}

const char *kiln_onnx_entry(Onnx__StringStringEntryProto *const *entries, size_t count,
                            const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(kiln_onnx_text(entries[i]->key), key) == 0)
            return kiln_onnx_text(entries[i]->value);
    return nullptr;
}
