#include "data/image/codec.h"
#include "data/image/exif.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

typedef struct decoder {
    struct jpeg_decompress_struct jpeg; /* first, as libjpeg's callbacks are given its address */
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    bool ran_out;
    const kiln_decoding *job;
    kiln_error *err;
} decoder;

[[noreturn]] static void give_up(j_common_ptr jpeg)
{
    decoder *self = (decoder *)jpeg;
    char reason[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, reason);
    if (self->ran_out)
        kiln_error_set(self->err, "the JPEG is cut short after %zu bytes", self->job->size);
    else
        kiln_error_set(self->err, "cannot decode the JPEG (%s)", reason);
    longjmp(self->escape, 1);
}

/* Cameras leave a few stray bytes, or any number of zeros, before a marker. More than that after a
 * scan means that decoding lost its place and finished early. */
static bool skipped_only_padding(const decoder *self)
{
    enum { STRAY = 16 };
    const size_t skipped = (size_t)self->errors.msg_parm.i[0];
    if (self->jpeg.input_scan_number == 0 || skipped <= STRAY || self->ran_out) return true;
    /* The source has moved past the skipped bytes, but not yet past the marker. */
    const size_t end = self->job->size - self->jpeg.src->bytes_in_buffer;
    for (size_t at = end - KILN_MIN(skipped - STRAY, end); at < end; at++)
        if (self->job->bytes[at] != 0) return false;
    return true;
}

/* libjpeg only warns of lost data, and paints what is missing grey. */
static void judge_warning(j_common_ptr jpeg, int level)
{
    decoder *self = (decoder *)jpeg;
    if (level >= 0) return;
    switch (jpeg->err->msg_code) {
    case JWRN_JFIF_MAJOR:
    case JWRN_ADOBE_XFORM:
    case JWRN_NOT_SEQUENTIAL: return;
    case JWRN_EXTRANEOUS_DATA:
        if (skipped_only_padding(self)) return;
        break;
    case JWRN_JPEG_EOF:
        /* A single scan that lacks just the end marker is whole; if not, another warning comes. */
        self->ran_out = true;
        if (self->jpeg.output_scan_number > 0 && !self->jpeg.arith_code) return;
        break;
    default: break;
    }
    give_up(jpeg);
}

static int orientation_of(const struct jpeg_decompress_struct *jpeg)
{
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length >= 6 && memcmp(marker->data, "Exif\0", 6) == 0)
            return kiln_exif_orientation(marker->data, marker->data_length);
    return 0;
}

static void read_rgb(struct jpeg_decompress_struct *jpeg, const kiln_image *image)
{
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW rows[16];
        const size_t first = jpeg->output_scanline;
        const size_t count = KILN_MIN((size_t)KILN_LENGTH(rows), image->height - first);
        for (size_t i = 0; i < count; i++)
            rows[i] = image->pixels + (first + i) * image->width * 3;
        jpeg_read_scanlines(jpeg, rows, (JDIMENSION)count);
    }
}

/* Inks are stored inverted, as Photoshop has always written them. */
static void read_cmyk(struct jpeg_decompress_struct *jpeg, const kiln_image *image)
{
    JSAMPARRAY row =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1);
    uint8_t *rgb = image->pixels;
    while (jpeg->output_scanline < jpeg->output_height) {
        jpeg_read_scanlines(jpeg, row, 1);
        const JSAMPLE *inks = row[0];
        for (int x = 0; x < image->width; x++, inks += 4)
            for (int channel = 0; channel < 3; channel++)
                *rgb++ = (uint8_t)((inks[channel] * inks[3] + 127) / 255);
    }
}

static kiln_status decode(decoder *self, kiln_decoding *job)
{
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    if (setjmp(self->escape))
        return self->errors.msg_code == JERR_OUT_OF_MEMORY ? KILN_NO_MEMORY : KILN_BAD_FILE;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, job->bytes, job->size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    job->orientation = orientation_of(jpeg);
    KILN_TRY(kiln_decoding_begin(job, jpeg->image_width, jpeg->image_height, self->err));
    if (job->size_only) return KILN_OK;

    jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    (jpeg->out_color_space == JCS_CMYK ? read_cmyk : read_rgb)(jpeg, &job->image);
    jpeg_finish_decompress(jpeg);
    return KILN_OK;
}

kiln_status kiln_decode_jpeg(kiln_decoding *job, kiln_error *err)
{
    decoder self = {.job = job, .err = err};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = give_up;
    self.errors.emit_message = judge_warning;
    const kiln_status status = decode(&self, job);
    jpeg_destroy_decompress(&self.jpeg);
    return status;
}
