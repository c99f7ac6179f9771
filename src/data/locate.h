/* Finds what the paths written in lists and .data files refer to. */
#pragma once

#include "base/file.h"
#include "base/list.h"

/* "." if the path has no folder part. */
kiln_path kiln_folder_of(const char *path);

/* `name` as seen from `folder`. False if the result is too long. */
bool kiln_join(kiln_path *out, const char *folder, const char *name);

bool kiln_exists(const char *path);

/* Without enclosing quotes or a leading "./", and with backslashes as slashes. */
kiln_path kiln_portable_path(const char *written);

/* Looks for `written` from the working directory and from `home`, the folder of the file that holds
 * it; then from `root`, which may be NULL, and from the folder above `home`. If nothing is found,
 * *out is the place in `home`. Fails if the first two lead to different files. */
kiln_status kiln_locate(const char *written, const char *home, const char *root, kiln_path *out,
                        bool *found, kiln_error *err);

/* For a data set that has been moved: the longest tail of `written` that exists in `home`. */
bool kiln_locate_moved(const char *written, const char *home, kiln_path *out);

typedef struct kiln_listed {
    char *path;
    int line;
} kiln_listed;

typedef struct kiln_list_file {
    KILN_LIST(kiln_listed) images;
    bool moved; /* no path led anywhere as written, but their tails did */
} kiln_list_file;

/* An empty list is a failure. The caller frees *out, also after a failure. */
kiln_status kiln_list_file_read(const char *path, const char *root, kiln_list_file *out,
                                kiln_error *err);
void kiln_list_file_free(kiln_list_file *list);
