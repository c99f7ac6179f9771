#include "base/file.h"
#include "data/image/codec.h"
#include "data/image/exif.h"

#include <stdlib.h>
#include <string.h>

kiln_status kiln_decoding_begin(kiln_decoding *job, int64_t width, int64_t height, kiln_error *err)
{
    if (width < 1 || height < 1) return kiln_fail(err, KILN_BAD_FILE, "the image has no pixels");
    if (width > KILN_MAX_IMAGE_PIXELS / height)
        return kiln_fail(err, KILN_UNSUPPORTED,
                         "%lldx%lld pixels are past the limit of %d an image", (long long)width,
                         (long long)height, KILN_MAX_IMAGE_PIXELS);
    job->image = (kiln_image){(int)width, (int)height};
    if (job->size_only) return KILN_OK;
    job->image.pixels = malloc((size_t)(width * height * 3));
    return job->image.pixels ? KILN_OK : kiln_out_of_memory(err);
}

static bool holds(const kiln_decoding *job, size_t at, const char *magic, size_t length)
{
    return job->size >= at + length && memcmp(job->bytes + at, magic, length) == 0;
}
#define HOLDS(job, at, magic) holds(job, at, magic, sizeof(magic) - 1)

static bool is_jpeg(const kiln_decoding *job)
{
    return HOLDS(job, 0, "\xff\xd8");
}

static bool is_png(const kiln_decoding *job)
{
    return HOLDS(job, 0, "\x89PNG");
}

static kiln_status decode_as_stored(kiln_decoding *job, kiln_error *err)
{
    if (is_jpeg(job)) return kiln_decode_jpeg(job, err);
    if (is_png(job)) return kiln_decode_png(job, err);
    if (HOLDS(job, 0, "BM")) return kiln_decode_ffmpeg(job, "bmp", err);
    if (HOLDS(job, 0, "P5") || HOLDS(job, 0, "P6")) return kiln_decode_ffmpeg(job, "ppm", err);
    if (HOLDS(job, 0, "II*\0") || HOLDS(job, 0, "MM\0*")) {
        /* FFmpeg reports success for these, but with the wrong pixels. */
        if (kiln_tiff_is_jpeg_or_ycbcr(job->bytes, job->size))
            return kiln_fail(err, KILN_UNSUPPORTED,
                             "this TIFF is JPEG-compressed or YCbCr; convert it to JPEG or PNG");
        job->orientation = kiln_exif_orientation(job->bytes, job->size);
        return kiln_decode_ffmpeg(job, "tiff", err);
    }
    if (HOLDS(job, 0, "RIFF") && HOLDS(job, 8, "WEBP")) {
        job->orientation = kiln_webp_orientation(job->bytes, job->size);
        return kiln_decode_ffmpeg(job, "webp", err);
    }
    if (HOLDS(job, 0, "GIF8") || HOLDS(job, 4, "ftyp"))
        return kiln_fail(err, KILN_UNSUPPORTED, "this is %s; convert it to JPEG or PNG",
                         job->bytes[0] == 'G' ? "a GIF" : "HEIC, AVIF or a video");
    if (HOLDS(job, 0, "version https://git-lfs"))
        return kiln_fail(err, KILN_BAD_FILE, "this is a Git LFS pointer; run `git lfs pull`");
    if (job->size == 0) return kiln_fail(err, KILN_BAD_FILE, "the file is empty");
    return kiln_fail(err, KILN_BAD_FILE, "this is not a JPEG, PNG, BMP, TIFF, WebP or PPM image");
}

kiln_status kiln_decode(kiln_decoding *job, kiln_error *err)
{
    KILN_TRY(decode_as_stored(job, err));
    return kiln_turn_upright(&job->image, job->orientation, err);
}

static kiln_status decode_file(const char *path, bool size_only, kiln_image *out, kiln_error *err)
{
    *out = (kiln_image){};
    char *bytes;
    size_t size;
    KILN_TRY(kiln_file_read(path, &bytes, &size, err));
    kiln_decoding job = {(const uint8_t *)bytes, size, size_only};
    const kiln_status status = kiln_decode(&job, err);
    free(bytes);
    if (status) {
        kiln_image_free(&job.image);
        kiln_error_prefix(err, "%s: ", path);
    }
    *out = job.image;
    return status;
}

kiln_status kiln_image_read(const char *path, kiln_image *out, kiln_error *err)
{
    return decode_file(path, false, out, err);
}

kiln_status kiln_image_measure(const char *path, kiln_image *out, kiln_error *err)
{
    uint8_t start[32768];
    FILE *file = fopen(path, "rbe");
    if (!file) return kiln_fail_errno(err, "open", path);
    kiln_decoding job = {start, fread(start, 1, sizeof start, file), .size_only = true};
    fclose(file);
    if ((is_jpeg(&job) || is_png(&job)) && kiln_decode(&job, nullptr) == KILN_OK) {
        *out = job.image;
        return KILN_OK;
    }
    return decode_file(path, true, out, err);
}

void kiln_image_free(kiln_image *image)
{
    if (!image) return;
    free(image->pixels);
    *image = (kiln_image){};
}
