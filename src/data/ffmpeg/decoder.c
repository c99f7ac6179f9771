#include "data/ffmpeg/decoder.h"

#include "base/clock.h"
#include "base/cores.h"
#include "data/image/codec.h"
#include "data/image/exif.h"

#include <string.h>

enum { MOST_THREADS = 16, USUAL_RATE = 25, MATRIX_BYTES = 9 * sizeof(int32_t) };

/* A display matrix moves (x, y) to (m[0] x + m[3] y, m[1] x + m[4] y). Other angles than right ones
 * go to the nearest. */
static int orientation_of(const void *matrix)
{
    static const int by_signs[2][2][2] = {{{1, 4}, {2, 3}}, {{5, 6}, {8, 7}}};
    const int32_t *m = matrix;
    const bool transposed = llabs(m[1]) > llabs(m[0]);
    return by_signs[transposed][m[transposed ? 1 : 0] < 0][m[transposed ? 3 : 4] < 0];
}

static int stream_orientation(const AVStream *stream)
{
#if LIBAVFORMAT_VERSION_MAJOR >= 61
    const AVPacketSideData *data = stream->codecpar->coded_side_data;
    const int count = stream->codecpar->nb_coded_side_data;
#else
    const AVPacketSideData *data = stream->side_data;
    const int count = stream->nb_side_data;
#endif
    for (int i = 0; i < count; i++)
        if (data[i].type == AV_PKT_DATA_DISPLAYMATRIX && data[i].size >= MATRIX_BYTES)
            return orientation_of(data[i].data);
    return 0;
}

/* 0 if the container does not state it. */
static double stated_seconds(const AVFormatContext *format)
{
    const bool stated =
        format->duration > 0 && format->duration_estimation_method != AVFMT_DURATION_FROM_BITRATE;
    return stated ? (double)format->duration / AV_TIME_BASE : 0;
}

static bool is_live(const kiln_video_input *input, kiln_frame_choice choice)
{
    if (choice != KILN_FRAMES_AUTO) return choice == KILN_FRAMES_LATEST;
    if (input->kind == KILN_SOURCE_FILE || input->kind == KILN_SOURCE_PIPE) return false;
    const AVIOContext *bytes = input->format->pb;
    const bool seekable =
        bytes && bytes->seekable && strcmp(input->format->iformat->name, "hls") != 0;
    return !seekable && stated_seconds(input->format) == 0;
}

static void describe(kiln_video_decoder *d, kiln_frame_choice choice)
{
    AVFormatContext *format = d->input.format;
    const AVRational rate = d->input.av->av_guess_frame_rate(format, d->stream, nullptr);
    d->info.rate = rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 0;
    d->info.frames = d->stream->nb_frames > 0 ? d->stream->nb_frames
                                              : llround(stated_seconds(format) * d->info.rate);
    d->info.live = is_live(&d->input, choice);
    d->timed_by_clock = d->info.live && d->input.kind != KILN_SOURCE_FILE &&
                        format->iformat->flags & AVFMT_NOTIMESTAMPS;
    d->orientation = stream_orientation(d->stream);
}

static kiln_status open_codec(kiln_video_decoder *d, const AVCodec *codec, int threads,
                              kiln_error *err)
{
    const kiln_ffmpeg *av = d->input.av;
    d->codec = av->avcodec_alloc_context3(codec);
    d->packet = av->av_packet_alloc();
    if (!d->codec || !d->packet ||
        av->avcodec_parameters_to_context(d->codec, d->stream->codecpar) < 0)
        return kiln_out_of_memory(err);
    d->codec->pkt_timebase = d->stream->time_base;
    d->codec->max_pixels = KILN_MAX_IMAGE_PIXELS;
    d->codec->thread_count = KILN_MIN(threads ? threads : (int)kiln_usable_cores(), MOST_THREADS);
    /* Each thread that takes whole frames holds one back. */
    if (d->info.live) d->codec->thread_count = KILN_MIN(d->codec->thread_count, 2);
    const int code = av->avcodec_open2(d->codec, codec, nullptr);
    return code < 0 ? kiln_video_input_failure(&d->input, code, err) : KILN_OK;
}

kiln_status kiln_video_decoder_open(kiln_video_decoder *d, const char *source,
                                    const kiln_video_options *options, kiln_error *err)
{
    const kiln_ffmpeg *av = d->input.av;
    const bool hurry = d->input.kind != KILN_SOURCE_FILE && options->frames != KILN_FRAMES_ALL;
    KILN_TRY(kiln_video_input_open(&d->input, source, hurry, err));
    AVFormatContext *format = d->input.format;
#if LIBAVFORMAT_VERSION_MAJOR >= 59
    const AVCodec *codec = nullptr;
#else
    AVCodec *codec = nullptr;
#endif
    const int index = av->av_find_best_stream(format, AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0);
    if (index == AVERROR_DECODER_NOT_FOUND)
        return kiln_fail(err, KILN_UNSUPPORTED, "this FFmpeg has no decoder for the video's codec");
    if (index < 0 && d->input.timed_out) return kiln_video_input_failure(&d->input, index, err);
    if (index < 0) return kiln_fail(err, KILN_BAD_FILE, "there is no video track in it");
    d->stream = format->streams[index];
    describe(d, options->frames);
    return open_codec(d, codec, options->threads, err);
}

void kiln_video_decoder_close(kiln_video_decoder *d)
{
    d->input.av->av_packet_free(&d->packet);
    d->input.av->avcodec_free_context(&d->codec);
    kiln_video_input_close(&d->input);
}

