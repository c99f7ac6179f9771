/* A detection in the terms of a label. */
#pragma once

#include "math/box.h"

#include <kiln/detect.h>

/* Centre and size, as fractions of an image of that size. */
static inline kiln_box kiln_relative_box(const kiln_detection *found, int width, int height)
{
    return (kiln_box){(found->left + found->width / 2) / (float)width,
                      (found->top + found->height / 2) / (float)height, found->width / (float)width,
                      found->height / (float)height};
}
