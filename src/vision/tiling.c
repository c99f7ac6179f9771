/* Cuts images into tiles, runs them in batches, and gathers their boxes. */
#include "base/list.h"
#include "formats/model.h"
#include "vision/detector.h"
#include "vision/seams.h"
#include "vision/suppression.h"

#include <kiln/tiling.h>
#include <stdlib.h>
#include <string.h>

static const float default_overlap = 0.2f;

struct kiln_tiler {
    kiln_detector *detector;
    kiln_tile_options options;
    kiln_image *views; /* a batch of them */
    kiln_detections *seen;
    KILN_LIST(uint8_t) pixels;
    KILN_LIST(kiln_sighting) sightings;
    KILN_LIST(kiln_candidate) candidates;
    KILN_LIST(kiln_detection) found;
};

kiln_status kiln_tiler_create(kiln_detector *detector, const kiln_tile_options *options,
                              kiln_tiler **out, kiln_error *err)
{
    *out = nullptr;
    const kiln_model_info *network = &kiln_detector_model(detector)->info;
    kiln_tile_options tiles = options ? *options : (kiln_tile_options){};
    if (!tiles.width) tiles.width = network->width;
    if (!tiles.height) tiles.height = network->height;
    if (tiles.overlap == 0) tiles.overlap = default_overlap;
    if (KILN_MIN(tiles.width, tiles.height) < KILN_SMALLEST_TILE ||
        !(tiles.overlap > 0 && tiles.overlap <= KILN_MAX_TILE_OVERLAP))
        return kiln_fail(err, KILN_INVALID,
                         "tiles must have sides of at least %d pixels, and overlap by at most %g",
                         KILN_SMALLEST_TILE, KILN_MAX_TILE_OVERLAP);
    const int batch = kiln_detector_batch(detector);
    kiln_tiler *t = malloc(sizeof *t);
    if (!t) return kiln_out_of_memory(err);
    *t = (kiln_tiler){detector, tiles, calloc(batch, sizeof *t->views),
                      calloc(batch, sizeof *t->seen)};
    if (!t->views || !t->seen) {
        kiln_tiler_free(t);
        return kiln_out_of_memory(err);
    }
    *out = t;
    return KILN_OK;
}

void kiln_tiler_free(kiln_tiler *t)
{
    if (!t) return;
    free(t->views);
    free(t->seen);
    free(t->pixels.items);
    free(t->sightings.items);
    free(t->candidates.items);
    free(t->found.items);
    free(t);
}

static kiln_image crop(const kiln_image *image, const kiln_tile_grid *grid, int view, uint8_t *room)
{
    const kiln_tile_axis *across = &grid->axes[0], *down = &grid->axes[1];
    const size_t left = kiln_tile_start(across, view % across->count);
    const size_t top = kiln_tile_start(down, view / across->count),
                 pitch = (size_t)across->tile * 3;
    for (int y = 0; y < down->tile; y++)
        memcpy(room + y * pitch, image->pixels + ((top + y) * image->width + left) * 3, pitch);
    return (kiln_image){across->tile, down->tile, room};
}

static kiln_status note_sightings(kiln_tiler *t, const kiln_tile_grid *grid, int view,
                                  kiln_detections seen, kiln_error *err)
{
    const kiln_area area = kiln_view_area(grid, view);
    for (const kiln_detection *d = seen.items; d < seen.items + seen.count; d++) {
        const float left = area.low[0] + d->left, top = area.low[1] + d->top;
        const kiln_area box = {{left, top}, {left + d->width, top + d->height}};
        if (!KILN_PUSH(t->sightings, (kiln_sighting){box, d->score, d->class_id, view}))
            return kiln_out_of_memory(err);
    }
    return KILN_OK;
}

static kiln_status look_at_views(kiln_tiler *t, const kiln_image *image, const kiln_tile_grid *grid,
                                 kiln_detect_options options, kiln_error *err)
{
    const int tiles = grid->axes[0].count * grid->axes[1].count;
    const int batch = KILN_MIN(kiln_detector_batch(t->detector), tiles + 1);
    const size_t tile_bytes = (size_t)grid->axes[0].tile * grid->axes[1].tile * 3;
    if (!KILN_RESERVE(t->pixels, batch * tile_bytes)) return kiln_out_of_memory(err);
    options.limit = 0;
    t->sightings.count = 0;
    for (int first = 0; first <= tiles; first += batch) {
        const int count = KILN_MIN(batch, tiles + 1 - first);
        for (int i = 0; i < count; i++)
            t->views[i] = first + i == tiles
                              ? *image
                              : crop(image, grid, first + i, t->pixels.items + i * tile_bytes);
        KILN_TRY(kiln_detect(t->detector, t->views, count, &options, t->seen, err));
        for (int i = 0; i < count; i++)
            KILN_TRY(note_sightings(t, grid, first + i, t->seen[i], err));
    }
    return KILN_OK;
}