/* A recording of a stream may start between two key frames, which is no fault. */
static void note_fault(kiln_video_decoder *d)
{
    if (d->count && !d->faults++) d->first_fault = d->count;
}

/* Every track counts towards the time reached, as sound may go on after the last picture. */
static void note_packet(kiln_video_decoder *d, const AVPacket *packet)
{
    const int64_t start = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
    const double tick = av_q2d(d->input.format->streams[packet->stream_index]->time_base);
    if (start != AV_NOPTS_VALUE)
        d->reached = fmax(d->reached, ((double)start + (double)packet->duration) * tick);
}

static void feed_codec(kiln_video_decoder *d)
{
    const kiln_ffmpeg *av = d->input.av;
    const int code = kiln_video_input_read(&d->input, d->packet);
    if (code < 0) {
        d->end = code;
        av->avcodec_send_packet(d->codec, nullptr);
        return;
    }
    note_packet(d, d->packet);
    if (d->packet->stream_index == d->stream->index && d->packet->size &&
        av->avcodec_send_packet(d->codec, d->packet) < 0)
        note_fault(d);
    av->av_packet_unref(d->packet);
}

static kiln_status judge_ending(const kiln_video_decoder *d, kiln_error *err)
{
    /* Some servers of live streams just hang up. */
    const bool hung_up = d->info.live && d->input.kind == KILN_SOURCE_CONNECTION && d->count &&
                         (d->end == AVERROR(EIO) || d->end == AVERROR(ECONNRESET));
    if (d->end != AVERROR_EOF && !hung_up) return kiln_video_input_failure(&d->input, d->end, err);
    if (!d->count) return kiln_video_input_failure(&d->input, AVERROR_INVALIDDATA, err);
    if (d->info.live) return KILN_OK;
    const double length = stated_seconds(d->input.format);
    const double slack = 0.5 + (d->info.rate > 0 ? 2 / d->info.rate : 0);
    if (d->reached + slack < length)
        return kiln_fail(err, KILN_BAD_FILE,
                         "the video is cut short: it ends at %.1f of %.1f seconds", d->reached,
                         length);
    if (d->faults)
        return kiln_fail(err, KILN_BAD_FILE,
                         "the video is damaged or cut short, first near frame %lld",
                         (long long)d->first_fault);
    return KILN_OK;
}

/* Times only go forward, even where a source's own are missing or start afresh. */
static double time_frame(kiln_video_decoder *d, const AVFrame *frame)
{
    const double expected =
        d->count ? d->latest + 1 / (d->info.rate > 0 ? d->info.rate : USUAL_RATE) : 0;
    if (!d->timed_by_clock && frame->best_effort_timestamp == AV_NOPTS_VALUE) return expected;
    const double time = d->timed_by_clock
                            ? kiln_now()
                            : (double)frame->best_effort_timestamp * av_q2d(d->stream->time_base);
    if (!d->count || time - d->origin < d->latest) d->origin = time - expected;
    return time - d->origin;
}

static kiln_raw_frame accept_frame(kiln_video_decoder *d, AVFrame *frame)
{
    const kiln_ffmpeg *av = d->input.av;
    if (frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT) note_fault(d);
    frame->sample_aspect_ratio =
        av->av_guess_sample_aspect_ratio(d->input.format, d->stream, frame);
    const AVFrameSideData *turn = av->av_frame_get_side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX);
    if (turn && turn->size >= MATRIX_BYTES) d->orientation = orientation_of(turn->data);
    d->latest = time_frame(d, frame);
    return (kiln_raw_frame){frame, d->orientation, {.number = d->count++, .seconds = d->latest}};
}

kiln_status kiln_video_decoder_next(kiln_video_decoder *d, kiln_raw_frame *out, kiln_error *err)
{
    const kiln_ffmpeg *av = d->input.av;
    *out = (kiln_raw_frame){};
    AVFrame *frame = av->av_frame_alloc();
    int code = AVERROR(ENOMEM);
    while (frame && (code = av->avcodec_receive_frame(d->codec, frame)) < 0) {
        const bool hungry = code == AVERROR(EAGAIN);
        if (code == AVERROR_EOF || code == AVERROR(ENOMEM) || (hungry && d->end) ||
            d->input.abandoned)
            break;
        (hungry ? feed_codec : note_fault)(d);
    }
    if (code >= 0) {
        *out = accept_frame(d, frame);
        return KILN_OK;
    }
    av->av_frame_free(&frame);
    return code == AVERROR(ENOMEM) ? kiln_out_of_memory(err) : judge_ending(d, err);
}

kiln_status kiln_raw_frame_develop(kiln_raw_frame *raw, kiln_converter *converter, kiln_error *err)
{
    const AVRational shape = raw->pixels->sample_aspect_ratio;
    const double stretch = shape.num > 0 && shape.den > 0 ? av_q2d(shape) : 1;
    kiln_decoding job = {};
    kiln_status status =
        kiln_decoding_begin(&job, llround(raw->pixels->width * stretch), raw->pixels->height, err);
    if (!status) status = kiln_convert_to_image(converter, raw->pixels, &job.image, err);
    if (!status) status = kiln_turn_upright(&job.image, raw->orientation, err);
    if (status) kiln_image_free(&job.image);
    raw->frame.image = job.image;
    converter->av->av_frame_free(&raw->pixels);
    return status;
}
