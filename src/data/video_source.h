/* What kind of thing a video's name stands for. */
#pragma once

#include <kiln/video.h>

typedef enum kiln_source_kind {
    KILN_SOURCE_FILE,
    KILN_SOURCE_PIPE,
    KILN_SOURCE_CAMERA,
    KILN_SOURCE_CONNECTION,
    KILN_SOURCE_DATAGRAMS, /* which have no end but silence */
    KILN_SOURCE_UNKNOWN_URL,
} kiln_source_kind;

kiln_source_kind kiln_source_kind_of(const char *source);

/* Whether the extension, in any case, is that of a video. */
bool kiln_is_video_name(const char *path);
