/* Decodes a sequence of image files on background threads, a bounded way ahead of the caller. */
#pragma once

#include <kiln/image.h>

typedef struct kiln_reader kiln_reader;

/* Gives the path of image number `index`, or NULL for an empty image. Any thread may call it, in
 * any order. */
typedef const char *(*kiln_path_source)(void *context, size_t index);

/* Holds at most `ahead` decoded images, and fewer if they are very large. */
kiln_status kiln_reader_start(kiln_path_source source, void *context, size_t count, int threads,
                              int ahead, kiln_reader **out, kiln_error *err);

/* Waits for the next image in order, which the caller then frees. A failure is that image's alone,
 * and the next call goes on to the one after it. */
kiln_status kiln_reader_next(kiln_reader *reader, kiln_image *out, kiln_error *err);

void kiln_reader_free(kiln_reader *reader);
