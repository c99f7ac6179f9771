/* Names for new files and folders that take nothing from the user. */
#pragma once

#include "base/file.h"
#include "data/listing.h"

/* Runs go to PARENT/STEM, PARENT/STEM2 and so on. This creates the one after the latest. */
kiln_status create_run_folder(const char *parent, const char *stem, kiln_path *out,
                              kiln_error *err);
kiln_status find_latest_run_folder(const char *parent, const char *stem, kiln_path *out,
                                   kiln_error *err);

/* Stands for the name of a camera, a pipe or a URL. */
#define STREAM_STEM "stream"

/* Gives each of `images` a picture's path in `folder`: its own name, with -2, -3 and so on where
 * that is taken. No path leads to one of the images, nor to any file at all if the folder holds
 * one of them. A video gets an .mp4; a stream cannot be played again, so its path is always a new
 * one. The caller frees *out, also after a failure. */
kiln_status name_pictures(const kiln_strings *images, const char *folder, kiln_strings *out,
                          kiln_error *err);
