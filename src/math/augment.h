/* Darknet's augmentation. First a scene is drawn at random for each sample, which also moves the
 * labels; then every pixel is painted from the scene alone. collage.h draws a classifier's. */
#pragma once

#include "math/frame.h"
#include "math/random.h"

#include <kiln/dataset.h>
#include <string.h>

enum { KILN_SCENE_LAYERS = 4, KILN_BACKGROUND_BLUR = 17 };

/* Along one axis, canvas pixel i shows the image at start + step i. */
typedef struct kiln_mapping {
    float start, step;
} kiln_mapping;

/* One image's part in a scene. */
typedef struct kiln_layer {
    int64_t frame; /* its offset among the frames */
    kiln_mapping x, y;
    float hue, saturation, exposure;
    bool turned;   /* x also moves by shear[0] for each row, and y by shear[1] for each column */
    bool on_black; /* else the image's mean colour surrounds it */
    float shear[2];
} kiln_layer;

typedef struct kiln_scene {
    int32_t layer_count; /* 2: an even blend; 4: a mosaic, cut at `cut` */
    int32_t cut[2];
    int32_t patch[2];  /* unless 0, the second of 2 layers is pasted at `cut`, in this size */
    int32_t blur_size; /* 0 for none */
    bool blur_spares_boxes;
    float noise;   /* its deviation */
    float tint[3]; /* added to red, green and blue */
    kiln_layer layers[KILN_SCENE_LAYERS];
} kiln_scene;

/* A window on an image along one axis, as the fractions by which its edges move inward. */
typedef struct kiln_crop {
    float low, high;
} kiln_crop;

/* Where an image's fractions land on the canvas's, and the part of the canvas that shows it. */
typedef struct kiln_projection {
    float offset, scale, low, high;
} kiln_projection;

KILN_INLINE void kiln_draw_crops(kiln_random *random, const kiln_augmentation *a,
                                 const kiln_frame *frame, const int *canvas, kiln_crop *crops)
{
    const float r = a->resize > 0 ? a->resize : 1;
    const float least = r > 1 ? (1 - r) / 2 : (1 - 1 / r) / 2, most = r > 1 ? (1 - 1 / r) / 2 : 0;
    const float zoom_low = kiln_random_uniform(random, least, most);
    const float zoom_high = kiln_random_uniform(random, least, most);
    const float excess =
        (float)frame->width * (float)canvas[1] / ((float)frame->height * (float)canvas[0]);
    for (int axis = 0; axis < 2; axis++) {
        const float needed = axis ? excess : 1 / excess;
        const float margin = a->letter_box && needed > 1 ? (needed - 1) / 2 : 0;
        crops[axis].low = zoom_low - margin + kiln_random_uniform(random, -a->jitter, a->jitter);
        crops[axis].high = zoom_high - margin + kiln_random_uniform(random, -a->jitter, a->jitter);
        crops[axis].high = fminf(crops[axis].high, 0.95f - crops[axis].low);
    }
}

/* `side` says which part of a mosaic the image fills along this axis: -1 the one before `cut`,
 * which shows the end of the window, +1 the one after it, and 0 the whole canvas. */
KILN_INLINE kiln_projection kiln_project_axis(kiln_crop crop, bool flip, int side, bool flush,
                                              int cut, int canvas, int image, kiln_mapping *mapping)
{
    const float span = 1 - crop.low - crop.high, length = (float)canvas;
    float before = flip ? crop.high : crop.low; /* in the direction of the canvas */
    if (flush && side) before = side > 0 ? 0 : 1 - span;

    float shift = 0; /* in pixels; it also skips any padding at the corner that is shown */
    if (side < 0)
        shift = (float)(cut - canvas) +
                floorf(fminf(length * fmaxf(before + span - 1, 0) / span, (float)(canvas - cut)));
    if (side > 0) shift = (float)cut - floorf(fminf(length * fmaxf(-before, 0) / span, (float)cut));

    const float step = kiln_source_step(span * (float)image, canvas);
    const float start = before * (float)image - shift * step;
    mapping->start = flip ? (float)(image - 1) - start : start;
    mapping->step = flip ? -step : step;
    const kiln_projection projection = {((flip ? 1.f : 0.f) - before) / span + shift / length,
                                        (flip ? -1 : 1) / span, side > 0 ? (float)cut / length : 0,
                                        side < 0 ? (float)cut / length : 1};
    return projection;
}

