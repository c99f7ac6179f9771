#include "data/batches.h"

#include "data/listing.h"

#include <kiln/dataset.h>
#include <stdlib.h>

enum { MOST_BATCH_PIXELS = 256 << 20 }; /* a batch of huge photos goes before it is full */

const char *kiln_sample_path(void *samples, size_t index)
{
    return ((const kiln_sample *)samples)[index].path;
}

const char *kiln_listed_path(void *strings, size_t index)
{
    return ((const kiln_strings *)strings)->items[index];
}

/* An unreadable image ends its batch, so that it is passed over in its turn. */
static kiln_status take_batch(const kiln_batch_walk *walk, kiln_reader *reader, kiln_image *images,
                              size_t *next, kiln_error *err)
{
    const int most = (int)KILN_MIN((size_t)walk->batch, walk->count - *next);
    kiln_error why;
    kiln_status read = KILN_OK;
    int count = 0;
    for (int64_t pixels = 0; count < most && pixels < MOST_BATCH_PIXELS; count++) {
        read = kiln_reader_next(reader, &images[count], &why);
        if (read) break;
        pixels += (int64_t)images[count].width * images[count].height;
    }
    const kiln_status status =
        count ? walk->visit(walk->context, *next, images, count, err) : KILN_OK;
    for (int i = 0; i < count; i++)
        kiln_image_free(&images[i]);
    *next += count;
    if (status || !read) return status;
    return walk->pass_over ? walk->pass_over(walk->context, (*next)++, &why, err)
                           : kiln_fail(err, read, "%s", why.message);
}

kiln_status kiln_walk_batches(const kiln_batch_walk *walk, kiln_error *err)
{
    if (!walk->count) return KILN_OK;
    kiln_image *images = calloc(walk->batch, sizeof *images);
    if (!images) return kiln_out_of_memory(err);
    const int threads = (int)KILN_MIN((size_t)walk->threads, walk->count);
    kiln_reader *reader = nullptr;
    kiln_status status = kiln_reader_start(walk->path_at, walk->paths, walk->count, threads,
                                           2 * KILN_MAX(walk->batch, threads), &reader, err);
    for (size_t next = 0; !status && next < walk->count;)
        status = take_batch(walk, reader, images, &next, err);
    kiln_reader_free(reader);
    free(images);
    return status;
}
