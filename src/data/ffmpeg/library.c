#include "data/ffmpeg/library.h"

#include <dlfcn.h>

static bool find_codecs(void *library, kiln_ffmpeg *av)
{
#define FIND(name) &&(av->name = dlsym(library, #name))
    return true KILN_CODEC_FUNCTIONS(FIND);
}

static bool find_scaler(void *library, kiln_ffmpeg *av)
{
    return true KILN_SCALER_FUNCTIONS(FIND);
}

static bool find_containers(void *library, kiln_ffmpeg *av)
{
    /* Unlike a codec, a container cannot be silenced by itself. */
    if (av->av_log_get_level() == AV_LOG_INFO) av->av_log_set_level(AV_LOG_QUIET);
    return true KILN_CONTAINER_FUNCTIONS(FIND);
}

static bool find_cameras(void *library, kiln_ffmpeg *)
{
    void (*register_all)(void) = dlsym(library, "avdevice_register_all");
    if (register_all) register_all();
    return register_all;
}

kiln_status kiln_ffmpeg_load(kiln_ffmpeg_use use, kiln_ffmpeg *out, kiln_error *err)
{
    /* libavdevice always has libavformat's major version, so its headers are not needed. */
    static const struct {
        kiln_ffmpeg_use from;
        const char *file;
        bool (*find)(void *library, kiln_ffmpeg *av);
    } libraries[] = {
        {KILN_FFMPEG_FOR_IMAGES, "libavcodec.so." AV_STRINGIFY(LIBAVCODEC_VERSION_MAJOR),
         find_codecs},
        {KILN_FFMPEG_FOR_IMAGES, "libswscale.so." AV_STRINGIFY(LIBSWSCALE_VERSION_MAJOR),
         find_scaler},
        {KILN_FFMPEG_FOR_VIDEO, "libavformat.so." AV_STRINGIFY(LIBAVFORMAT_VERSION_MAJOR),
         find_containers},
        {KILN_FFMPEG_FOR_CAMERAS, "libavdevice.so." AV_STRINGIFY(LIBAVFORMAT_VERSION_MAJOR),
         find_cameras},
    };
    *out = (kiln_ffmpeg){};
    for (int i = 0; i < KILN_LENGTH(libraries) && libraries[i].from <= use; i++) {
        void *library = dlopen(libraries[i].file, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
        const bool found = library && libraries[i].find(library, out);
        if (!found)
            kiln_error_set(err, "this needs FFmpeg's libraries (%s); install the ffmpeg package",
                           dlerror());
        if (library) dlclose(library);
        if (!found) return KILN_UNSUPPORTED;
    }
    return KILN_OK;
}

kiln_ffmpeg_reason kiln_ffmpeg_explain(const kiln_ffmpeg *av, int code)
{
    kiln_ffmpeg_reason reason;
    av->av_strerror(code, reason.text, sizeof reason.text);
    return reason;
}
