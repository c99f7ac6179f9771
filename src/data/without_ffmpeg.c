/* Takes the place of ffmpeg/ in a build without FFmpeg's headers. */
#include "data/image/codec.h"

#include <kiln/video.h>

static kiln_status refuse(const char *what, kiln_error *err)
{
    return kiln_fail(err, KILN_UNSUPPORTED,
                     "%s needs FFmpeg, and Kiln was built without it; build it again with "
                     "libavformat-dev and libswscale-dev",
                     what);
}

kiln_status kiln_decode_ffmpeg(kiln_decoding *, const char *name, kiln_error *err)
{
    const kiln_status status = refuse(name, err);
    kiln_error_prefix(err, "unlike JPEG and PNG, ");
    return status;
}

kiln_status kiln_video_open(const char *, const kiln_video_options *, kiln_video **out,
                            kiln_error *err)
{
    *out = nullptr;
    return refuse("video", err);
}

void kiln_video_free(kiln_video *)
{
}

kiln_video_info kiln_video_describe(const kiln_video *)
{
    return (kiln_video_info){};
}

kiln_status kiln_video_next(kiln_video *, kiln_video_frame *out, kiln_error *err)
{
    *out = (kiln_video_frame){};
    return refuse("video", err);
}

kiln_status kiln_video_writer_create(const char *, double, kiln_video_writer **out, kiln_error *err)
{
    *out = nullptr;
    return refuse("video", err);
}

kiln_status kiln_video_writer_add(kiln_video_writer *, const kiln_image *, double, kiln_error *err)
{
    return refuse("video", err);
}

kiln_status kiln_video_writer_finish(kiln_video_writer *, kiln_error *err)
{
    return refuse("video", err);
}

void kiln_video_writer_free(kiln_video_writer *)
{
}
