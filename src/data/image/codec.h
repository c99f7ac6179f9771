/* Turns the bytes of image files into pixels. */
#pragma once

#include "base/error.h"

#include <kiln/image.h>

/* One file on its way through a codec. Messages leave out the path, which the caller adds. */
typedef struct kiln_decoding {
    const uint8_t *bytes;
    size_t size;
    bool size_only;   /* the codec may stop once it knows the size and the orientation */
    kiln_image image; /* as stored; the caller frees it, also after a failure */
    int orientation;  /* EXIF's 1 to 8, or 0 if the file does not say */
} kiln_decoding;

/* Picks the codec by content, and leaves the image, or just its size, upright. */
kiln_status kiln_decode(kiln_decoding *job, kiln_error *err);

/* The upright size of a file's image, from as little of the file as its format allows. */
kiln_status kiln_image_measure(const char *path, kiln_image *out, kiln_error *err);

/* For codecs: checks and records the size and, unless only that is wanted, makes room. */
kiln_status kiln_decoding_begin(kiln_decoding *job, int64_t width, int64_t height, kiln_error *err);

kiln_status kiln_decode_jpeg(kiln_decoding *job, kiln_error *err);
kiln_status kiln_decode_png(kiln_decoding *job, kiln_error *err);

/* `name` is FFmpeg's name for the decoder. */
kiln_status kiln_decode_ffmpeg(kiln_decoding *job, const char *name, kiln_error *err);
