/* The rarer image formats. */
#include "data/ffmpeg/converter.h"
#include "data/image/codec.h"

#include <string.h>

/* Corrupt pixels are reported only in strict mode, but that would also refuse a TIFF for any tag
 * that FFmpeg does not know. So it starts here, between the tags and the pixels. */
static int begin_pixels(AVCodecContext *context, AVFrame *frame, int flags)
{
    const kiln_ffmpeg *av = context->opaque;
    context->err_recognition = AV_EF_EXPLODE;
    return av->avcodec_default_get_buffer2(context, frame, flags);
}

/* Returns FFmpeg's error code. */
static int read_frame(const kiln_ffmpeg *av, const AVCodec *codec, const kiln_decoding *job,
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
        code = av->avcodec_open2(context, codec, nullptr);
    }
    if (code >= 0) code = av->avcodec_send_packet(context, packet);
    if (code >= 0) code = av->avcodec_receive_frame(context, frame);
    av->av_packet_free(&packet);
    av->avcodec_free_context(&context);
    return code;
}

static kiln_status take_pixels(const kiln_ffmpeg *av, const AVFrame *frame, kiln_decoding *job,
                               kiln_error *err)
{
    KILN_TRY(kiln_decoding_begin(job, frame->width, frame->height, err));
    if (job->size_only) return KILN_OK;
    kiln_converter converter = {av, SWS_BILINEAR | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT};
    const kiln_status status = kiln_convert_to_image(&converter, frame, &job->image, err);
    kiln_converter_release(&converter);
    return status;
}

kiln_status kiln_decode_ffmpeg(kiln_decoding *job, const char *name, kiln_error *err)
{
    kiln_ffmpeg av;
    if (kiln_ffmpeg_load(KILN_FFMPEG_FOR_IMAGES, &av, err)) {
        kiln_error_prefix(err, "unlike JPEG and PNG, ");
        return KILN_UNSUPPORTED;
    }
    const AVCodec *codec = av.avcodec_find_decoder_by_name(name);
    if (!codec) return kiln_fail(err, KILN_UNSUPPORTED, "this FFmpeg has no %s decoder", name);
    AVFrame *frame = av.av_frame_alloc();
    const int code = frame ? read_frame(&av, codec, job, frame) : AVERROR(ENOMEM);
    const kiln_status status =
        code >= 0 ? take_pixels(&av, frame, job, err)
                  : kiln_fail(err, code == AVERROR(ENOMEM) ? KILN_NO_MEMORY : KILN_BAD_FILE,
                              "the %s image is cut short, corrupt, too large or of a rare kind "
                              "(FFmpeg: %s)",
                              name, kiln_ffmpeg_explain(&av, code).text);
    av.av_frame_free(&frame);
    return status;
}
