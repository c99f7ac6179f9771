/* Darknet's augmentation for classifiers, as scenes for augment.h to paint. Each image of a scene
 * leaves one label, whose area is its share of the target. */
#pragma once

#include "math/augment.h"

enum { KILN_CLASSIFIER_BLUR = 15 };

/* Stretches, scales, turns and flips the image, and looks at a random part of it. */
KILN_INLINE void kiln_draw_view(kiln_random *random, const kiln_augmentation *a,
                                const kiln_frame *frame, const int *canvas, kiln_layer *layer)
{
    const float aspect = kiln_random_factor(random, a->aspect);
    const float sides[] = {(float)frame->width / aspect, (float)frame->height};
    const int crop =
        a->min_crop + (int)kiln_random_below(random, (uint32_t)(a->max_crop - a->min_crop + 1));
    /* A crop of the canvas's width just covers the canvas, as in inference. */
    const float scale = (float)crop / (float)canvas[0] *
                        fmaxf((float)canvas[0] / sides[0], (float)canvas[1] / sides[1]);
    const float flip = kiln_random_bits(random) & 1 && a->flip ? -1.f : 1.f;
    float degrees = kiln_random_uniform(random, -a->angle, a->angle);
    degrees += kiln_random_uniform(random, -a->crop.angle, a->crop.angle);

    /* Before turning, in the image's pixels from its centre: a step on the canvas, and its corner.
     */
    const float steps[] = {flip * aspect / scale, 1 / scale};
    float corner[2];
    for (int axis = 0; axis < 2; axis++) {
        const float room = fmaxf(sides[axis] * scale - (float)canvas[axis], 0);
        float shift = room * kiln_random_uniform(random, -0.5f, 0.5f);
        shift += (float)a->crop.slack[axis] * kiln_random_uniform(random, -0.5f, 0.5f);
        corner[axis] = steps[axis] * (shift - (float)(canvas[axis] - 1) / 2);
    }
    const float cosine = cosf(degrees * 0.017453293f), sine = sinf(degrees * 0.017453293f);
    layer->x.start = (float)(frame->width - 1) / 2 + cosine * corner[0] - sine * corner[1];
    layer->y.start = (float)(frame->height - 1) / 2 + sine * corner[0] + cosine * corner[1];
    layer->x.step = cosine * steps[0];
    layer->y.step = cosine * steps[1];
    layer->shear[0] = -sine * steps[1];
    layer->shear[1] = sine * steps[0];
    layer->turned = degrees != 0;
    layer->on_black = true;

    kiln_draw_colours(random, a, layer);
    if (a->crop.saturation > 0) layer->saturation *= kiln_random_factor(random, a->crop.saturation);
    if (a->crop.exposure > 0) layer->exposure *= kiln_random_factor(random, a->crop.exposure);
}

KILN_INLINE void kiln_draw_patch(kiln_random *random, const int *canvas, kiln_scene *scene)
{
    for (int axis = 0; axis < 2; axis++) {
        const int size = (int)((float)canvas[axis] * kiln_random_uniform(random, 0.3f, 0.8f));
        scene->patch[axis] = KILN_MAX(size, 1);
        scene->cut[axis] =
            (int)kiln_random_below(random, (uint32_t)(canvas[axis] - scene->patch[axis] + 1));
    }
}

KILN_INLINE float kiln_layer_share(const kiln_scene *scene, const int *canvas, int index)
{
    const float width = (float)canvas[0], height = (float)canvas[1];
    if (scene->layer_count == 4) {
        const float left = (float)scene->cut[0] / width, top = (float)scene->cut[1] / height;
        return (index % 2 ? 1 - left : left) * (index / 2 ? 1 - top : top);
    }
    if (!scene->patch[0]) return 1 / (float)scene->layer_count;
    const float pasted = (float)scene->patch[0] / width * (float)scene->patch[1] / height;
    return index ? pasted : 1 - pasted;
}

/* As kiln_draw_scene(). An image's class is that of its first label. */
KILN_INLINE int kiln_draw_collage(kiln_random *random, const kiln_augmentation *a,
                                  const kiln_scene_sources *from, const int *canvas,
                                  kiln_scene *scene, kiln_label *labels)
{
    kiln_start_scene(random, a, canvas, scene);
    if (scene->layer_count == 2 && a->cutmix) kiln_draw_patch(random, canvas, scene);
    int count = 0;
    for (int index = 0; index < scene->layer_count; index++) {
        const int pick = from->picks[index];
        kiln_layer *layer = &scene->layers[index];
        layer->frame = from->frame_offsets[pick];
        kiln_draw_view(random, a, (const kiln_frame *)(from->frames + layer->frame), canvas, layer);
        int given;
        const kiln_label *own = kiln_labels_of_pick(from, pick, &given);
        if (!given || count == a->max_boxes) continue;
        const kiln_label label = {0.5f, 0.5f, kiln_layer_share(scene, canvas, index), 1,
                                  own->class_id};
        labels[count++] = label;
    }
    if (a->blur && kiln_random_below(random, 4) == 0)
        scene->blur_size = a->blur == 1 ? KILN_CLASSIFIER_BLUR : a->blur / 2 * 2 + 1;
    for (int c = 0; c < 3; c++)
        scene->tint[c] = a->crop.shift * kiln_random_uniform(random, -0.5f, 0.5f);
    return count;
}
