/* The rarer formats. FFmpeg brings in dozens of libraries, so it is loaded only on need. */
#include "data/image/codec.h"

#ifdef KILN_FFMPEG_IMAGES

#include <dlfcn.h>
#include <libavcodec/avcodec.h>
#include <libswscale/swscale.h>
#include <string.h>

#define FUNCTIONS(X)                                                                               \
    X(avcodec, avcodec_find_decoder_by_name)                                                       \
    X(avcodec, avcodec_alloc_context3)                                                             \
    X(avcodec, avcodec_open2)                                                                      \
    X(avcodec, avcodec_default_get_buffer2)                                                        \
    X(avcodec, avcodec_send_packet)                                                                \
    X(avcodec, avcodec_receive_frame)                                                              \
    X(avcodec, avcodec_free_context)                                                               \
    X(avcodec, av_packet_alloc)                                                                    \
    X(avcodec, av_new_packet)                                                                      \
    X(avcodec, av_packet_free)                                                                     \
    X(avcodec, av_frame_alloc)                                                                     \
    X(avcodec, av_frame_get_buffer)                                                                \
    X(avcodec, av_frame_free)                                                                      \
    X(avcodec, av_strerror)                                                                        \
    X(swscale, sws_getContext)                                                                     \
    X(swscale, sws_scale)                                                                          \
    X(swscale, sws_freeContext)

typedef struct ffmpeg {
    void *avcodec, *swscale;
#define DECLARE(library, name) __typeof__(name) *(name);
    FUNCTIONS(DECLARE)
} ffmpeg;

/* The libraries stay in memory, so only the first call is slow. */
static bool load(ffmpeg *av)
{
    const int flags = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;
    av->avcodec = dlopen("libavcodec.so." AV_STRINGIFY(LIBAVCODEC_VERSION_MAJOR), flags);
    if (!av->avcodec) return false;
    av->swscale = dlopen("libswscale.so." AV_STRINGIFY(LIBSWSCALE_VERSION_MAJOR), flags);
    if (!av->swscale) return false;
#define FIND(library, name) &&(av->name = dlsym(av->library, #name))
    return true FUNCTIONS(FIND);
}

/* Corrupt pixels are reported only in strict mode, but that would also refuse a TIFF for any tag
 * that FFmpeg does not know. So it starts here, between the tags and the pixels. */
static int begin_pixels(AVCodecContext *context, AVFrame *frame, int flags)
{
    context->err_recognition = AV_EF_EXPLODE;
    return ((const ffmpeg *)context->opaque)->avcodec_default_get_buffer2(context, frame, flags);
}

/* Returns FFmpeg's error code. */
static int read_frame(const ffmpeg *av, const AVCodec *codec, const kiln_decoding *job,
                      AVFrame *frame)
{
    AVCodecContext *context = av->avcodec_alloc_context3(codec);
    AVPacket *packet = av->av_packet_alloc();
    int code = context && packet && job->size < INT_MAX ? av->av_new_packet(packet, (int)job->size)
                                                        : AVERROR(ENOMEM);
    if (code >= 0) {
        memcpy(packet->data, job->bytes, job->size);
        context->log_level_offset = AV_LOG_MAX_OFFSET; /* silent, without the global log level */
        context->opaque = (void *)av;
        context->get_buffer2 = begin_pixels;
        context->max_pixels = KILN_MAX_IMAGE_PIXELS;
        code = av->avcodec_open2(context, codec, NULL);
    }
    if (code >= 0) code = av->avcodec_send_packet(context, packet);
    if (code >= 0) code = av->avcodec_receive_frame(context, frame);
    av->av_packet_free(&packet);
    av->avcodec_free_context(&context);
    return code;
}

/* Goes through a padded frame, as swscale may write past the end of a row. */
static kiln_status convert(const ffmpeg *av, const AVFrame *frame, AVFrame *rgb,
                           const kiln_image *image, kiln_error *err)
{
    rgb->width = frame->width;
    rgb->height = frame->height;
    rgb->format = AV_PIX_FMT_RGB24;
    if (av->av_frame_get_buffer(rgb, 0) < 0) return kiln_out_of_memory(err);
    struct SwsContext *scaler = av->sws_getContext(
        frame->width, frame->height, frame->format, rgb->width, rgb->height, rgb->format,
        SWS_BILINEAR | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT, NULL, NULL, NULL);
    if (!scaler) return kiln_fail(err, KILN_UNSUPPORTED, "FFmpeg cannot turn its pixels into RGB");
    av->sws_scale(scaler, (const uint8_t *const *)frame->data, frame->linesize, 0, frame->height,
                  rgb->data, rgb->linesize);
    av->sws_freeContext(scaler);
    const size_t pitch = (size_t)image->width * 3;
    for (ptrdiff_t y = 0; y < image->height; y++)
        memcpy(image->pixels + y * pitch, rgb->data[0] + y * rgb->linesize[0], pitch);
    return KILN_OK;
}

static kiln_status decode(const ffmpeg *av, kiln_decoding *job, const char *name, kiln_error *err)
{
    const AVCodec *codec = av->avcodec_find_decoder_by_name(name);
    if (!codec) return kiln_fail(err, KILN_UNSUPPORTED, "this FFmpeg has no %s decoder", name);
    AVFrame *frame = av->av_frame_alloc(), *rgb = av->av_frame_alloc();
    const int code = frame && rgb ? read_frame(av, codec, job, frame) : AVERROR(ENOMEM);
    kiln_status status;
    if (code < 0) {
        char reason[AV_ERROR_MAX_STRING_SIZE];
        av->av_strerror(code, reason, sizeof reason);
        status = kiln_fail(err, code == AVERROR(ENOMEM) ? KILN_NO_MEMORY : KILN_BAD_FILE,
                           "the %s image is cut short, corrupt, too large or of a rare kind "
                           "(FFmpeg: %s)",
                           name, reason);
    } else {
        status = kiln_decoding_begin(job, frame->width, frame->height, err);
        if (!status && !job->size_only) status = convert(av, frame, rgb, &job->image, err);
    }
    av->av_frame_free(&frame);
    av->av_frame_free(&rgb);
    return status;
}

kiln_status kiln_decode_ffmpeg(kiln_decoding *job, const char *codec, kiln_error *err)
{
    ffmpeg av = {0};
    const kiln_status status =
        load(&av) ? decode(&av, job, codec, err)
                  : kiln_fail(err, KILN_UNSUPPORTED,
                              "%s images need FFmpeg's libraries (%s); install them, or convert "
                              "the image to JPEG or PNG",
                              codec, dlerror());
    if (av.swscale) dlclose(av.swscale);
    if (av.avcodec) dlclose(av.avcodec);
    return status;
}

#else

kiln_status kiln_decode_ffmpeg(kiln_decoding *job, const char *codec, kiln_error *err)
{
    (void)job;
    return kiln_fail(err, KILN_UNSUPPORTED,
                     "%s images need FFmpeg, and Kiln was built without it; build it again with "
                     "libavcodec-dev and libswscale-dev, or convert the image to JPEG or PNG",
                     codec);
}

#endif
