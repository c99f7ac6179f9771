/* The .weights file: a header, then each block as little-endian float32 in C order. */
#include "base/cores.h"
#include "formats/darknet/match.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are read in the host's order");

/* Threads share a file by stretches, which change their layout in pieces that stay in the cache. */
enum { STRETCH_FLOATS = 1 << 19, PIECE_FLOATS = 32768, LANES = 16, MOST_THREADS = 8 };

typedef KILN_LIST(float) staging;

/* Some outputs of a parameter, in the model and as the file has them. */
typedef struct piece {
    kiln_view stored, filed;
    int64_t floats;
} piece;

/* Takes about `floats` in whole outputs off the front of `rest`. A file that has the outputs last
 * mingles them, so then it takes all. */
static kiln_view take_outputs(kiln_view *rest, bool outputs_last, int64_t floats)
{
    const int64_t outputs = rest->shape.dims[0], each = kiln_count(rest) / outputs;
    const int64_t taken = outputs_last ? outputs : KILN_MIN(outputs, KILN_MAX(floats / each, 1));
    kiln_view front = *rest;
    front.shape.dims[0] = taken;
    rest->data = (float *)rest->data + taken * rest->strides[0];
    rest->shape.dims[0] -= taken;
    return front;
}

/* False if memory ran out. */
static bool take_piece(kiln_view *rest, bool outputs_last, staging *buffer, piece *out)
{
    out->stored = take_outputs(rest, outputs_last, PIECE_FLOATS);
    out->floats = kiln_count(&out->stored);
    if (!KILN_RESERVE(*buffer, (size_t)out->floats + LANES)) return false;
    const int64_t outputs = out->stored.shape.dims[0];
    out->filed = kiln_view_dense(buffer->items, KILN_F32, &out->stored.shape);
    for (int axis = 0; outputs_last && axis < rest->shape.rank; axis++)
        out->filed.strides[axis] = axis ? out->filed.strides[axis] * outputs : 1;
    return true;
}

typedef struct reader {
    const char *path;
    int file;
    int64_t size, offset;
    bool old; /* from before the header had a version */
} reader;

static kiln_status read_bytes(reader *r, void *out, size_t size, kiln_error *err)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(r->file, (char *)out + done, size - done, r->offset);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return kiln_fail_errno(err, "read", r->path);
        if (got == 0)
            return kiln_fail(err, KILN_BAD_FILE, "%s is cut short: it ends after %lld bytes",
                             r->path, (long long)r->offset);
        done += (size_t)got;
        r->offset += got;
    }
    return KILN_OK;
}

static kiln_status read_header(reader *r, const kiln_model *model, uint64_t *seen, kiln_error *err)
{
    uint32_t version[3];
    const int64_t needed = (int64_t)model->info.weights_bytes;
    if (r->size < KILN_WEIGHTS_HEADER_BYTES - 4)
        return kiln_fail(err, KILN_BAD_FILE, "%s has %lld bytes, but the model needs %lld", r->path,
                         (long long)r->size, (long long)needed);
    KILN_TRY(read_bytes(r, version, sizeof version, err));
    /* The oldest files have other numbers here, so only their size can identify them. */
    r->old = version[0] > 1000 || version[1] > 1000;
    if (r->old && r->size != needed && r->size != needed - 4)
        return kiln_fail(err, KILN_BAD_FILE,
                         "%s does not begin as Darknet weights do, and has %lld bytes where the "
                         "model needs %lld; is it compressed, or a failed download?",
                         r->path, (long long)r->size, (long long)needed);
    const bool wide = r->old ? r->size == needed : version[0] * 10 + version[1] >= 2;
    *seen = 0;
    return read_bytes(r, seen, wide ? sizeof(uint64_t) : sizeof(uint32_t), err);
}

