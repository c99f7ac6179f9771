/* Puts images into a ragged array as kiln_frames. */
#pragma once

#include "runtime/ragged.h"

#include <kiln/image.h>

size_t kiln_frame_bytes(int width, int height);

/* The array must have room. */
void kiln_frames_append(kiln_ragged *frames, const kiln_image *image);
