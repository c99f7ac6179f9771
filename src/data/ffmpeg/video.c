/* Decodes a video on a thread of its own. A recording waits for room in a queue. A live source has
 * one place, where each frame replaces the one before it, and only a frame that is taken becomes
 * RGB. */
#include "base/clock.h"
#include "base/file.h"
#include "data/ffmpeg/decoder.h"

#include <pthread.h>
#include <string.h>

enum { MOST_FRAMES = 32, MOST_PIXELS = 32 << 20, DEFAULT_TIMEOUT = 10 };
static const double poll_seconds = 0.05;

struct kiln_video {
    kiln_ffmpeg av;
    kiln_video_options options;
    kiln_path source;
    kiln_video_decoder decoder;
    kiln_converter converter;
    pthread_t thread;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    kiln_video_info info;
    kiln_raw_frame queue[MOST_FRAMES];
    int first, count;
    bool opened, ended, stopped;
    kiln_status status; /* of the ending */
    kiln_error why;
};

static void wait_for_change(kiln_video *v, double deadline)
{
    const struct timespec time = {(time_t)deadline, (long)(fmod(deadline, 1) * 1e9)};
    pthread_cond_clockwait(&v->changed, &v->lock, CLOCK_MONOTONIC, &time);
}

static void announce_and_unlock(kiln_video *v)
{
    pthread_cond_broadcast(&v->changed);
    pthread_mutex_unlock(&v->lock);
}

static kiln_raw_frame take_first(kiln_video *v)
{
    const kiln_raw_frame raw = v->queue[v->first];
    v->first = (v->first + 1) % MOST_FRAMES;
    v->count--;
    return raw;
}

static void drop_queue(kiln_video *v)
{
    while (v->count) {
        kiln_raw_frame raw = take_first(v);
        v->av.av_frame_free(&raw.pixels);
        kiln_image_free(&raw.frame.image);
    }
}

/* A file, and a stream that comes in segments of seconds, would otherwise rush past. */
static bool comes_early(const kiln_video *v)
{
    const char *container = v->decoder.input.format->iformat->name;
    return v->decoder.input.kind == KILN_SOURCE_FILE || strcmp(container, "hls") == 0 ||
           strcmp(container, "dash") == 0;
}

static void enqueue(kiln_video *v, const kiln_raw_frame *raw, double began)
{
    const kiln_image *image = &raw->frame.image;
    const int64_t pixels = (int64_t)image->width * image->height;
    const double due = v->info.live && comes_early(v) ? began + raw->frame.seconds : 0;
    pthread_mutex_lock(&v->lock);
    while (!v->stopped && v->count &&
           (v->info.live ? kiln_now() < due
                         : v->count == MOST_FRAMES || v->count * pixels > MOST_PIXELS))
        wait_for_change(v, due > 0 ? due : kiln_now() + 1);
    if (v->info.live || v->stopped) drop_queue(v);
    v->queue[(v->first + v->count++) % MOST_FRAMES] = *raw;
    announce_and_unlock(v);
}

static kiln_status decode_frames(kiln_video *v, kiln_error *err)
{
    KILN_TRY(kiln_video_decoder_open(&v->decoder, v->source.text, &v->options, err));
    pthread_mutex_lock(&v->lock);
    v->opened = !v->stopped;
    if (v->opened) v->info = v->decoder.info;
    announce_and_unlock(v);
    const double began = kiln_now();
    while (!v->decoder.input.abandoned) {
        kiln_raw_frame raw;
        KILN_TRY(kiln_video_decoder_next(&v->decoder, &raw, err));
        if (!raw.pixels) break;
        if (!v->info.live) KILN_TRY(kiln_raw_frame_develop(&raw, &v->converter, err));
        enqueue(v, &raw, began);
    }
    return KILN_OK;
}

static void *run_decoder(void *video)
{
    kiln_video *v = video;
    const kiln_status status = decode_frames(v, &v->why);
    pthread_mutex_lock(&v->lock);
    v->status = status;
    v->ended = true;
    announce_and_unlock(v);
    return nullptr;
}

static void stop(kiln_video *v)
{
    v->stopped = true;
    v->decoder.input.abandoned = true;
}

