#include "support/pictures.h"

#include "math/random.h"

#include <jpeglib.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

kiln_image test_picture(int width, int height, uint32_t seed)
{
    const kiln_image image = {width, height, malloc((size_t)width * height * 3)};
    assert_that(image.pixels, "out of memory");
    kiln_random random = kiln_random_stream(seed, KILN_FOR_SYNTHETIC_DATA, 0, 0);
    for (int channel = 0; channel < 3; channel++) {
        const int base = (int)kiln_random_below(&random, 60);
        const int across = 120 - 50 * channel, down = 30 + 60 * channel;
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++)
                image.pixels[((size_t)y * width + x) * 3 + channel] =
                    (uint8_t)(base + across * x / width + down * y / height);
    }
    return image;
}

test_exif test_exif_block(int orientation)
{
    test_exif block;
    memcpy(block.bytes, "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\0\0\0\0\0\0",
           sizeof block);
    block.bytes[25] = (uint8_t)orientation;
    return block;
}

kiln_path test_write_jpeg(const char *name, const kiln_image *image, test_jpeg_style style)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    unsigned char *bytes = nullptr;
    unsigned long size = 0;
    jpeg_mem_dest(&jpeg, &bytes, &size);
    jpeg.image_width = image->width;
    jpeg.image_height = image->height;
    jpeg.input_components = 4;
    jpeg.in_color_space = style.cmyk ? JCS_CMYK : JCS_EXT_RGBX;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 98, TRUE);
    if (style.grey) jpeg_set_colorspace(&jpeg, JCS_GRAYSCALE);
    if (style.progressive) jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    if (style.orientation)
        jpeg_write_marker(&jpeg, JPEG_APP0 + 1, test_exif_block(style.orientation).bytes,
                          sizeof(test_exif));

    /* Inverted inks with no black are R, G, B and 255. */
    JSAMPARRAY row = jpeg.mem->alloc_sarray((j_common_ptr)&jpeg, JPOOL_IMAGE, image->width * 4, 1);
    memset(row[0], 255, (size_t)image->width * 4);
    for (size_t y = 0; y < jpeg.image_height; y++) {
        for (size_t x = 0; x < jpeg.image_width; x++)
            memcpy(row[0] + x * 4, image->pixels + (y * image->width + x) * 3, 3);
        jpeg_write_scanlines(&jpeg, row, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    const kiln_path path = test_write_bytes(name, bytes, size);
    free(bytes);
    return path;
}

kiln_path test_write_png(const char *name, const kiln_image *image)
{
    const kiln_path path = test_scratch("%s", name);
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = image->width,
                     .height = image->height,
                     .format = PNG_FORMAT_RGB};
    assert_true(png_image_write_to_file(&png, path.text, 0, image->pixels, 0, nullptr));
    return path;
}

kiln_path test_write_picture(const char *name, int width, int height, uint32_t seed)
{
    kiln_image image = test_picture(width, height, seed);
    const kiln_path path = test_write_png(name, &image);
    kiln_image_free(&image);
    return path;
}

static void snap(float *centre, float *size, int length, int *edges)
{
    edges[0] = (int)lroundf((*centre - *size / 2) * (float)length);
    edges[1] = (int)lroundf((*centre + *size / 2) * (float)length);
    *centre = (float)(edges[0] + edges[1]) / (float)(2 * length);
    *size = (float)(edges[1] - edges[0]) / (float)length;
}

kiln_image test_rectangle(int width, int height, kiln_label *label)
{
    const kiln_image image = {width, height, calloc((size_t)width * height, 3)};
    assert_that(image.pixels, "out of memory");
    int columns[2], rows[2];
    snap(&label->x, &label->width, width, columns);
    snap(&label->y, &label->height, height, rows);
    for (int y = rows[0]; y < rows[1]; y++)
        for (int x = columns[0]; x < columns[1]; x++)
            image.pixels[3 * (y * width + x) + label->class_id] = 255;
    return image;
}
