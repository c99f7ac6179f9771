#include "data/image/codec.h"
#include "data/image/exif.h"

#include <png.h>
#include <string.h>

typedef struct source {
    const kiln_decoding *job;
    size_t position;
    kiln_error *err;
} source;

[[noreturn]] static void give_up(png_structp png, const char *reason)
{
    const source *from = png_get_error_ptr(png);
    kiln_error_set(from->err, "cannot decode the PNG (%s)", reason);
    png_longjmp(png, 1);
}

/* libpng's warnings are about chunks that do not change the pixels. */
static void ignore_warning(png_structp, const char *)
{
}

static void read_bytes(png_structp png, png_bytep to, size_t count)
{
    source *from = png_get_io_ptr(png);
    if (count > from->job->size - from->position) {
        kiln_error_set(from->err, "the PNG is cut short after %zu bytes", from->job->size);
        png_longjmp(png, 1);
    }
    memcpy(to, from->job->bytes + from->position, count);
    from->position += count;
}

static void read_rgb(png_structp png, png_infop info, const kiln_image *image)
{
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < (size_t)image->height; y++)
            png_read_row(png, image->pixels + y * image->width * 3, nullptr);
}

static kiln_status decode(png_structp png, png_infop info, kiln_decoding *job, kiln_error *err)
{
    if (setjmp(png_jmpbuf(png))) return KILN_BAD_FILE;
    png_read_info(png, info);
    png_uint_32 exif_size;
    png_bytep exif;
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        job->orientation = kiln_exif_orientation(exif, exif_size);
    KILN_TRY(kiln_decoding_begin(job, png_get_image_width(png, info),
                                 png_get_image_height(png, info), err));
    if (!job->size_only) read_rgb(png, info, &job->image);
    return KILN_OK;
}

kiln_status kiln_decode_png(kiln_decoding *job, kiln_error *err)
{
    source from = {.job = job, .err = err};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &from, give_up, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &from, read_bytes);
    const kiln_status status = info ? decode(png, info, job, err) : kiln_out_of_memory(err);
    png_destroy_read_struct(&png, &info, nullptr);
    return status;
}
