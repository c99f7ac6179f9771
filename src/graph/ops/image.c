/* The ops that make a network's input from images of any size. */
#include "graph/definition.h"
#include "math/augment.h"

kiln_ragged_value kiln_ragged_input(kiln_graph *g)
{
    const kiln_value bytes = kiln_graph_input(g, KILN_U8, KILN_SHAPE(1));
    return (kiln_ragged_value){bytes, kiln_graph_input(g, KILN_I64, KILN_SHAPE(1))};
}

kiln_value kiln_resample(kiln_graph *g, kiln_ragged_value frames, const kiln_image_attr *attr)
{
    return kiln_graph_add(
        g, &(kiln_node){KILN_OP_RESAMPLE, {.image = *attr}, {frames.bytes, frames.offsets}});
}

kiln_value kiln_augment(kiln_graph *g, kiln_ragged_value frames, kiln_ragged_value labels,
                        kiln_value picks, kiln_value controls, const kiln_image_attr *attr,
                        kiln_truth *truth)
{
    kiln_node draw = {
        KILN_OP_AUGMENT_DRAW,
        {.image = *attr},
        {frames.bytes, frames.offsets, labels.bytes, labels.offsets, picks, controls}};
    const kiln_value scenes = kiln_graph_add(g, &draw);
    *truth = (kiln_truth){draw.out[1], draw.out[2]};
    const kiln_value x =
        kiln_graph_add(g, &(kiln_node){KILN_OP_AUGMENT_PAINT, draw.attr, {frames.bytes, scenes}});
    const kiln_augmentation *a = &attr->augmentation;
    if (!a->blur && !a->gaussian_noise && a->crop.shift == 0) return x;

    kiln_node degrade = {
        KILN_OP_AUGMENT_DEGRADE, draw.attr, {x, scenes, truth->labels, truth->counts, controls}};
    degrade.in[5] = a->blur ? kiln_graph_add(g, &degrade) : x;
    return kiln_graph_add(g, &degrade);
}

static void input_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_image_attr *a = &call->attr.image;
    kiln_require(g, a->channels == 1 || a->channels == 3,
                 "images have 1 or 3 channels, but the network takes %d", a->channels);
    call->out[0] = kiln_result(KILN_F32, KILN_SHAPE(a->batch, a->channels, a->height, a->width));
}

static int64_t pixels(const kiln_call *call)
{
    return kiln_pixels(call->out);
}

static void draw_shape(kiln_graph *, kiln_call *call)
{
    const kiln_image_attr *a = &call->attr.image;
    call->out[0] = kiln_result(KILN_U8, KILN_SHAPE(a->batch, sizeof(kiln_scene)));
    call->out[1] = kiln_result(KILN_I32, KILN_SHAPE(a->batch, a->augmentation.max_boxes, 5));
    call->out[2] = kiln_result(KILN_I32, KILN_SHAPE(a->batch));
}

static int64_t samples(const kiln_call *call)
{
    return call->attr.image.batch;
}

const kiln_op kiln_op_resample = {.required = 2, .shape = input_shape, .items = pixels};
const kiln_op kiln_op_augment_draw = {.required = 6, .shape = draw_shape, .items = samples};
const kiln_op kiln_op_augment_paint = {.required = 2, .shape = input_shape, .items = pixels};
const kiln_op kiln_op_augment_degrade = {.required = 5};