/* Whole groups of lanes, which the compiler turns into vectors; `values` has room for the rest. */
static bool all_finite(float *values, int64_t count)
{
    memset(values + count, 0, LANES * sizeof *values);
    float zeros[LANES] = {};
    for (int64_t i = 0; i < count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            zeros[lane] += values[i + lane] * 0;
    float zero = 0;
    for (int lane = 0; lane < LANES; lane++)
        zero += zeros[lane];
    return zero == 0;
}

static kiln_status check_values(const reader *r, const kiln_param *param, kiln_block_kind kind,
                                float *values, int64_t count, kiln_error *err)
{
    if (kind != KILN_BLOCK_VARIANCE && all_finite(values, count)) return KILN_OK;
    for (int64_t i = 0; i < count; i++) {
        const bool finite = isfinite(values[i]);
        if (finite && (kind != KILN_BLOCK_VARIANCE || values[i] >= 0)) continue;
        return kiln_fail(err, KILN_BAD_FILE, "%s: %s has the value %g at byte %lld: %s", r->path,
                         param->name, values[i], (long long)(r->offset - (count - i) * 4),
                         finite ? "a variance cannot be negative, so the file is damaged or for "
                                  "another network"
                                : "the file is damaged, or its training diverged");
    }
    return KILN_OK;
}

/* Some outputs of a parameter, which one thread reads. */
typedef struct stretch {
    reader reader;
    const kiln_param *param;
    kiln_block_kind kind;
    bool outputs_last;
    kiln_view rest;
    kiln_status status;
    kiln_error error;
} stretch;

typedef struct stretches {
    KILN_LIST(stretch) list;
    atomic_size_t begun;
} stretches;

static kiln_status read_pieces(stretch *s, staging *buffer, kiln_error *err)
{
    reader *r = &s->reader;
    for (piece next; s->rest.shape.dims[0];) {
        if (!take_piece(&s->rest, s->outputs_last, buffer, &next)) return kiln_out_of_memory(err);
        KILN_TRY(read_bytes(r, buffer->items, next.floats * sizeof(float), err));
        KILN_TRY(check_values(r, s->param, s->kind, buffer->items, next.floats, err));
        kiln_view_copy(&next.stored, &next.filed);
    }
    return KILN_OK;
}

static void *take_stretches(void *shared)
{
    stretches *all = shared;
    staging buffer = {};
    for (size_t index; (index = atomic_fetch_add(&all->begun, 1)) < all->list.count;) {
        stretch *s = &all->list.items[index];
        s->status = read_pieces(s, &buffer, &s->error);
    }
    free(buffer.items);
    return nullptr;
}

/* Reports the fault that comes first in the file. A pthreadpool would spin, as it starts and ends,
 * for as long as a small model takes to read. */
static kiln_status read_stretches(stretches *all, int64_t bytes, kiln_error *err)
{
    const int64_t wanted = KILN_MIN(KILN_MIN(kiln_usable_cores(), MOST_THREADS),
                                    bytes / (int64_t)sizeof(float[STRETCH_FLOATS]));
    pthread_t helpers[MOST_THREADS];
    int started = 0;
    while (started + 1 < wanted && !pthread_create(&helpers[started], nullptr, take_stretches, all))
        started++;
    take_stretches(all);
    while (started)
        pthread_join(helpers[--started], nullptr);
    for (size_t i = 0; i < all->list.count; i++) {
        const stretch *s = &all->list.items[i];
        if (s->status) return kiln_fail(err, s->status, "%s", s->error.message);
    }
    return KILN_OK;
}

/* False if memory ran out. */
static bool list_param(reader *r, kiln_model *model, int index, stretches *out)
{
    const kiln_block *block = &((const kiln_darknet *)model->description)->blocks.items[index];
    if (block->kind == KILN_BLOCK_CONSTANT) return true;
    kiln_param *param = &model->params.list.items[index];
    const bool outputs_last =
        block->order == KILN_OUTPUTS_LAST || (block->order == KILN_OUTPUTS_LAST_IF_OLD && r->old);
    kiln_view rest = kiln_params_view(&model->params, model->params.host, index);
    while (rest.shape.dims[0]) {
        const stretch next = {*r, param, block->kind, outputs_last,
                              take_outputs(&rest, outputs_last, STRETCH_FLOATS)};
        if (!KILN_PUSH(out->list, next)) return false;
        r->offset += kiln_count(&next.rest) * (int64_t)sizeof(float);
    }
    param->loaded = true;
    return true;
}

static kiln_status read_layers(reader *r, kiln_model *model, const kiln_weights_match *match,
                               kiln_error *err)
{
    const int *first_param = ((const kiln_darknet *)model->description)->first_param;
    stretches all = {};
    bool listed = true;
    for (int layer = 0; layer < match->layers; layer++) {
        bool taken;
        const int64_t floats = kiln_weights_match_layer(model, match, layer, &taken);
        if (!taken) r->offset += floats * (int64_t)sizeof(float);
        for (int i = first_param[layer]; listed && taken && i < first_param[layer + 1]; i++)
            listed = list_param(r, model, i, &all);
    }
    const kiln_status status =
        listed ? read_stretches(&all, r->offset, err) : kiln_out_of_memory(err);
    free(all.list.items);
    return status;
}

static kiln_status read_model(reader *r, kiln_model *model, const kiln_model_options *options,
                              kiln_error *err)
{
    struct stat info;
    if (fstat(r->file, &info) != 0) return kiln_fail_errno(err, "read", r->path);
    if (!S_ISREG(info.st_mode))
        return kiln_fail(err, KILN_BAD_FILE, "%s is not a plain file, as weights must be", r->path);
    r->size = info.st_size;
    uint64_t seen;
    KILN_TRY(read_header(r, model, &seen, err));
    kiln_weights_match match;
    KILN_TRY(kiln_weights_match_size(model, options, r->path, r->offset, r->size, &match, err));
    KILN_TRY(read_layers(r, model, &match, err));
    if (options->policy == KILN_WEIGHTS_START)
        kiln_weights_match_report(model, &match, r->path, &options->notices);
    /* Another network's count says nothing about this one. */
    if (match.layers == model->info.layers && !match.classes && !match.longer)
        model->images_seen = seen;
    return KILN_OK;
}

kiln_status kiln_darknet_read_weights(kiln_model *model, const char *path,
                                      const kiln_model_options *options, kiln_error *err)
{
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    reader r = {path, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (r.file < 0) return kiln_fail_errno(err, "open", path);
    const kiln_status status = read_model(&r, model, options, err);
    close(r.file);
    return status;
}

static kiln_status write_param(const kiln_model *model, int index, staging *buffer, FILE *stream,
                               kiln_error *err)
{
    const kiln_block *block = &((const kiln_darknet *)model->description)->blocks.items[index];
    if (block->kind == KILN_BLOCK_CONSTANT) return KILN_OK;
    kiln_view rest = kiln_params_view(&model->params, model->params.host, index);
    for (piece next; rest.shape.dims[0];) {
        if (!take_piece(&rest, block->order == KILN_OUTPUTS_LAST, buffer, &next))
            return kiln_out_of_memory(err);
        kiln_view_copy(&next.filed, &next.stored);
        if (!all_finite(buffer->items, next.floats))
            return kiln_fail(err, KILN_NOT_FINITE, "%s is not finite, so the model was not saved",
                             model->params.list.items[index].name);
        fwrite(buffer->items, sizeof(float), next.floats, stream);
    }
    return KILN_OK;
}

kiln_status kiln_darknet_write_weights(const kiln_model *model, FILE *stream, kiln_error *err)
{
    return kiln_darknet_write_layers(model, model->info.layers, stream, err);
}

kiln_status kiln_darknet_write_layers(const kiln_model *model, int layers, FILE *stream,
                                      kiln_error *err)
{
    const int count = ((const kiln_darknet *)model->description)->first_param[layers];
    const int32_t version[] = {0, 2, 5};
    fwrite(version, sizeof version, 1, stream);
    fwrite(&model->images_seen, sizeof model->images_seen, 1, stream);
    staging buffer = {};
    kiln_status status = KILN_OK;
    for (int i = 0; !status && i < count; i++)
        status = write_param(model, i, &buffer, stream, err);
    free(buffer.items);
    return status;
}