/* Moves and clips an interval; false if less than a pixel of it is left. */
KILN_INLINE bool kiln_project_interval(kiln_projection p, int canvas, float *centre, float *size)
{
    const float middle = p.offset + p.scale * *centre, half = fabsf(p.scale) * *size / 2;
    const float low = fmaxf(middle - half, p.low), high = fminf(middle + half, p.high);
    *centre = (low + high) / 2;
    *size = high - low;
    return *size * (float)canvas >= 1;
}

/* The images and labels that a sample may use. */
typedef struct kiln_scene_sources {
    const uint8_t *frames, *labels;
    const int64_t *frame_offsets, *label_offsets;
    const int32_t *picks;
} kiln_scene_sources;

KILN_INLINE const kiln_label *kiln_labels_of_pick(const kiln_scene_sources *from, int pick,
                                                  int *count)
{
    *count = (int)((from->label_offsets[pick + 1] - from->label_offsets[pick]) /
                   (int64_t)sizeof(kiln_label));
    return (const kiln_label *)(from->labels + from->label_offsets[pick]);
}

KILN_INLINE void kiln_draw_colours(kiln_random *random, const kiln_augmentation *a,
                                   kiln_layer *layer)
{
    layer->hue = kiln_random_uniform(random, -a->hue, a->hue);
    layer->saturation = kiln_random_factor(random, a->saturation);
    layer->exposure = kiln_random_factor(random, a->exposure);
}

/* Draws layer number `index`, appends its labels to `out` and returns their new count. */
KILN_INLINE int kiln_draw_layer(kiln_random *random, const kiln_augmentation *a,
                                const kiln_scene_sources *from, const int *canvas,
                                kiln_scene *scene, int index, kiln_label *out, int count)
{
    const int pick = from->picks[index];
    kiln_layer *layer = &scene->layers[index];
    layer->frame = from->frame_offsets[pick];
    const kiln_frame *frame = (const kiln_frame *)(from->frames + layer->frame);
    kiln_crop crops[2];
    kiln_draw_crops(random, a, frame, canvas, crops);
    const uint32_t coins = kiln_random_bits(random);
    const bool mosaic = scene->layer_count == 4, flip = a->flip && coins & 1, flush = coins & 2;
    const kiln_projection across =
        kiln_project_axis(crops[0], flip, mosaic ? index % 2 * 2 - 1 : 0, flush, scene->cut[0],
                          canvas[0], frame->width, &layer->x);
    const kiln_projection down =
        kiln_project_axis(crops[1], false, mosaic ? index / 2 * 2 - 1 : 0, flush, scene->cut[1],
                          canvas[1], frame->height, &layer->y);
    kiln_draw_colours(random, a, layer);

    int given;
    const kiln_label *labels = kiln_labels_of_pick(from, pick, &given);
    const int first = (int)kiln_random_below(random, (uint32_t)given);
    for (int i = 0; i < given && count < a->max_boxes; i++) {
        kiln_label label = labels[(first + i) % given];
        if (kiln_project_interval(across, canvas[0], &label.x, &label.width) &&
            kiln_project_interval(down, canvas[1], &label.y, &label.height))
            out[count++] = label;
    }
    return count;
}

KILN_INLINE int kiln_most_layers(const kiln_augmentation *a)
{
    return a->mosaic ? 4 : a->mixup || a->cutmix ? 2 : 1;
}

/* The first draw of a sample's stream, so that the host can tell which images it must supply. */
KILN_INLINE int kiln_draw_layer_count(kiln_random *random, const kiln_augmentation *a)
{
    const uint32_t coins = kiln_random_bits(random);
    return coins & 1 ? 1 : a->cutmix && coins & 2 ? 2 : kiln_most_layers(a);
}

KILN_INLINE void kiln_start_scene(kiln_random *random, const kiln_augmentation *a,
                                  const int *canvas, kiln_scene *scene)
{
    memset(scene, 0, sizeof *scene);
    scene->layer_count = kiln_draw_layer_count(random, a);
    for (int axis = 0; axis < 2; axis++)
        scene->cut[axis] = (int)((float)canvas[axis] * kiln_random_uniform(random, 0.2f, 0.8f));
}

