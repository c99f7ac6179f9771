/* FFmpeg's functions. It brings in dozens of libraries, so it is loaded only on need. */
#pragma once

#include "base/error.h"

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>

#define KILN_CODEC_FUNCTIONS(X)                                                                    \
    X(avcodec_find_decoder_by_name)                                                                \
    X(avcodec_find_encoder_by_name)                                                                \
    X(avcodec_alloc_context3)                                                                      \
    X(avcodec_parameters_to_context)                                                               \
    X(avcodec_parameters_from_context)                                                             \
    X(avcodec_open2)                                                                               \
    X(avcodec_default_get_buffer2)                                                                 \
    X(avcodec_send_packet)                                                                         \
    X(avcodec_receive_frame)                                                                       \
    X(avcodec_send_frame)                                                                          \
    X(avcodec_receive_packet)                                                                      \
    X(avcodec_free_context)                                                                        \
    X(av_packet_alloc)                                                                             \
    X(av_new_packet)                                                                               \
    X(av_packet_rescale_ts)                                                                        \
    X(av_packet_unref)                                                                             \
    X(av_packet_free)                                                                              \
    X(av_frame_alloc)                                                                              \
    X(av_frame_get_buffer)                                                                         \
    X(av_frame_get_side_data)                                                                      \
    X(av_frame_make_writable)                                                                      \
    X(av_frame_free)                                                                               \
    X(av_dict_set)                                                                                 \
    X(av_dict_free)                                                                                \
    X(av_d2q)                                                                                      \
    X(av_malloc)                                                                                   \
    X(av_free)                                                                                     \
    X(av_log_get_level)                                                                            \
    X(av_log_set_level)                                                                            \
    X(av_strerror)

#define KILN_SCALER_FUNCTIONS(X)                                                                   \
    X(sws_getContext)                                                                              \
    X(sws_getCoefficients)                                                                         \
    X(sws_getColorspaceDetails)                                                                    \
    X(sws_setColorspaceDetails)                                                                    \
    X(sws_scale)                                                                                   \
    X(sws_freeContext)

#define KILN_CONTAINER_FUNCTIONS(X)                                                                \
    X(avformat_alloc_context)                                                                      \
    X(avformat_open_input)                                                                         \
    X(avformat_find_stream_info)                                                                   \
    X(avformat_close_input)                                                                        \
    X(av_find_input_format)                                                                        \
    X(av_find_best_stream)                                                                         \
    X(av_guess_frame_rate)                                                                         \
    X(av_guess_sample_aspect_ratio)                                                                \
    X(av_read_frame)                                                                               \
    X(avformat_alloc_output_context2)                                                              \
    X(avformat_new_stream)                                                                         \
    X(avformat_write_header)                                                                       \
    X(av_interleaved_write_frame)                                                                  \
    X(av_write_trailer)                                                                            \
    X(avformat_free_context)                                                                       \
    X(avio_alloc_context)                                                                          \
    X(avio_context_free)                                                                           \
    X(avio_open)                                                                                   \
    X(avio_closep)

typedef struct kiln_ffmpeg {
#define KILN_DECLARE(name) typeof(name) *(name);
    KILN_CODEC_FUNCTIONS(KILN_DECLARE)
    KILN_SCALER_FUNCTIONS(KILN_DECLARE)
    KILN_CONTAINER_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
} kiln_ffmpeg;

/* Each needs the libraries of the one before it, and more. */
typedef enum kiln_ffmpeg_use {
    KILN_FFMPEG_FOR_IMAGES,
    KILN_FFMPEG_FOR_VIDEO,
    KILN_FFMPEG_FOR_CAMERAS,
} kiln_ffmpeg_use;

/* The libraries stay in memory, so only the first call is slow and nothing needs freeing. */
kiln_status kiln_ffmpeg_load(kiln_ffmpeg_use use, kiln_ffmpeg *out, kiln_error *err);

typedef struct kiln_ffmpeg_reason {
    char text[AV_ERROR_MAX_STRING_SIZE];
} kiln_ffmpeg_reason;

kiln_ffmpeg_reason kiln_ffmpeg_explain(const kiln_ffmpeg *av, int code);
