/* Pictures with their detections drawn in. */
#pragma once

#include "draw/canvas.h"

#include <kiln/detect.h>

/* Paints the image at the origin, `zoom` times its size, with a labelled box for each detection. */
void overlay_draw(cairo_t *cr, const kiln_image *image, double zoom, kiln_detections found,
                  const char *const *names);

/* The same into a file, at the image's size unless that is too small for text.
 * Any thread may call it. */
kiln_status overlay_save(const kiln_image *image, kiln_detections found, const char *const *names,
                         const char *path, kiln_error *err);

/* The same into the image's own pixels, as for a frame of a video. Any thread may call it. */
kiln_status overlay_paint(const kiln_image *image, kiln_detections found, const char *const *names,
                          kiln_error *err);
