/* Finds small objects in large images, by looking at them tile by tile. */
#ifndef KILN_TILING_H
#define KILN_TILING_H

#include <kiln/detect.h>

typedef struct kiln_tiler kiln_tiler;

/* Zero means the default in every field. */
typedef struct kiln_tile_options {
    int width, height; /* in pixels of the image; default: the network's input size */
    float overlap;     /* the least part of a tile that its neighbour shares; default: 0.2 */
} kiln_tile_options;

enum { KILN_SMALLEST_TILE = 16, KILN_MAX_TILES = 1 << 16 };
#define KILN_MAX_TILE_OVERLAP 0.75f

/* `detector` must outlive the tiler, and its batch is how many tiles run at once. `options` may be
 * NULL. */
KILN_API kiln_status kiln_tiler_create(kiln_detector *detector, const kiln_tile_options *options,
                                       kiln_tiler **out, kiln_error *err);
KILN_API void kiln_tiler_free(kiln_tiler *tiler);

/* As kiln_detect(), which it calls, but on overlapping tiles and, for large objects, on the whole
 * image. An object that several tiles see, whole or in parts, gets one box.
 * The tiler owns the items, which last until its next call. */
KILN_API kiln_status kiln_detect_tiled(kiln_tiler *tiler, const kiln_image *images, int count,
                                       const kiln_detect_options *options, kiln_detections *results,
                                       kiln_error *err);

#endif