/* Boxes that grew may now overlap by more than the options allow. */
static kiln_status keep_objects(kiln_tiler *t, const kiln_detect_options *options, kiln_error *err)
{
    if (!KILN_RESERVE(t->candidates, t->sightings.count) ||
        !KILN_RESERVE(t->found, t->found.count + t->sightings.count))
        return kiln_out_of_memory(err);
    int count = 0;
    for (int i = 0; i < (int)t->sightings.count; i++) {
        const kiln_sighting *s = &t->sightings.items[i];
        const float width = s->box.high[0] - s->box.low[0], height = s->box.high[1] - s->box.low[1];
        const kiln_box box = {s->box.low[0] + width / 2, s->box.low[1] + height / 2, width, height};
        if (s->fate == KILN_SIGHTING_KEPT)
            t->candidates.items[count++] = (kiln_candidate){box, s->score, s->class_id, i};
    }
    const kiln_model *model = kiln_detector_model(t->detector);
    count = kiln_suppress(t->candidates.items, count, options->overlap, model->suppression.beta,
                          options->limit);
    for (int i = 0; i < count; i++) {
        const kiln_candidate *c = &t->candidates.items[i];
        const float *corner = t->sightings.items[c->order].box.low;
        t->found.items[t->found.count++] =
            (kiln_detection){corner[0], corner[1], c->box.w, c->box.h, c->score, c->class_id};
    }
    return KILN_OK;
}

static kiln_status detect_untiled(kiln_tiler *t, const kiln_image *image,
                                  const kiln_detect_options *options, kiln_error *err)
{
    KILN_TRY(kiln_detect(t->detector, image, 1, options, t->seen, err));
    for (int i = 0; i < t->seen->count; i++)
        if (!KILN_PUSH(t->found, t->seen->items[i])) return kiln_out_of_memory(err);
    return KILN_OK;
}

static kiln_status detect_in_image(kiln_tiler *t, const kiln_image *image,
                                   const kiln_detect_options *options, kiln_error *err)
{
    const kiln_tile_options *tile = &t->options;
    const kiln_tile_grid grid = {{kiln_tile_axis_of(image->width, tile->width, tile->overlap),
                                  kiln_tile_axis_of(image->height, tile->height, tile->overlap)}};
    const int64_t tiles = (int64_t)grid.axes[0].count * grid.axes[1].count;
    /* The detector also has the words for what makes no sense. */
    if (tiles == 1 || !image->pixels || KILN_MIN(image->width, image->height) < 1 ||
        options->limit < 0)
        return detect_untiled(t, image, options, err);
    if (tiles > KILN_MAX_TILES)
        return kiln_fail(err, KILN_UNSUPPORTED,
                         "an image of %dx%d has %lld tiles of %dx%d, past the limit of %d",
                         image->width, image->height, (long long)tiles, tile->width, tile->height,
                         KILN_MAX_TILES);
    KILN_TRY(look_at_views(t, image, &grid, *options, err));
    KILN_TRY(kiln_merge_sightings(&grid, t->sightings.items, (int)t->sightings.count, err));
    return keep_objects(t, options, err);
}

kiln_status kiln_detect_tiled(kiln_tiler *t, const kiln_image *images, int count,
                              const kiln_detect_options *options, kiln_detections *results,
                              kiln_error *err)
{
    const kiln_detect_options chosen = options ? *options : kiln_detect_defaults();
    t->found.count = 0;
    for (int i = 0; i < count; i++) {
        const size_t before = t->found.count;
        KILN_TRY(detect_in_image(t, &images[i], &chosen, err));
        results[i].count = (int)(t->found.count - before);
    }
    for (int i = 0; i < count; i++)
        results[i].items = i ? results[i - 1].items + results[i - 1].count : t->found.items;
    return KILN_OK;
}
