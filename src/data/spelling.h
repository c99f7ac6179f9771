/* Unicode spells "é" as one character or as two. macOS writes file names the second way and most
 * other programs the first, so one data set often holds both. */
#pragma once

#include "base/file.h"

/* A copy in the composed form (NFC), which the caller frees. Text that is not UTF-8 stays as it is.
 * NULL if memory ran out. */
char *kiln_composed(const char *text);

/* Whether the path exists, as it is or with some of its parts in the other form. If so, *path is
 * spelled as on the disk. */
bool kiln_find_spelling(kiln_path *path);
