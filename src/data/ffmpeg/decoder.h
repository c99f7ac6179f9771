/* From a video's packets to its frames, numbered and timed. Messages leave out the source. */
#pragma once

#include "data/ffmpeg/converter.h"
#include "data/ffmpeg/input.h"

/* Set `input` and zero the rest. */
typedef struct kiln_video_decoder {
    kiln_video_input input;
    kiln_video_info info;
    AVStream *stream;
    AVCodecContext *codec;
    AVPacket *packet;
    int orientation;     /* EXIF's */
    bool timed_by_clock; /* as the source has no times of its own */
    int64_t count;       /* of frames so far */
    double origin;       /* the source's time at 0 seconds */
    double latest;       /* the last frame's seconds */
    double reached;      /* the source's time at the end of its last packet */
    int64_t faults, first_fault;
    int end; /* the code with which reading stopped, or 0 */
} kiln_video_decoder;

/* A frame that is still in the codec's own pixel format. */
typedef struct kiln_raw_frame {
    AVFrame *pixels;
    int orientation;
    kiln_video_frame frame;
} kiln_raw_frame;

/* The caller closes the decoder, also after a failure. */
kiln_status kiln_video_decoder_open(kiln_video_decoder *decoder, const char *source,
                                    const kiln_video_options *options, kiln_error *err);
void kiln_video_decoder_close(kiln_video_decoder *decoder);

/* At the end, and after a failure, out->pixels is NULL. */
kiln_status kiln_video_decoder_next(kiln_video_decoder *decoder, kiln_raw_frame *out,
                                    kiln_error *err);

/* Fills the frame's image, and frees `pixels` in any case. */
kiln_status kiln_raw_frame_develop(kiln_raw_frame *raw, kiln_converter *converter, kiln_error *err);
