/* Adds ops to a graph. See op.h for their meaning and graph.h for how failures travel. */
#pragma once

#include "graph/graph.h"

/* A square window with no dilation and the same padding all round. */
kiln_window kiln_square_window(int size, int stride, int pad);

/* `bias` may be KILN_NONE. */
kiln_value kiln_conv(kiln_graph *g, kiln_value x, kiln_value filters, kiln_value bias,
                     kiln_window window, int groups);

typedef struct kiln_moments {
    kiln_value mean, variance;
} kiln_moments;

kiln_moments kiln_moments_of(kiln_graph *g, kiln_value x);

/* `moments` are either stored ones or kiln_moments_of(x). */
kiln_value kiln_batch_norm(kiln_graph *g, kiln_value x, kiln_value gamma, kiln_value beta,
                           kiln_moments moments, float epsilon);

/* Returns x itself for KILN_LINEAR, and for an affine function that changes nothing. */
kiln_value kiln_apply(kiln_graph *g, kiln_value x, kiln_activation activation);
kiln_value kiln_affine(kiln_graph *g, kiln_value x, float scale, float shift);

kiln_value kiln_binary(kiln_graph *g, kiln_binary_kind kind, kiln_value a, kiln_value b);
kiln_value kiln_fill(kiln_graph *g, kiln_dtype dtype, kiln_shape shape, double value);
kiln_value kiln_dropout(kiln_graph *g, kiln_value x, kiln_value controls, float probability,
                        uint32_t stream);

/* `axes` has a bit for each axis to reduce. */
kiln_value kiln_reduce(kiln_graph *g, kiln_reduction kind, kiln_value x, unsigned axes);
kiln_value kiln_softmax(kiln_graph *g, kiln_value x, int axis);

kiln_value kiln_pool(kiln_graph *g, kiln_reduction kind, kiln_value x, kiln_window window);
kiln_value kiln_upsample(kiln_graph *g, kiln_value x, int factor_y, int factor_x);

/* Always a new value, broadcast to `shape`. */
kiln_value kiln_copy(kiln_graph *g, kiln_value x, kiln_dtype dtype, kiln_shape shape);

/* These return x itself where they would change nothing. Reshaping keeps the C order. */
kiln_value kiln_reshape(kiln_graph *g, kiln_value x, kiln_shape shape);
kiln_value kiln_transpose(kiln_graph *g, kiln_value x, const int *order);
kiln_value kiln_concat(kiln_graph *g, const kiln_value *parts, int count, int axis);
kiln_value kiln_slice(kiln_graph *g, kiln_value x, int axis, int64_t start, int64_t length);
kiln_value kiln_slice_every(kiln_graph *g, kiln_value x, kiln_slice_attr slice);
kiln_value kiln_spread(kiln_graph *g, kiln_value x, kiln_slice_attr slice);

/* The layer's output tensor in Darknet: for a YOLO head the shape of `raw`, for a region head
 * N x H x W x slots x (5 + classes). */
kiln_value kiln_head_output(kiln_graph *g, kiln_value raw, const kiln_head *head);

typedef struct kiln_decoded {
    kiln_value objectness; /* N x boxes: cells row by row, slots innermost */
    /* N x boxes x (4 + classes): centre and size as fractions of the input, then each class's
     * score. A row is written only if its objectness is above the threshold. */
    kiln_value rows;
} kiln_decoded;

kiln_decoded kiln_head_decode(kiln_graph *g, kiln_value raw, kiln_value threshold,
                              const kiln_head *head);

/* Each image's boxes: N x most x 5 words that hold kiln_labels, and N counts. */
typedef struct kiln_truth {
    kiln_value labels, counts;
} kiln_truth;

typedef struct kiln_head_loss {
    kiln_value gradient; /* Darknet's deltas, negated */
    kiln_value terms;    /* the KILN_LOSS_TERMS sums from which the printed loss is made */
} kiln_head_loss;

kiln_head_loss kiln_head_loss_of(kiln_graph *g, kiln_value raw, kiln_truth truth,
                                 kiln_value class_weights, const kiln_head *head,
                                 const kiln_yolo_loss *loss);

/* Items of differing sizes: bytes, and where each item starts, followed by where the last ends. */
typedef struct kiln_ragged_value {
    kiln_value bytes, offsets;
} kiln_ragged_value;

/* Two new inputs, in that order. Their lengths are not part of the graph. */
kiln_ragged_value kiln_ragged_input(kiln_graph *g);

/* The network's input, from one kiln_frame for each image of the batch. */
kiln_value kiln_resample(kiln_graph *g, kiln_ragged_value frames, const kiln_image_attr *attr);

/* A training batch. `picks` has KILN_SCENE_LAYERS indices into `frames` and `labels` a sample. */
kiln_value kiln_augment(kiln_graph *g, kiln_ragged_value frames, kiln_ragged_value labels,
                        kiln_value picks, kiln_value controls, const kiln_image_attr *attr,
                        kiln_truth *truth);
