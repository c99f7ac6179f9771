#include "data/ffmpeg/input.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { PIPE_BUFFER = 1 << 16, POLL_MS = 50 };

static bool is_remote(const kiln_video_input *input)
{
    return input->kind == KILN_SOURCE_CONNECTION || input->kind == KILN_SOURCE_DATAGRAMS;
}

static void renew_deadline(kiln_video_input *input)
{
    input->deadline = kiln_now() + input->timeout;
}

static int should_give_up(void *context)
{
    kiln_video_input *input = context;
    if (is_remote(input) && kiln_now() > input->deadline) input->timed_out = true;
    return input->timed_out || input->abandoned;
}

/* FFmpeg's own reading of pipes could not be interrupted. */
static int read_pipe(void *context, uint8_t *bytes, int size)
{
    kiln_video_input *input = context;
    while (!input->abandoned) {
        if (poll(&(struct pollfd){input->pipe_descriptor, POLLIN}, 1, POLL_MS) <= 0) continue;
        const ssize_t count = read(input->pipe_descriptor, bytes, size);
        if (count >= 0) return count ? (int)count : AVERROR_EOF;
        if (errno != EAGAIN && errno != EINTR) return AVERROR(errno);
    }
    return AVERROR_EXIT;
}

static int open_pipe(kiln_video_input *input, const char *source)
{
    const kiln_ffmpeg *av = input->av;
    const int descriptor = strcmp(source, "-") == 0
                               ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                               : open(source, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) return AVERROR(errno);
    input->pipe_descriptor = descriptor;
    uint8_t *buffer = av->av_malloc(PIPE_BUFFER);
    if (buffer)
        input->pipe =
            av->avio_alloc_context(buffer, PIPE_BUFFER, 0, input, read_pipe, nullptr, nullptr);
    input->format->pb = input->pipe;
    if (input->pipe) return 0;
    av->av_free(buffer);
    close(descriptor);
    return AVERROR(ENOMEM);
}

/* A playlist names further sources: a local one must not reach the network, nor a remote one the
 * disk. */
static const char *allowed_protocols(const kiln_video_input *input)
{
    if (is_remote(input)) return "http,https,httpproxy,tls,crypto,tcp,udp,rtp,rtmp,srt";
    return input->kind == KILN_SOURCE_FILE ? "file,crypto" : "none";
}

static int open_format(kiln_video_input *input, const char *url)
{
    const kiln_ffmpeg *av = input->av;
    const bool is_camera = input->kind == KILN_SOURCE_CAMERA;
    AVDictionary *options = nullptr;
    av->av_dict_set(&options, "protocol_whitelist", allowed_protocols(input), 0);
    av->av_dict_set(&options, "tls_verify", "1", 0);
    av->av_dict_set(&options, "rtsp_flags", "prefer_tcp", 0); /* UDP's losses smear the picture */
    renew_deadline(input);
    const int code = av->avformat_open_input(
        &input->format, url, is_camera ? av->av_find_input_format("v4l2") : nullptr, &options);
    av->av_dict_free(&options);
    if (code < 0) return code;
    renew_deadline(input);
    return av->avformat_find_stream_info(input->format, nullptr);
}

kiln_status kiln_video_input_open(kiln_video_input *input, const char *source, bool hurry,
                                  kiln_error *err)
{
    if (input->kind == KILN_SOURCE_UNKNOWN_URL)
        return kiln_fail(err, KILN_UNSUPPORTED,
                         "a URL must start with rtsp, rtmp, http, https, srt, tcp, udp or rtp");
    /* The prefix keeps a name with a colon from being taken for a protocol. */
    kiln_path url = {""};
    if (input->kind != KILN_SOURCE_PIPE &&
        kiln_path_format(&url, nullptr, "%s%s", input->kind == KILN_SOURCE_FILE ? "file:" : "",
                         source))
        return kiln_fail(err, KILN_INVALID, "the name is too long");
    input->format = input->av->avformat_alloc_context();
    if (!input->format) return kiln_out_of_memory(err);
    input->format->interrupt_callback = (AVIOInterruptCB){should_give_up, input};
    if (hurry) input->format->max_analyze_duration = AV_TIME_BASE / 4;
    int code = input->kind == KILN_SOURCE_PIPE ? open_pipe(input, source) : 0;
    if (code >= 0) code = open_format(input, url.text);
    return code < 0 ? kiln_video_input_failure(input, code, err) : KILN_OK;
}

void kiln_video_input_close(kiln_video_input *input)
{
    /* An RTSP server is told to stop sending, which takes a moment. */
    input->abandoned = input->timed_out = false;
    input->deadline = kiln_now() + KILN_MIN(input->timeout, 1);
    input->av->avformat_close_input(&input->format);
    if (!input->pipe) return;
    close(input->pipe_descriptor);
    input->av->av_free(input->pipe->buffer);
    input->av->avio_context_free(&input->pipe);
}

int kiln_video_input_read(kiln_video_input *input, AVPacket *packet)
{
    renew_deadline(input);
    int code;
    while ((code = input->av->av_read_frame(input->format, packet)) == AVERROR(EAGAIN) &&
           !should_give_up(input))
        poll(nullptr, 0, 1);
    if (code >= 0) return code;
    if (input->timed_out) return input->kind == KILN_SOURCE_DATAGRAMS ? AVERROR_EOF : AVERROR_EXIT;
    /* Some containers take a failed read for the end. */
    const AVIOContext *bytes = input->format->pb;
    return code == AVERROR_EOF && bytes && bytes->error < 0 ? bytes->error : code;
}

kiln_status kiln_video_input_failure(const kiln_video_input *input, int code, kiln_error *err)
{
    if (input->timed_out)
        return kiln_fail(err, KILN_IO, "nothing has arrived for %g seconds", input->timeout);
    if (code == AVERROR(ENOMEM)) return kiln_out_of_memory(err);
    if (input->kind == KILN_SOURCE_CAMERA && (code == AVERROR(ENOTTY) || code == AVERROR(ENODEV)))
        return kiln_fail(err, KILN_IO, "this device is not a camera, or it was unplugged");
    if (code == AVERROR_INVALIDDATA || code == AVERROR_EOF || code == AVERROR(EINVAL))
        return kiln_fail(err, KILN_BAD_FILE, "this is not a video, or it is cut short or damaged%s",
                         input->kind == KILN_SOURCE_PIPE ? "; most MP4 files cannot be piped" : "");
    return kiln_fail(err, KILN_IO, "cannot read the video: %s",
                     kiln_ffmpeg_explain(input->av, code).text);
}
