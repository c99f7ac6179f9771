/* EXIF and TIFF tags. An orientation is 1 to 8, or 0 where a file does not give one. */
#pragma once

#include "base/error.h"

#include <kiln/image.h>

/* From a TIFF file or an EXIF block, which is the same thing with or without "Exif\0\0" first. */
int kiln_exif_orientation(const uint8_t *bytes, size_t size);

int kiln_webp_orientation(const uint8_t *bytes, size_t size);

bool kiln_tiff_is_jpeg_or_ycbcr(const uint8_t *bytes, size_t size);

/* Turns the image upright; only its size if it has no pixels. */
kiln_status kiln_turn_upright(kiln_image *image, int orientation, kiln_error *err);
