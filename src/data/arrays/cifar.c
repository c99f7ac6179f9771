/* CIFAR's binary files: records of one label byte, or a coarse and a fine one, and three planes. */
#include "base/file.h"
#include "base/list.h"
#include "data/arrays/upload.h"

#include <kiln/readers.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 32, IMAGE_BYTES = 3 * SIDE * SIDE };

typedef struct records {
    KILN_LIST(uint8_t) pixels, labels;
} records;

static kiln_status append(records *r, const uint8_t *bytes, size_t size, int classes,
                          kiln_error *err)
{
    const size_t label_bytes = classes == 10 ? 1 : 2, each = label_bytes + IMAGE_BYTES;
    if (!size || size % each)
        return kiln_fail(err, KILN_BAD_FILE,
                         "its %zu bytes are not whole records of CIFAR-%d, which have %zu", size,
                         classes == 10 ? 10 : 100, each);
    if (!KILN_RESERVE(r->pixels, r->pixels.count + size)) return kiln_out_of_memory(err);
    for (size_t at = 0; at < size; at += each) {
        const uint8_t label = bytes[at + (classes == 100)];
        if (label >= classes)
            return kiln_fail(err, KILN_BAD_FILE,
                             "record %zu has the label %d, but there are %d classes", at / each + 1,
                             label, classes);
        if (!KILN_PUSH(r->labels, label)) return kiln_out_of_memory(err);
        memcpy(r->pixels.items + r->pixels.count, bytes + at + label_bytes, IMAGE_BYTES);
        r->pixels.count += IMAGE_BYTES;
    }
    return KILN_OK;
}

static kiln_status read_file(records *r, const char *path, int classes, kiln_error *err)
{
    char *bytes;
    size_t size;
    KILN_TRY(kiln_file_read(path, &bytes, &size, err));
    const kiln_status status = append(r, (const uint8_t *)bytes, size, classes, err);
    if (status) kiln_error_prefix(err, "%s: ", path);
    free(bytes);
    return status;
}

kiln_status kiln_read_cifar(const char *const *paths, int count, int classes, kiln_device *device,
                            kiln_tensor **images, kiln_tensor **labels, kiln_error *err)
{
    *images = *labels = nullptr;
    if (count < 1 || (classes != 10 && classes != 20 && classes != 100))
        return kiln_fail(err, KILN_INVALID,
                         "CIFAR needs a file or more, and 10, 20 or 100 classes");
    records r = {};
    kiln_status status = KILN_OK;
    for (int i = 0; i < count && !status; i++)
        status = read_file(&r, paths[i], classes, err);
    const int64_t samples = (int64_t)r.labels.count;
    if (!status)
        status = kiln_upload(device, KILN_U8, KILN_SHAPE(samples, 3, SIDE, SIDE), r.pixels.items,
                             images, err);
    if (!status)
        status = kiln_upload(device, KILN_U8, KILN_SHAPE(samples), r.labels.items, labels, err);
    if (status) {
        kiln_tensor_free(*images);
        *images = nullptr;
    }
    free(r.pixels.items);
    free(r.labels.items);
    return status;
}
