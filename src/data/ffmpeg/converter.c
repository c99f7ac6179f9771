#include "data/ffmpeg/converter.h"

#include <string.h>

static kiln_pixel_layout layout_of(const AVFrame *frame)
{
    return (kiln_pixel_layout){frame->width, frame->height, frame->format, frame->colorspace,
                               frame->color_range};
}

/* Left alone, swscale takes all YUV for BT.601, which shifts the colours of HD video. */
static void follow_colours(const kiln_converter *c, const AVFrame *from, const AVFrame *to)
{
    int *from_table, *to_table, from_full, to_full, brightness, contrast, saturation;
    if (c->av->sws_getColorspaceDetails(c->scaler, &from_table, &from_full, &to_table, &to_full,
                                        &brightness, &contrast, &saturation) < 0)
        return;
    const int *table = c->av->sws_getCoefficients((from == c->rgb ? to : from)->colorspace);
    c->av->sws_setColorspaceDetails(c->scaler, table,
                                    from_full || from->color_range == AVCOL_RANGE_JPEG, table,
                                    to_full, brightness, contrast, saturation);
}

static kiln_status convert(kiln_converter *c, const AVFrame *from, AVFrame *to, kiln_error *err)
{
    const kiln_pixel_layout layouts[2] = {layout_of(from), layout_of(to)};
    if (!c->scaler || memcmp(layouts, c->layouts, sizeof layouts) != 0) {
        c->av->sws_freeContext(c->scaler);
        c->scaler =
            c->av->sws_getContext(from->width, from->height, from->format, to->width, to->height,
                                  to->format, c->flags, nullptr, nullptr, nullptr);
        if (!c->scaler)
            return kiln_fail(err, KILN_UNSUPPORTED, "FFmpeg cannot convert these pixels");
        memcpy(c->layouts, layouts, sizeof layouts);
        follow_colours(c, from, to);
    }
    c->av->sws_scale(c->scaler, (const uint8_t *const *)from->data, from->linesize, 0, from->height,
                     to->data, to->linesize);
    return KILN_OK;
}

static kiln_status fit_rgb(kiln_converter *c, const kiln_image *image, kiln_error *err)
{
    if (c->rgb && c->rgb->width == image->width && c->rgb->height == image->height) return KILN_OK;
    c->av->av_frame_free(&c->rgb);
    c->rgb = c->av->av_frame_alloc();
    if (!c->rgb) return kiln_out_of_memory(err);
    /* The vector code takes whole groups of pixels, and leaves out a group that does not fit. */
    c->rgb->width = KILN_ROUND_UP(image->width, 16);
    c->rgb->height = image->height;
    c->rgb->format = AV_PIX_FMT_RGB24;
    if (c->av->av_frame_get_buffer(c->rgb, 0) < 0) {
        c->av->av_frame_free(&c->rgb);
        return kiln_out_of_memory(err);
    }
    c->rgb->width = image->width;
    return KILN_OK;
}

static void copy_rows(uint8_t *to, ptrdiff_t to_pitch, const uint8_t *from, ptrdiff_t from_pitch,
                      const kiln_image *size)
{
    for (int y = 0; y < size->height; y++)
        memcpy(to + y * to_pitch, from + y * from_pitch, (size_t)size->width * 3);
}

kiln_status kiln_convert_to_image(kiln_converter *c, const AVFrame *from, const kiln_image *to,
                                  kiln_error *err)
{
    KILN_TRY(fit_rgb(c, to, err));
    KILN_TRY(convert(c, from, c->rgb, err));
    copy_rows(to->pixels, to->width * 3, c->rgb->data[0], c->rgb->linesize[0], to);
    return KILN_OK;
}

kiln_status kiln_convert_to_frame(kiln_converter *c, const kiln_image *from, AVFrame *to,
                                  kiln_error *err)
{
    KILN_TRY(fit_rgb(c, from, err));
    copy_rows(c->rgb->data[0], c->rgb->linesize[0], from->pixels, from->width * 3, from);
    return convert(c, c->rgb, to, err);
}

void kiln_converter_release(kiln_converter *c)
{
    if (c->scaler) c->av->sws_freeContext(c->scaler);
    if (c->rgb) c->av->av_frame_free(&c->rgb);
    c->scaler = nullptr;
}
