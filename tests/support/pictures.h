/* Makes image files for tests, in the scratch folder. */
#pragma once

#include "support/check.h"

#include <kiln/dataset.h>
#include <kiln/image.h>

/* Smooth colours that differ from seed to seed and have no symmetry. The caller frees it. */
kiln_image test_picture(int width, int height, uint32_t seed);

/* Black, but for a rectangle under the label that is red, green or blue by its class. Moves the
 * label's edges onto those of the pixels. The caller frees the picture. */
kiln_image test_rectangle(int width, int height, kiln_label *label);

typedef struct test_jpeg_style {
    bool progressive, grey, cmyk;
    int orientation; /* EXIF's; 0 for none */
} test_jpeg_style;

kiln_path test_write_jpeg(const char *name, const kiln_image *image, test_jpeg_style style);
kiln_path test_write_png(const char *name, const kiln_image *image);

/* test_picture() as a PNG, whatever the name's extension. */
kiln_path test_write_picture(const char *name, int width, int height, uint32_t seed);

typedef struct test_exif {
    uint8_t bytes[32]; /* "Exif\0\0", then a TIFF structure */
} test_exif;

test_exif test_exif_block(int orientation);
