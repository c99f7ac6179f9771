/* Encodes images into a video file. */
#include "base/file.h"
#include "data/ffmpeg/converter.h"

#include <kiln/video.h>
#include <string.h>

/* The ticks divide into whole ones at the usual rates, NTSC's too, and MPEG-4 can count them. */
enum { TICKS = 60000, USUAL_RATE = 25, MOST_RATE = 1000, MPEG4_QUANTISER = 3 };

struct kiln_video_writer {
    kiln_ffmpeg av;
    kiln_output file;
    const char *container;
    AVRational rate;
    kiln_converter converter;
    AVFormatContext *format;
    AVCodecContext *codec;
    AVFrame *frame;
    AVPacket *packet;
    int64_t next_tick; /* the earliest that the next image can have */
    bool started, failed;
};

static const char *container_for(const char *path)
{
    static const char *const containers[][2] = {
        {".mp4", "mp4"}, {".mov", "mov"}, {".mkv", "matroska"}, {".avi", "avi"}};
    for (int i = 0; i < KILN_LENGTH(containers); i++)
        if (kiln_has_extension(path, containers[i][0])) return containers[i][1];
    return nullptr;
}

static kiln_status outcome(kiln_video_writer *w, int code, kiln_error *err)
{
    if (code >= 0) return KILN_OK;
    w->failed = true;
    return kiln_fail(err, code == AVERROR(ENOMEM) ? KILN_NO_MEMORY : KILN_IO, "cannot write %s: %s",
                     w->file.path.text, kiln_ffmpeg_explain(&w->av, code).text);
}

static kiln_status open_file(kiln_video_writer *w, const char *path, double rate, kiln_error *err)
{
    w->container = container_for(path);
    if (!w->container)
        return kiln_fail(err, KILN_UNSUPPORTED,
                         "a video's name must end in .mp4, .mov, .mkv or .avi, unlike %s", path);
    KILN_TRY(kiln_ffmpeg_load(KILN_FFMPEG_FOR_VIDEO, &w->av, err));
    w->rate = w->av.av_d2q(rate > 0 && rate <= MOST_RATE ? rate : USUAL_RATE, TICKS);
    w->converter = (kiln_converter){&w->av, SWS_BILINEAR};
    KILN_TRY(kiln_output_open(path, &w->file, err));
    kiln_path url;
    KILN_TRY(kiln_path_format(&url, err, "file:%s",
                              *w->file.temporary.text ? w->file.temporary.text : path));
    int code = w->av.avformat_alloc_output_context2(&w->format, nullptr, w->container, url.text);
    if (code >= 0) code = w->av.avio_open(&w->format->pb, url.text, AVIO_FLAG_WRITE);
    return outcome(w, code, err);
}

kiln_status kiln_video_writer_create(const char *path, double rate, kiln_video_writer **out,
                                     kiln_error *err)
{
    *out = nullptr;
    kiln_video_writer *w = calloc(1, sizeof *w);
    if (!w) return kiln_out_of_memory(err);
    const kiln_status status = open_file(w, path, rate, err);
    if (status)
        kiln_video_writer_free(w);
    else
        *out = w;
    return status;
}

static int open_codec(kiln_video_writer *w, const kiln_image *image)
{
    const kiln_ffmpeg *av = &w->av;
    const AVCodec *h264 = av->avcodec_find_encoder_by_name("libx264");
    const AVCodec *codec = h264 ? h264 : av->avcodec_find_encoder_by_name("mpeg4");
    if (!codec) return AVERROR_ENCODER_NOT_FOUND;
    AVCodecContext *c = w->codec = av->avcodec_alloc_context3(codec);
    if (!c) return AVERROR(ENOMEM);
    c->width = KILN_ROUND_UP(image->width, 2);
    c->height = KILN_ROUND_UP(image->height, 2);
    c->pix_fmt = AV_PIX_FMT_YUV420P;
    c->colorspace = h264 ? AVCOL_SPC_BT709 : AVCOL_SPC_BT470BG;
    c->color_range = AVCOL_RANGE_MPEG;
    c->framerate = w->rate;
    /* AVI has no times, only a place for each tick. */
    c->time_base = strcmp(w->container, "avi") == 0 ? av_inv_q(w->rate) : (AVRational){1, TICKS};
    c->max_b_frames = 0; /* with uneven times, they would make a file's length wrong */
    c->thread_count = 0;
    if (w->format->oformat->flags & AVFMT_GLOBALHEADER) c->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    if (!h264) c->qmin = c->qmax = MPEG4_QUANTISER;
    AVDictionary *options = nullptr;
    av->av_dict_set(&options, "preset", "superfast", 0);
    const int code = av->avcodec_open2(c, codec, &options);
    av->av_dict_free(&options);
    return code;
}

