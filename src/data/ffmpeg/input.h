/* Opens a video's source, in such a way that no read can wait for ever. */
#pragma once

#include "data/ffmpeg/library.h"
#include "data/video_source.h"

#include <stdatomic.h>

/* Set the first three fields and zero the rest. It must not move once it is open. */
typedef struct kiln_video_input {
    const kiln_ffmpeg *av;
    kiln_source_kind kind;
    double timeout;
    atomic_bool abandoned; /* any thread may set this to end a wait */
    AVFormatContext *format;
    AVIOContext *pipe;
    int pipe_descriptor;
    double deadline;
    bool timed_out;
} kiln_video_input;

kiln_status kiln_video_input_open(kiln_video_input *input, const char *source, bool hurry,
                                  kiln_error *err);
void kiln_video_input_close(kiln_video_input *input);

/* As av_read_frame(). */
int kiln_video_input_read(kiln_video_input *input, AVPacket *packet);

/* The status and the message for FFmpeg's code. */
kiln_status kiln_video_input_failure(const kiln_video_input *input, int code, kiln_error *err);
