/* Changes the size and the pixel format of FFmpeg's frames. */
#pragma once

#include "data/ffmpeg/library.h"

#include <kiln/image.h>

typedef struct kiln_pixel_layout {
    int width, height;
    int format, colours, range; /* as in an AVFrame */
} kiln_pixel_layout;

/* Set the first two fields and zero the rest. */
typedef struct kiln_converter {
    const kiln_ffmpeg *av;
    int flags; /* swscale's */
    struct SwsContext *scaler;
    kiln_pixel_layout layouts[2]; /* from and to which the scaler converts */
    AVFrame *rgb;                 /* padded, as swscale may read and write past a row's end */
} kiln_converter;

/* These fill a destination that already has its size and its memory. */
kiln_status kiln_convert_to_image(kiln_converter *converter, const AVFrame *from,
                                  const kiln_image *to, kiln_error *err);
kiln_status kiln_convert_to_frame(kiln_converter *converter, const kiln_image *from, AVFrame *to,
                                  kiln_error *err);

void kiln_converter_release(kiln_converter *converter);
