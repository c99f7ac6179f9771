/* Darknet's .data files, for the commands that take more than a data set from one. */
#pragma once

#include "base/file.h"
#include "base/text.h"

#include <kiln/dataset.h>

enum { KILN_DATA_KEYS = 15 };

typedef struct kiln_data_setting {
    char *value;
    int line;
} kiln_data_setting;

typedef struct kiln_data_file {
    const char *path;
    kiln_lines lines;
    kiln_data_setting settings[KILN_DATA_KEYS];
} kiln_data_file;

/* `path` must outlive *out, which the caller closes, also after a failure. */
kiln_status kiln_data_file_open(const char *path, kiln_data_file *out, kiln_error *err);
void kiln_data_file_close(kiln_data_file *file);

/* Its value is NULL if the file does not have the key. */
kiln_data_setting kiln_data_file_setting(const kiln_data_file *file, const char *key);

/* Finds the file that the key names, and fails if there is no such key or file. */
kiln_status kiln_data_file_locate(const kiln_data_file *file, const char *key, kiln_path *out,
                                  kiln_error *err);

/* dataset.c: opens only the splits that have a bit in `splits`, so the others cost no time and may
 * be missing. `decode` is what kiln_dataset_open_checked() adds. */
kiln_status kiln_dataset_open_splits(const char *path, unsigned splits, bool decode,
                                     const kiln_notices *notices, kiln_dataset **out,
                                     kiln_error *err);
