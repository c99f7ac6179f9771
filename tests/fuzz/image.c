/* Fuzzes format detection, EXIF and the use of the codec libraries. */
#include "data/image/codec.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    enum { MOST_PIXELS = 1 << 18 }; /* larger images only slow the search */
    kiln_error err;
    kiln_decoding header = {bytes, size, .size_only = true}, whole = {bytes, size};
    if (kiln_decode(&header, &err) || header.image.width * header.image.height > MOST_PIXELS)
        return 0;
    if (kiln_decode(&whole, &err) == KILN_OK &&
        (whole.image.width != header.image.width || whole.image.height != header.image.height))
        abort();
    kiln_image_free(&whole.image);
    return 0;
}