/* `canvas` is the width and the height. Returns how many labels it wrote. */
KILN_INLINE int kiln_draw_scene(kiln_random *random, const kiln_augmentation *a,
                                const kiln_scene_sources *from, const int *canvas,
                                kiln_scene *scene, kiln_label *labels)
{
    kiln_start_scene(random, a, canvas, scene);
    int count = 0;
    for (int index = 0; index < scene->layer_count; index++)
        count = kiln_draw_layer(random, a, from, canvas, scene, index, labels, count);

    const uint32_t blur = a->blur ? kiln_random_below(random, 3) : 0;
    int size = a->blur;
    for (int i = 0; blur == 2 && i < count; i++) {
        const int side =
            (int)fminf(labels[i].width * (float)canvas[0], labels[i].height * (float)canvas[1]);
        size = KILN_MIN(size, side / 8);
    }
    scene->blur_spares_boxes = blur == 1 || (blur == 2 && size == 1);
    scene->blur_size = scene->blur_spares_boxes ? KILN_BACKGROUND_BLUR
                       : blur && size           ? size / 2 * 2 + 1
                                                : 0;
    if (a->gaussian_noise && kiln_random_bits(random) & 1)
        scene->noise = (float)KILN_MIN(a->gaussian_noise, 127) / 255;
    return count;
}

/* How much of the chroma the channel lacks whose own hue is `sector` sixths of a turn away. */
KILN_INLINE float kiln_hue_ramp(float sector)
{
    sector -= sector >= 6 ? 6.f : 0.f;
    const float ramp = KILN_MIN(sector, 4 - sector);
    return KILN_MAX(0.f, KILN_MIN(ramp, 1.f));
}

KILN_INLINE kiln_rgb kiln_distort_colour(const kiln_layer *layer, kiln_rgb c)
{
    const float high = KILN_MAX(c.r, KILN_MAX(c.g, c.b)),
                chroma = high - KILN_MIN(c.r, KILN_MIN(c.g, c.b));
    const float rise = high == c.r ? c.g - c.b : high == c.g ? c.b - c.r : c.r - c.g;
    float hue = (high == c.r   ? 0.f
                 : high == c.g ? 2.f
                               : 4.f) +
                rise / KILN_MAX(chroma, 1e-9f) + 6 * layer->hue;
    hue -= 6 * floorf(hue * (1.f / 6));
    const float value = KILN_MIN(high * layer->exposure, 1.f);
    const float saturation = chroma / KILN_MAX(high, 1e-9f) * layer->saturation;
    const float depth = value * KILN_MIN(saturation, 1.f);
    const kiln_rgb out = {value - depth * kiln_hue_ramp(hue + 5),
                          value - depth * kiln_hue_ramp(hue + 3),
                          value - depth * kiln_hue_ramp(hue + 1)};
    return out;
}

KILN_INLINE kiln_rgb kiln_layer_colour(const uint8_t *frames, const kiln_layer *layer, int x, int y)
{
    const kiln_frame *frame = (const kiln_frame *)(frames + layer->frame);
    float u = layer->x.start + layer->x.step * (float)x;
    float v = layer->y.start + layer->y.step * (float)y;
    if (layer->turned) {
        u += layer->shear[0] * (float)y;
        v += layer->shear[1] * (float)x;
    }
    if (u >= -0.5f && v >= -0.5f && u <= (float)frame->width - 0.5f &&
        v <= (float)frame->height - 0.5f)
        return kiln_frame_sample(frame, u, v);
    const float unit = layer->on_black ? 0 : 1.f / 255;
    const kiln_rgb mean = {(float)frame->mean[0] * unit, (float)frame->mean[1] * unit,
                           (float)frame->mean[2] * unit};
    return mean;
}

/* Whether column (axis 0) or row (axis 1) `at` crosses the pasted layer. */
KILN_INLINE bool kiln_in_patch(const kiln_scene *scene, int axis, int at)
{
    return (uint32_t)(at - scene->cut[axis]) < (uint32_t)scene->patch[axis];
}

KILN_INLINE kiln_rgb kiln_painted_pixel(const uint8_t *frames, const kiln_scene *scene, int x,
                                        int y)
{
    const kiln_layer *layer = scene->layers;
    if (scene->layer_count == 4) layer += (x >= scene->cut[0]) + 2 * (y >= scene->cut[1]);
    if (scene->layer_count == 2) layer += kiln_in_patch(scene, 0, x) && kiln_in_patch(scene, 1, y);
    const kiln_rgb a = kiln_distort_colour(layer, kiln_layer_colour(frames, layer, x, y));
    if (scene->layer_count != 2 || scene->patch[0]) return a;
    const kiln_rgb b = kiln_distort_colour(layer + 1, kiln_layer_colour(frames, layer + 1, x, y));
    const kiln_rgb blend = {(a.r + b.r) / 2, (a.g + b.g) / 2, (a.b + b.b) / 2};
    return blend;
}
