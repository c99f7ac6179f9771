/* Pictures in host memory. */
#ifndef KILN_IMAGE_H
#define KILN_IMAGE_H

#include <kiln/types.h>

/* Rows of width * 3 bytes (R, G, B) from the top, with no gap between rows. */
typedef struct kiln_image {
    int width, height;
    uint8_t *pixels;
} kiln_image;

enum { KILN_MAX_IMAGE_PIXELS = 1 << 28 };

/* Decodes a file, recognised by its content, and turns it upright as its EXIF data says.
 * Alpha and colour profiles are ignored. A cut or corrupt file is KILN_BAD_FILE; one with too many
 * pixels, or in a format that needs FFmpeg where there is none, is KILN_UNSUPPORTED.
 * Any thread may call this.
 * The caller frees *out with kiln_image_free(). */
KILN_API kiln_status kiln_image_read(const char *path, kiln_image *out, kiln_error *err);

KILN_API void kiln_image_free(kiln_image *image);

#endif
