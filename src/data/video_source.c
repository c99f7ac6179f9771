#include "data/video_source.h"

#include "base/file.h"
#include "base/text.h"
#include "data/listing.h"

#include <string.h>
#include <sys/stat.h>

/* With its "://"; 0 if `source` is not a URL. */
static size_t scheme_length(const char *source)
{
    const size_t length = strspn(source, "abcdefghijklmnopqrstuvwxyz0123456789+");
    return length && strncmp(source + length, "://", 3) == 0 ? length + 3 : 0;
}

static kiln_source_kind kind_of_url(const char *url)
{
    static const struct {
        const char *scheme;
        kiln_source_kind kind;
    } schemes[] = {
        {"rtsp://", KILN_SOURCE_CONNECTION}, {"rtmp://", KILN_SOURCE_CONNECTION},
        {"http://", KILN_SOURCE_CONNECTION}, {"https://", KILN_SOURCE_CONNECTION},
        {"srt://", KILN_SOURCE_CONNECTION},  {"tcp://", KILN_SOURCE_CONNECTION},
        {"udp://", KILN_SOURCE_DATAGRAMS},   {"rtp://", KILN_SOURCE_DATAGRAMS},
    };
    for (int i = 0; i < KILN_LENGTH(schemes); i++)
        if (strncmp(url, schemes[i].scheme, strlen(schemes[i].scheme)) == 0) return schemes[i].kind;
    return KILN_SOURCE_UNKNOWN_URL;
}

kiln_source_kind kiln_source_kind_of(const char *source)
{
    if (scheme_length(source)) return kind_of_url(source);
    if (strcmp(source, "-") == 0) return KILN_SOURCE_PIPE;
    struct stat info;
    if (stat(source, &info) != 0) return KILN_SOURCE_FILE;
    if (S_ISFIFO(info.st_mode)) return KILN_SOURCE_PIPE;
    return S_ISCHR(info.st_mode) ? KILN_SOURCE_CAMERA : KILN_SOURCE_FILE;
}

bool kiln_is_video_name(const char *path)
{
    static const char *const extensions[] = {
        ".mp4",  ".m4v", ".mov", ".mkv",  ".webm", ".avi",  ".wmv",   ".asf",  ".flv",  ".mpg",
        ".mpeg", ".ts",  ".mts", ".m2ts", ".vob",  ".3gp",  ".ogv",   ".mxf",  ".h264", ".264",
        ".dav",  ".gif", ".y4m", ".h265", ".hevc", ".mjpg", ".mjpeg", ".m3u8",
    };
    for (int i = 0; i < KILN_LENGTH(extensions); i++)
        if (kiln_has_extension(path, extensions[i])) return true;
    return false;
}

bool kiln_is_video(const char *source)
{
    if (scheme_length(source)) return true;
    if (kiln_is_image_name(source)) return false;
    return kiln_is_video_name(source) || kiln_source_kind_of(source) != KILN_SOURCE_FILE;
}

void kiln_video_name(const char *source, char *out, size_t size)
{
    const size_t scheme = scheme_length(source);
    if (!scheme) {
        kiln_format(out, size, "%s", source);
        return;
    }
    /* People leave @, / and ? in their passwords unescaped, so only the last @ is sure to end one.
     * If that one may belong to the query instead, nothing after it is safe either. */
    const char *query = source + strcspn(source, "?"), *at = strrchr(source, '@');
    const char *host = at ? at + 1 : source + scheme;
    kiln_format(out, size, "%.*s%.*s", (int)scheme, source, query > host ? (int)(query - host) : 3,
                query > host ? host : "...");
}
