/* Adds ops to a graph. See op.h for their meaning and graph.h for how failures travel. */
#pragma once

#include "graph/graph.h"

/* A square window with no dilation and the same padding all round. */
kiln_window kiln_square_window(int size, int stride, int pad);

/* `bias` may be KILN_NONE. */
kiln_value kiln_conv(kiln_graph *g, kiln_value x, kiln_value filters, kiln_value bias,
                     kiln_window window, int groups);

/* `filters` is inputs x outputs/groups x size, and the window is that of the convolution which
 * takes the result's size to x's. `extra` (may be NULL) adds rows and columns that its stride
 * skips. */
kiln_value kiln_conv_transpose(kiln_graph *g, kiln_value x, kiln_value filters, kiln_value bias,
                               kiln_window window, int groups, const int *extra);

/* NumPy's matmul, after swapping the last two axes of the operands that are `transposed`. */
kiln_value kiln_matmul(kiln_graph *g, kiln_value a, kiln_value b, bool a_transposed,
                       bool b_transposed);

typedef struct kiln_moments {
    kiln_value mean, variance;
} kiln_moments;

kiln_moments kiln_moments_of(kiln_graph *g, kiln_value x);

/* `moments` are either stored ones or kiln_moments_of(x). */
kiln_value kiln_batch_norm(kiln_graph *g, kiln_value x, kiln_value gamma, kiln_value beta,
                           kiln_moments moments, float epsilon);

/* Over `axis` and all after it. `gamma` and `beta` broadcast to x, and may be KILN_NONE. */
kiln_value kiln_layer_norm(kiln_graph *g, kiln_value x, kiln_value gamma, kiln_value beta, int axis,
                           double epsilon);
kiln_value kiln_lrn(kiln_graph *g, kiln_value x, kiln_lrn_attr attr);

/* Returns x itself for KILN_LINEAR, and for an affine function that changes nothing. */
kiln_value kiln_apply(kiln_graph *g, kiln_value x, kiln_activation f);
kiln_value kiln_affine(kiln_graph *g, kiln_value x, float scale, float shift);
kiln_value kiln_evaluate_function(kiln_graph *g, kiln_function_kind kind, kiln_value x);

/* Both broadcast as NumPy does. The result has the first operand's type. */
kiln_value kiln_binary(kiln_graph *g, kiln_binary_kind kind, kiln_value a, kiln_value b);
kiln_value kiln_power(kiln_graph *g, kiln_value base, kiln_value exponent);

/* One element of the type and rank of `like`: a constant that, unlike an activation's, is exact in
 * float64. */
kiln_value kiln_scalar(kiln_graph *g, kiln_value like, double value);
kiln_value kiln_random_fill(kiln_graph *g, const kiln_random_attr *attr);
kiln_value kiln_fill(kiln_graph *g, kiln_dtype dtype, kiln_shape shape, double value);
kiln_value kiln_dropout(kiln_graph *g, kiln_value x, kiln_value controls, float probability,
                        uint32_t stream);

/* `axes` has a bit for each axis to reduce. */
kiln_value kiln_reduce(kiln_graph *g, kiln_reduction kind, kiln_value x, unsigned axes);
kiln_value kiln_softmax(kiln_graph *g, kiln_value x, int axis);
kiln_value kiln_log_softmax(kiln_graph *g, kiln_value x, int axis);
kiln_value kiln_argmax(kiln_graph *g, kiln_value x, int axis); /* i64 */

kiln_value kiln_pool(kiln_graph *g, kiln_reduction kind, kiln_value x, kiln_window window);
kiln_value kiln_upsample(kiln_graph *g, kiln_value x, int factor_y, int factor_x);
kiln_value kiln_resize(kiln_graph *g, kiln_value x, int height, int width, kiln_resize_mode mode);
kiln_value kiln_resize_at(kiln_graph *g, kiln_value x, kiln_resize_attr places);

/* The indices' axes take the place of `axis`. A negative index counts from the end, and one that is
 * out of range gives zeros. */
kiln_value kiln_take(kiln_graph *g, kiln_value x, kiln_value indices, int axis);

/* `before` and `after` have a count for each axis; a negative one crops. */
kiln_value kiln_pad(kiln_graph *g, kiln_value x, const int64_t *before, const int64_t *after,
                    kiln_pad_mode mode, double constant);

/* Always a new value, broadcast to `shape`. */
kiln_value kiln_copy(kiln_graph *g, kiln_value x, kiln_dtype dtype, kiln_shape shape);

/* These return x itself where they would change nothing. Reshaping keeps the C order. */
kiln_value kiln_reshape(kiln_graph *g, kiln_value x, kiln_shape shape);
kiln_value kiln_with_rank(kiln_graph *g, kiln_value x, int rank); /* by leading axes of length 1 */
kiln_value kiln_transpose(kiln_graph *g, kiln_value x, const int *order);
kiln_value kiln_concat(kiln_graph *g, const kiln_value *parts, int count, int axis);
kiln_value kiln_slice(kiln_graph *g, kiln_value x, int axis, int64_t start, int64_t length);
kiln_value kiln_slice_every(kiln_graph *g, kiln_value x, kiln_slice_attr slice);
kiln_value kiln_spread(kiln_graph *g, kiln_value x, kiln_slice_attr slice);

/* The layer's output tensor in Darknet: the shape of `raw`, but for a region head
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

/* `class_weights` may be KILN_NONE, and so may `controls` but for a region head. */
kiln_head_loss kiln_head_loss_of(kiln_graph *g, kiln_value raw, kiln_truth truth,
                                 kiln_value class_weights, kiln_value controls,
                                 const kiln_head *head, const kiln_yolo_loss *loss);

/* `outputs` is N x classes x 1 x 1, and a label's area is its share of the target. The gradient is
 * for the input of any softmax, and the one term is the loss, summed over the batch. */
kiln_head_loss kiln_class_loss_of(kiln_graph *g, kiln_value outputs, kiln_truth truth,
                                  const kiln_class_loss *loss);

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
