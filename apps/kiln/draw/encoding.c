#include "draw/encoding.h"

#include <jpeglib.h>
#include <png.h>
#include <setjmp.h>
#include <zlib.h>

enum { JPEG_QUALITY = 92 };

void *surface_row(cairo_surface_t *surface, size_t y)
{
    return cairo_image_surface_get_data(surface) + y * cairo_image_surface_get_stride(surface);
}

static void leave_encoder(j_common_ptr encoder)
{
    longjmp(*(jmp_buf *)encoder->client_data, 1);
}

/* Apart from its caller, whose variables setjmp() would leave undefined. */
static bool encode_jpeg(j_compress_ptr encoder, cairo_surface_t *surface, FILE *stream)
{
    if (setjmp(*(jmp_buf *)encoder->client_data)) return false;
    jpeg_create_compress(encoder);
    jpeg_stdio_dest(encoder, stream);
    encoder->image_width = cairo_image_surface_get_width(surface);
    encoder->image_height = cairo_image_surface_get_height(surface);
    encoder->input_components = 4;
    encoder->in_color_space =
        __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? JCS_EXT_BGRX : JCS_EXT_XRGB;
    jpeg_set_defaults(encoder);
    jpeg_set_quality(encoder, JPEG_QUALITY, TRUE);
    /* Colour at full resolution keeps thin lines and small text sharp. */
    encoder->comp_info[0].h_samp_factor = encoder->comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(encoder, TRUE);
    while (encoder->next_scanline < encoder->image_height) {
        JSAMPROW row = surface_row(surface, encoder->next_scanline);
        jpeg_write_scanlines(encoder, &row, 1);
    }
    jpeg_finish_compress(encoder);
    return true;
}

bool write_jpeg(cairo_surface_t *surface, FILE *stream)
{
    jmp_buf on_error;
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors),
                                           .client_data = &on_error};
    errors.error_exit = leave_encoder;
    const bool encoded = encode_jpeg(&encoder, surface, stream);
    jpeg_destroy_compress(&encoder);
    return encoded;
}

[[noreturn]] static void leave_quietly(png_structp png, const char *)
{
    png_longjmp(png, 1);
}

/* cairo's own writer has no settings, and libpng's defaults take seconds for a photograph. */
static bool encode_png(png_structp png, png_infop info, cairo_surface_t *surface, FILE *stream)
{
    if (setjmp(png_jmpbuf(png))) return false;
    const size_t height = cairo_image_surface_get_height(surface);
    png_init_io(png, stream);
    png_set_filter(png, 0, PNG_FILTER_UP);
    png_set_compression_strategy(png, Z_RLE);
    png_set_IHDR(png, info, cairo_image_surface_get_width(surface), height, 8, PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    const bool reversed = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    if (reversed) png_set_bgr(png);
    png_set_filler(png, 0, reversed ? PNG_FILLER_AFTER : PNG_FILLER_BEFORE);
    for (size_t y = 0; y < height; y++)
        png_write_row(png, surface_row(surface, y));
    png_write_end(png, nullptr);
    return true;
}

bool write_png(cairo_surface_t *surface, FILE *stream)
{
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, leave_quietly, nullptr);
    png_infop info = png_create_info_struct(png);
    const bool encoded = info && encode_png(png, info, surface, stream);
    png_destroy_write_struct(&png, &info);
    return encoded;
}