static int start(kiln_video_writer *w, const kiln_image *image)
{
    const kiln_ffmpeg *av = &w->av;
    int code = open_codec(w, image);
    if (code < 0) return code;
    AVStream *stream = av->avformat_new_stream(w->format, nullptr);
    w->frame = av->av_frame_alloc();
    w->packet = av->av_packet_alloc();
    if (!stream || !w->frame || !w->packet) return AVERROR(ENOMEM);
    stream->time_base = w->codec->time_base;
    stream->avg_frame_rate = w->rate;
    w->frame->width = w->codec->width;
    w->frame->height = w->codec->height;
    w->frame->format = w->codec->pix_fmt;
    w->frame->colorspace = w->codec->colorspace;
    code = av->av_frame_get_buffer(w->frame, 0);
    if (code >= 0) code = av->avcodec_parameters_from_context(stream->codecpar, w->codec);
    return code < 0 ? code : av->avformat_write_header(w->format, nullptr);
}

/* NULL stands for the end. */
static int encode(kiln_video_writer *w, const AVFrame *frame)
{
    const kiln_ffmpeg *av = &w->av;
    int code = av->avcodec_send_frame(w->codec, frame);
    while (code >= 0 && (code = av->avcodec_receive_packet(w->codec, w->packet)) >= 0) {
        /* Without a duration, the last frame would not be shown. */
        w->packet->duration = llround(1 / av_q2d(w->rate) / av_q2d(w->codec->time_base));
        av->av_packet_rescale_ts(w->packet, w->codec->time_base, w->format->streams[0]->time_base);
        code = av->av_interleaved_write_frame(w->format, w->packet);
    }
    return code == AVERROR(EAGAIN) || code == AVERROR_EOF ? 0 : code;
}

static kiln_status require_open(const kiln_video_writer *w, kiln_error *err)
{
    if (w->file.stream && !w->failed) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "%s is finished, or writing it has failed",
                     w->file.path.text);
}

kiln_status kiln_video_writer_add(kiln_video_writer *w, const kiln_image *image, double seconds,
                                  kiln_error *err)
{
    KILN_TRY(require_open(w, err));
    if (!image->pixels || image->width < 1 || image->height < 1 || !(seconds >= 0 && seconds < 1e9))
        return kiln_fail(err, KILN_INVALID, "a frame needs pixels, and a time from 0 on");
    if (!w->started) KILN_TRY(outcome(w, start(w, image), err));
    w->started = true;
    KILN_TRY(outcome(w, w->av.av_frame_make_writable(w->frame), err));
    KILN_TRY(kiln_convert_to_frame(&w->converter, image, w->frame, err));
    const double tick = av_q2d(w->codec->time_base);
    w->frame->pts = KILN_MAX(llround(seconds / tick), w->next_tick);
    w->next_tick = w->frame->pts + KILN_MAX(llround(1.0 / MOST_RATE / tick), 1);
    return outcome(w, encode(w, w->frame), err);
}

kiln_status kiln_video_writer_finish(kiln_video_writer *w, kiln_error *err)
{
    KILN_TRY(require_open(w, err));
    if (!w->started)
        return kiln_fail(err, KILN_INVALID, "there is no frame for %s", w->file.path.text);
    int code = encode(w, nullptr);
    if (code >= 0) code = w->av.av_write_trailer(w->format);
    if (code >= 0) code = w->av.avio_closep(&w->format->pb);
    KILN_TRY(outcome(w, code, err));
    return kiln_output_commit(&w->file, err);
}

void kiln_video_writer_free(kiln_video_writer *w)
{
    if (!w) return;
    if (w->format) {
        w->av.av_packet_free(&w->packet);
        w->av.av_frame_free(&w->frame);
        w->av.avcodec_free_context(&w->codec);
        w->av.avio_closep(&w->format->pb);
        w->av.avformat_free_context(w->format);
    }
    kiln_converter_release(&w->converter);
    kiln_output_discard(&w->file);
    free(w);
}
