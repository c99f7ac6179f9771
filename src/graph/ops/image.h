/* References for the ops that make a network's input. */
#pragma once

#include "graph/ops/elementwise.h"
#include "math/collage.h"
#include "math/filter.h"

typedef struct kiln_pixel {
    int image, y, x;
} kiln_pixel;

KILN_INLINE kiln_pixel kiln_pixel_at(const kiln_view *map, int64_t item)
{
    const uint32_t height = (uint32_t)map->shape.dims[2], width = (uint32_t)map->shape.dims[3];
    const uint32_t row = (uint32_t)item / width;
    const kiln_pixel pixel = {(int)(row / height), (int)(row % height),
                              (int)((uint32_t)item % width)};
    return pixel;
}

KILN_INLINE void kiln_store_colour(const kiln_view *map, kiln_pixel at, kiln_rgb colour)
{
    const int64_t offset = kiln_offset4(map, at.image, 0, at.y, at.x);
    const bool grey = map->shape.dims[1] == 1;
    kiln_store(map, offset, grey ? kiln_grey(colour) : colour.r);
    if (grey) return;
    kiln_store(map, offset + map->strides[1], colour.g);
    kiln_store(map, offset + 2 * map->strides[1], colour.b);
}

KILN_INLINE const kiln_frame *kiln_frame_of(const kiln_call *call, int image)
{
    return (const kiln_frame *)((const uint8_t *)call->in[0].data +
                                ((const int64_t *)call->in[1].data)[image]);
}

KILN_INLINE kiln_placement kiln_place_frame(const kiln_image_attr *attr, const kiln_frame *frame)
{
    return kiln_place_image(&attr->preprocessing, frame->width, frame->height, attr->width,
                            attr->height);
}

/* What a plain RESAMPLE or AUGMENT_PAINT, which `op` names, gives for one pixel. */
KILN_INLINE kiln_rgb kiln_input_pixel(kiln_op_id op, const kiln_call *call, kiln_pixel at)
{
    if (op == KILN_OP_AUGMENT_PAINT)
        return kiln_painted_pixel((const uint8_t *)call->in[0].data,
                                  (const kiln_scene *)call->in[1].data + at.image, at.x, at.y);
    const kiln_frame *frame = kiln_frame_of(call, at.image);
    return kiln_resampled_pixel(frame, kiln_place_frame(&call->attr.image, frame), at.x, at.y);
}

KILN_INLINE void kiln_reference_resample(const kiln_call *call, int64_t item)
{
    const kiln_pixel at = kiln_pixel_at(call->out, item);
    const kiln_preprocessing *how = &call->attr.image.preprocessing;
    const kiln_frame *frame = kiln_frame_of(call, at.image);
    const kiln_rgb colour = kiln_filtered_pixel(
        frame, how->resampling, kiln_place_frame(&call->attr.image, frame), at.x, at.y);
    if (call->attr.image.channels == 1)
        kiln_store(call->out, kiln_offset4(call->out, at.image, 0, at.y, at.x),
                   kiln_normalised(how, 0, kiln_grey(colour)));
    else
        kiln_store_colour(call->out, at, kiln_normalised_colour(how, colour));
}

KILN_INLINE void kiln_reference_augment_paint(const kiln_call *call, int64_t item)
{
    const kiln_pixel at = kiln_pixel_at(call->out, item);
    kiln_store_colour(call->out, at, kiln_input_pixel(KILN_OP_AUGMENT_PAINT, call, at));
}

KILN_INLINE void kiln_reference_augment_draw(const kiln_call *call, int64_t sample)
{
    const kiln_image_attr *attr = &call->attr.image;
    const kiln_controls *controls = (const kiln_controls *)call->in[5].data;
    const kiln_scene_sources sources = {
        (const uint8_t *)call->in[0].data, (const uint8_t *)call->in[2].data,
        (const int64_t *)call->in[1].data, (const int64_t *)call->in[3].data,
        (const int32_t *)call->in[4].data + sample * KILN_SCENE_LAYERS};
    const int canvas[] = {attr->width, attr->height};
    kiln_random random = kiln_random_stream(controls->seed, KILN_FOR_AUGMENTATION, controls->step,
                                            controls->first_sample + (uint32_t)sample);
    const kiln_augmentation *a = &attr->augmentation;
    kiln_scene *scene = (kiln_scene *)call->out[0].data + sample;
    kiln_label *labels = (kiln_label *)call->out[1].data + sample * a->max_boxes;
    ((int32_t *)call->out[2].data)[sample] =
        a->for_classifier ? kiln_draw_collage(&random, a, &sources, canvas, scene, labels)
                          : kiln_draw_scene(&random, a, &sources, canvas, scene, labels);
}

/* A Gaussian blur along one axis, with OpenCV's deviation for that size. */
KILN_INLINE double kiln_blurred(const kiln_view *x, kiln_index at, int axis, int size)
{
    const int64_t centre = at.at[axis], last = x->shape.dims[axis] - 1;
    const float deviation = 0.15f * (float)size + 0.35f;
    double sum = 0, total = 0;
    for (int tap = -size / 2; tap <= size / 2; tap++) {
        const float weight = expf(-(float)(tap * tap) / (2 * deviation * deviation));
        at.at[axis] = KILN_MAX(0, KILN_MIN(centre + tap, last));
        sum += weight * kiln_load(x, kiln_offset(x, &at));
        total += weight;
    }
    return sum / total;
}

KILN_INLINE bool kiln_in_some_box(const kiln_call *call, const kiln_index *at)
{
    const kiln_label *labels =
        (const kiln_label *)call->in[2].data + at->at[0] * call->in[2].shape.dims[1];
    const float y = ((float)at->at[2] + 0.5f) / (float)call->attr.image.height;
    const float x = ((float)at->at[3] + 0.5f) / (float)call->attr.image.width;
    for (int i = 0; i < ((const int32_t *)call->in[3].data)[at->at[0]]; i++)
        if (2 * fabsf(x - labels[i].x) < labels[i].width &&
            2 * fabsf(y - labels[i].y) < labels[i].height)
            return true;
    return false;
}

KILN_INLINE void kiln_reference_augment_degrade(const kiln_call *call, int64_t item)
{
    const kiln_view *x = &call->in[0], *half_blurred = &call->in[5];
    const kiln_index at = kiln_unravel(&x->shape, item);
    const kiln_scene *scene = (const kiln_scene *)call->in[1].data + at.at[0];
    if (!kiln_present(half_blurred)) {
        kiln_set_result(call, &at, scene->blur_size ? kiln_blurred(x, at, 3, scene->blur_size) : 0);
        return;
    }
    const bool sharp =
        !scene->blur_size || (scene->blur_spares_boxes && kiln_in_some_box(call, &at));
    double value =
        sharp ? kiln_operand(call, 0, &at) : kiln_blurred(half_blurred, at, 2, scene->blur_size);
    if (scene->noise > 0) {
        const kiln_controls *controls = (const kiln_controls *)call->in[4].data;
        kiln_random random = kiln_random_stream(controls->seed, KILN_FOR_NOISE, controls->step,
                                                controls->first_sample + (uint32_t)at.at[0]);
        random.counter.v[0] = (uint32_t)(item % (kiln_count(x) / x->shape.dims[0]));
        value = fmax(0.0, fmin(value + scene->noise * kiln_random_gaussian(&random), 1.0));
    }
    kiln_set_result(call, &at, value + scene->tint[at.at[1]]);
}