/* The lock is held before and after, but not while the caller's function runs. */
static void wait_or_stop(kiln_video *v)
{
    wait_for_change(v, kiln_now() + poll_seconds);
    if (!v->options.should_stop) return;
    pthread_mutex_unlock(&v->lock);
    const bool wanted = v->options.should_stop(v->options.context);
    pthread_mutex_lock(&v->lock);
    if (wanted) stop(v);
}

static kiln_status blame(const char *source, kiln_status status, kiln_error *err)
{
    if (!status) return KILN_OK;
    kiln_path name;
    kiln_video_name(source, name.text, sizeof name.text);
    kiln_error_prefix(err, "%.700s: ", name.text);
    return status;
}

static kiln_status ending(const kiln_video *v, kiln_error *err)
{
    if (v->stopped) return KILN_OK;
    if (v->status && err) *err = v->why;
    return v->status;
}

static kiln_status start(kiln_video *v, const char *source, kiln_error *err)
{
    if (!(v->options.timeout >= 0) || v->options.threads < 0)
        return kiln_fail(err, KILN_INVALID, "the timeout and the threads must not be negative");
    if (kiln_path_format(&v->source, nullptr, "%s", source))
        return kiln_fail(err, KILN_INVALID, "the name is too long");
    const kiln_source_kind kind = kiln_source_kind_of(source);
    KILN_TRY(kiln_ffmpeg_load(
        kind == KILN_SOURCE_CAMERA ? KILN_FFMPEG_FOR_CAMERAS : KILN_FFMPEG_FOR_VIDEO, &v->av, err));
    v->decoder.input = (kiln_video_input){
        &v->av, kind, v->options.timeout > 0 ? v->options.timeout : DEFAULT_TIMEOUT};
    v->converter = (kiln_converter){&v->av, SWS_BILINEAR};
    if (pthread_create(&v->thread, nullptr, run_decoder, v) == 0) return KILN_OK;
    return kiln_fail(err, KILN_NO_MEMORY, "cannot start a thread to decode the video");
}

static kiln_status await_opening(kiln_video *v, kiln_error *err)
{
    pthread_mutex_lock(&v->lock);
    while (!v->opened && !v->ended && !v->stopped)
        wait_or_stop(v);
    const kiln_status status = v->opened ? KILN_OK : ending(v, err);
    pthread_mutex_unlock(&v->lock);
    return status;
}

kiln_status kiln_video_open(const char *source, const kiln_video_options *options, kiln_video **out,
                            kiln_error *err)
{
    *out = nullptr;
    kiln_video *v = malloc(sizeof *v);
    if (!v) return kiln_out_of_memory(err);
    *v = (kiln_video){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (options) v->options = *options;
    kiln_status status = start(v, source, err);
    if (status)
        free(v);
    else if ((status = await_opening(v, err)))
        kiln_video_free(v);
    else
        *out = v;
    return blame(source, status, err);
}

void kiln_video_free(kiln_video *v)
{
    if (!v) return;
    pthread_mutex_lock(&v->lock);
    stop(v);
    announce_and_unlock(v);
    pthread_join(v->thread, nullptr);
    drop_queue(v);
    kiln_converter_release(&v->converter);
    kiln_video_decoder_close(&v->decoder);
    pthread_cond_destroy(&v->changed);
    pthread_mutex_destroy(&v->lock);
    free(v);
}

kiln_video_info kiln_video_describe(const kiln_video *v)
{
    return v->info;
}

kiln_status kiln_video_next(kiln_video *v, kiln_video_frame *out, kiln_error *err)
{
    pthread_mutex_lock(&v->lock);
    while (!v->count && !v->ended && !v->stopped)
        wait_or_stop(v);
    const bool ready = v->count && !v->stopped;
    kiln_raw_frame raw = ready ? take_first(v) : (kiln_raw_frame){};
    kiln_status status = ready ? KILN_OK : ending(v, err);
    announce_and_unlock(v);
    if (raw.pixels) status = kiln_raw_frame_develop(&raw, &v->converter, err);
    *out = raw.frame;
    return blame(v->source.text, status, err);
}
