/* A grid of overlapping tiles, and the merging of what they saw. */
#pragma once

#include "base/error.h"

#include <kiln/detect.h>

/* Tiles of one size, spread evenly from one end of an image's side to the other. */
typedef struct kiln_tile_axis {
    int length, tile, count;
} kiln_tile_axis;

kiln_tile_axis kiln_tile_axis_of(int length, int tile, float overlap);
int kiln_tile_start(const kiln_tile_axis *axis, int index);

/* Views are numbered along the rows of tiles; the one after the last tile is the whole image. */
typedef struct kiln_tile_grid {
    kiln_tile_axis axes[2]; /* across, down */
} kiln_tile_grid;

typedef struct kiln_area {
    float low[2], high[2];
} kiln_area;

kiln_area kiln_view_area(const kiln_tile_grid *grid, int view);

typedef struct kiln_sighting {
    kiln_area box; /* in pixels of the image */
    float score;
    int32_t class_id;
    int32_t view;
    enum {
        KILN_SIGHTING_NEW,
        KILN_SIGHTING_KEPT,
        KILN_SIGHTING_MERGED,
        KILN_SIGHTING_DOUBTED
    } fate;
} kiln_sighting;

/* Keeps one sighting of each object, with the whole object's box and its best score. The sightings
 * come in the order of their views, as KILN_SIGHTING_NEW. */
kiln_status kiln_merge_sightings(const kiln_tile_grid *grid, kiln_sighting *sightings, int count,
                                 kiln_error *err);
