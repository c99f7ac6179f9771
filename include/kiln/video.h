/* Frames from video files, cameras and streams, and into video files.
 *
 * These calls load FFmpeg on first use, and are KILN_UNSUPPORTED without it. FFmpeg has one log
 * level for the whole process; they silence it unless the program has chosen another. */
#ifndef KILN_VIDEO_H
#define KILN_VIDEO_H

#include <kiln/image.h>

typedef struct kiln_video kiln_video;
typedef struct kiln_video_writer kiln_video_writer;

typedef enum kiln_frame_choice {
    KILN_FRAMES_AUTO,   /* the latest of cameras and of streams without a length, else all */
    KILN_FRAMES_ALL,    /* the source waits for the caller */
    KILN_FRAMES_LATEST, /* frames that the caller is too slow for are dropped */
} kiln_frame_choice;

/* Zero means the default in every field. */
typedef struct kiln_video_options {
    kiln_frame_choice frames;
    int threads;    /* for decoding; default: one a core */
    double timeout; /* seconds that a network stream may be silent; default: 10 */
    /* Asked now and then, on the caller's thread, while a call waits. True ends the video. */
    bool (*should_stop)(void *context);
    void *context;
} kiln_video_options;

typedef struct kiln_video_info {
    double rate;    /* frames a second, as the source states it; 0 if it does not */
    int64_t frames; /* about how many there are; 0 if unknown */
    bool live;      /* whether frames may be dropped */
} kiln_video_info;

typedef struct kiln_video_frame {
    kiln_image image; /* as a player shows it: upright, with square pixels */
    int64_t number;   /* from 0, counting dropped frames too */
    double seconds;   /* since the first frame */
} kiln_video_frame;

/* Whether `source` is meant for kiln_video_open() rather than for kiln_image_read(). */
KILN_API bool kiln_is_video(const char *source);

/* Writes `source` as it is safe to show: a URL loses its user, password and query. */
KILN_API void kiln_video_name(const char *source, char *out, size_t size);

/* `source` is a file, a pipe, "-" for standard input, a camera such as /dev/video0, or an rtsp,
 * rtmp, http, https, srt, tcp, udp or rtp URL. A thread starts to decode it ahead of the caller.
 * `options` may be NULL. One thread at a time may use a video. */
KILN_API kiln_status kiln_video_open(const char *source, const kiln_video_options *options,
                                     kiln_video **out, kiln_error *err);
KILN_API void kiln_video_free(kiln_video *video);

KILN_API kiln_video_info kiln_video_describe(const kiln_video *video);

/* Waits for a frame, whose image the caller frees with kiln_image_free(). At the end, the image has
 * no pixels. A cut or damaged recording gives the frames that it has, and then KILN_BAD_FILE. */
KILN_API kiln_status kiln_video_next(kiln_video *video, kiln_video_frame *out, kiln_error *err);

/* `path` ends in .mp4, .mov, .mkv or .avi. `rate` is the usual number of frames a second, or 0.
 * The codec is H.264, or MPEG-4 if FFmpeg has no libx264. */
KILN_API kiln_status kiln_video_writer_create(const char *path, double rate,
                                              kiln_video_writer **out, kiln_error *err);

/* Shows `image` from `seconds` on. The first image sets the size, which is rounded up to even
 * numbers; others are scaled to it. */
KILN_API kiln_status kiln_video_writer_add(kiln_video_writer *writer, const kiln_image *image,
                                           double seconds, kiln_error *err);

/* Only now does the file take its name. Without any image, it is KILN_INVALID. */
KILN_API kiln_status kiln_video_writer_finish(kiln_video_writer *writer, kiln_error *err);

/* Discards an unfinished file. */
KILN_API void kiln_video_writer_free(kiln_video_writer *writer);

#endif
