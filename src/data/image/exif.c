#include "data/image/exif.h"

#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

/* A number in the first directory, or 0. */
static int read_tag(const uint8_t *bytes, size_t size, ExifTag tag)
{
    enum { SIGNATURE = 6, HEADER = 8, DIRECTORY = 2048 };
    uint8_t block[SIGNATURE + HEADER + DIRECTORY] = "Exif";
    if (size >= SIGNATURE && memcmp(bytes, block, SIGNATURE) == 0) {
        bytes += SIGNATURE;
        size -= SIGNATURE;
    }
    if (size < HEADER) return 0;
    const ExifByteOrder order = bytes[0] == 'I' ? EXIF_BYTE_ORDER_INTEL : EXIF_BYTE_ORDER_MOTOROLA;
    const size_t first = exif_get_long(bytes + 4, order);
    if (first >= size) return 0;

    /* libexif sees only 64 KiB, and a TIFF file's first directory may follow its pixels. A single
     * number lies within that directory, so it alone is moved up behind the header. */
    const size_t length = KILN_MIN(size - first, (size_t)DIRECTORY);
    memcpy(block + SIGNATURE, bytes, 4);
    exif_set_long(block + SIGNATURE + 4, order, HEADER);
    memcpy(block + SIGNATURE + HEADER, bytes + first, length);

    ExifData *data = exif_data_new();
    if (!data) return 0;
    exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
    exif_data_load_data(data, block, sizeof block);
    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], tag);
    int value = 0;
    if (entry && entry->data && entry->size == 2) value = exif_get_short(entry->data, order);
    if (entry && entry->data && entry->size == 4) value = (int)exif_get_long(entry->data, order);
    exif_data_unref(data);
    return value;
}

int kiln_exif_orientation(const uint8_t *bytes, size_t size)
{
    const int value = read_tag(bytes, size, EXIF_TAG_ORIENTATION);
    return value >= 1 && value <= 8 ? value : 0;
}

bool kiln_tiff_is_jpeg_or_ycbcr(const uint8_t *bytes, size_t size)
{
    enum { OLD_JPEG = 6, JPEG = 7, YCBCR = 6 };
    const int compression = read_tag(bytes, size, EXIF_TAG_COMPRESSION);
    const int colours = read_tag(bytes, size, EXIF_TAG_PHOTOMETRIC_INTERPRETATION);
    return compression == OLD_JPEG || compression == JPEG || colours == YCBCR;
}

int kiln_webp_orientation(const uint8_t *bytes, size_t size)
{
    for (size_t at = 12; at + 8 <= size;) {
        const size_t length = exif_get_long(bytes + at + 4, EXIF_BYTE_ORDER_INTEL);
        if (memcmp(bytes + at, "EXIF", 4) == 0)
            return kiln_exif_orientation(bytes + at + 8, KILN_MIN(length, size - at - 8));
        at += 8 + length + length % 2;
    }
    return 0;
}

kiln_status kiln_turn_upright(kiln_image *image, int orientation, kiln_error *err)
{
    if (orientation <= 1) return KILN_OK;
    const bool transposed = orientation >= 5;
    const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    const bool from_bottom =
        orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    kiln_image upright = {transposed ? image->height : image->width,
                          transposed ? image->width : image->height};
    if (image->pixels) {
        const ptrdiff_t pitch = (ptrdiff_t)image->width * 3;
        upright.pixels = malloc((size_t)pitch * image->height);
        if (!upright.pixels) return kiln_out_of_memory(err);
        const uint8_t *corner = image->pixels + (from_right ? pitch - 3 : 0) +
                                (from_bottom ? pitch * (image->height - 1) : 0);
        const ptrdiff_t across = from_right ? -3 : 3, down = from_bottom ? -pitch : pitch;
        const ptrdiff_t x_step = transposed ? down : across, y_step = transposed ? across : down;

        /* Strips keep the stored rows that a transposition reads in the cache. */
        enum { STRIP = 64 };
        for (ptrdiff_t left = 0; left < upright.width; left += STRIP)
            for (ptrdiff_t y = 0; y < upright.height; y++)
                for (ptrdiff_t x = left; x < KILN_MIN(left + STRIP, upright.width); x++)
                    memcpy(upright.pixels + (y * upright.width + x) * 3,
                           corner + x * x_step + y * y_step, 3);
        free(image->pixels);
    }
    *image = upright;
    return KILN_OK;
}
