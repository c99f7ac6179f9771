/* The ops: their operands and attributes. Each is defined in ops/, in the file named here.
 * Operands in brackets are optional. Maps are NCHW; vectors hold one value a channel. */
#pragma once

#include "base/view.h"
#include "math/settings.h"

#define KILN_OPS(X)                                                                                \
    /* conv.c */                                                                                   \
    X(CONV, conv) /* x, filters, [bias, scale, residual] -> y, [mean, variance of y] */            \
    X(CONV_TRANSPOSE, conv_transpose)     /* the same -> y */                                      \
    X(CONV_FILTER_GRAD, conv_filter_grad) /* x, dy -> dfilters */                                  \
    /* norm.c */                                                                                   \
    X(MOMENTS, moments)       /* x -> mean, variance (over N - 1) */                               \
    X(BATCH_NORM, batch_norm) /* x, gamma, beta, mean, variance, [residual] -> y */                \
    X(NORM_FOLD, norm_fold)   /* [bias], gamma, beta, mean, variance -> scale, bias */             \
    X(NORM_SUMS, norm_sums)   /* x, gamma, beta, mean, variance, dy -> dgamma, dbeta */            \
    X(NORM_GRAD, norm_grad)   /* the same, dgamma, dbeta -> dx */                                  \
    /* elementwise.c */                                                                            \
    X(ACTIVATION, activation)           /* x -> y */                                               \
    X(ACTIVATION_GRAD, activation_grad) /* x, dy -> dx */                                          \
    X(BINARY, binary)                   /* a, b of one rank, broadcast -> y */                     \
    X(FILL, fill)                       /* -> y */                                                 \
    X(DROPOUT, dropout)                 /* x, controls -> y */                                     \
    /* function.c */                                                                               \
    X(FUNCTION, function) /* x, [dy] -> y, or with dy: dx */                                       \
    X(POWER, power)       /* base, exponent of one rank, broadcast -> y or a derivative */         \
    /* random.c */                                                                                 \
    X(RANDOM, random) /* -> y */                                                                   \
    /* matmul.c */                                                                                 \
    X(MATMUL, matmul) /* a, b of one rank, their leading axes broadcast -> y */                    \
    /* sample_norm.c */                                                                            \
    X(LAYER_NORM, layer_norm) /* x, [gamma, beta] -> y, [1 / deviation] */                         \
    X(LRN, lrn)               /* x -> y */                                                         \
    X(LRN_GRAD, lrn_grad)     /* x, dy -> dx */                                                    \
    /* gather.c */                                                                                 \
    X(GATHER, gather)           /* x, a vector of indices -> y */                                  \
    X(GATHER_GRAD, gather_grad) /* dy, indices -> dx */                                            \
    /* resize.c */                                                                                 \
    X(RESIZE, resize)           /* x -> y */                                                       \
    X(RESIZE_GRAD, resize_grad) /* dy -> dx */                                                     \
    /* reduce.c */                                                                                 \
    X(ARGMAX, argmax)           /* x -> the first maximum's place, the axis kept with length 1 */  \
    X(LOG_SOFTMAX, log_softmax) /* x -> y */                                                       \
    X(REDUCE, reduce)           /* x -> y, the reduced axes kept with length 1 */                  \
    X(SOFTMAX, softmax)         /* x -> y */                                                       \
    /* pool.c */                                                                                   \
    X(POOL, pool)           /* x -> y, [each maximum's place in its window] */                     \
    X(POOL_GRAD, pool_grad) /* dy, [places] -> dx */                                               \
    X(UPSAMPLE, upsample)   /* x -> y, nearest */                                                  \
    /* movement.c */                                                                               \
    X(COPY, copy)           /* x -> y, broadcast and converted */                                  \
    X(RESHAPE, reshape)     /* x -> y */                                                           \
    X(TRANSPOSE, transpose) /* x -> y */                                                           \
    X(CONCAT, concat)       /* parts -> y */                                                       \
    X(SLICE, slice)         /* x -> y */                                                           \
    X(SPREAD, spread)       /* x -> y: zeros, with x where the slice would take it */              \
    /* yolo.c */                                                                                   \
    X(HEAD_OUTPUT, head_output) /* raw -> the map as Darknet shows it */                           \
    X(HEAD_DECODE, head_decode) /* raw, threshold -> objectness, rows of box and class scores */   \
    X(YOLO_LOSS, yolo_loss) /* raw, labels, counts, [class weights, controls] -> draw, terms */    \
    /* class_loss.c */                                                                             \
    X(CLASS_LOSS, class_loss) /* outputs, labels, label counts -> gradient, each one's loss */     \
    /* image.c */                                                                                  \
    X(RESAMPLE, resample)           /* frames, their offsets -> x */                               \
    X(AUGMENT_DRAW, augment_draw)   /* frames, offsets, labels, offsets, picks, controls */        \
                                    /* -> scenes, labels, label counts */                          \
    X(AUGMENT_PAINT, augment_paint) /* frames, scenes -> x */                                      \
    X(AUGMENT_DEGRADE,                                                                             \
      augment_degrade) /* x, scenes, labels, counts, controls, [x blurred along */                 \
    /* rows] -> y: without the last operand, that blur; with it, the rest and the noise */         \
    /* update.c */                                                                                 \
    X(DESCEND, descend) /* as UPDATE, with a kiln_descent, and squares for the average */          \
    X(UPDATE, update)   /* gradients, rules, controls, and in place: parameters, velocity, average \
                         */

#define KILN_OP_ID(ID, name) KILN_OP_##ID,
typedef enum kiln_op_id { KILN_OPS(KILN_OP_ID) KILN_OP_COUNT } kiln_op_id;

enum { KILN_MAX_INPUTS = 8, KILN_MAX_OUTPUTS = 3 };

enum { KILN_CONV_X, KILN_CONV_FILTERS, KILN_CONV_BIAS, KILN_CONV_SCALE, KILN_CONV_RESIDUAL };
enum {
    KILN_NORM_X,
    KILN_NORM_GAMMA,
    KILN_NORM_BETA,
    KILN_NORM_MEAN,
    KILN_NORM_VARIANCE,
    KILN_NORM_RESIDUAL,
    KILN_NORM_DY = KILN_NORM_RESIDUAL,
    KILN_NORM_DGAMMA,
    KILN_NORM_DBETA,
};

/* y = after(activation(scale * convolution + bias) + residual). The filters are
 * outputs x inputs/groups x size; a transposed convolution takes those of the one it mirrors. */
typedef struct kiln_conv_attr {
    kiln_window window;
    int groups;
    kiln_activation activation, after;
    int output_size[2]; /* only for the transposed convolution */
} kiln_conv_attr;

/* y = activation(gamma (x - mean) / sqrt(variance + epsilon) + beta) + residual */
typedef struct kiln_norm_attr {
    float epsilon;
    kiln_activation activation;
    /* The mean and variance are MOMENTS of x itself: the variance is taken over N, and the
     * gradient goes through both. */
    bool own_moments;
} kiln_norm_attr;

typedef enum kiln_binary_kind {
    KILN_ADD,
    KILN_SUBTRACT,
    KILN_MULTIPLY,
    KILN_DIVIDE_BY,
    KILN_EQUAL,
    KILN_LARGER,
    KILN_SMALLER,
    KILN_PRELU, /* a where it is positive, else a b; only b broadcasts */
    KILN_BINARY_KINDS,
} kiln_binary_kind;

/* Not activations, as every convolution's epilogue would then carry their code. */
typedef enum kiln_function_kind {
    KILN_LOGARITHM,
    KILN_SQUARE_ROOT,
    KILN_ABSOLUTE,
    KILN_ERF,
    KILN_GELU,
    KILN_FUNCTION_KINDS,
} kiln_function_kind;

typedef enum kiln_power_part {
    KILN_POWER_VALUE,
    KILN_POWER_BY_BASE,
    KILN_POWER_BY_EXPONENT,
} kiln_power_part;

typedef enum kiln_distribution {
    KILN_UNIFORM,   /* from a up to b */
    KILN_GAUSSIAN,  /* of mean a and deviation b */
    KILN_BERNOULLI, /* 1 with probability a, else 0 */
    KILN_BITS,      /* a whole word for i32, its low byte for u8 */
} kiln_distribution;

/* An element depends only on the seed and on its place in C order. */
typedef struct kiln_random_attr {
    kiln_shape shape;
    kiln_dtype dtype;
    kiln_distribution distribution;
    double a, b;
    uint64_t seed;
} kiln_random_attr;

/* y = x / (bias + alpha / size * the sum of squares over `size` channels) ^ beta */
typedef struct kiln_lrn_attr {
    int size;
    double alpha, beta, bias;
} kiln_lrn_attr;

/* Row or column i of the result lies at i * step + origin of the source, clamped to it. */
typedef struct kiln_resize_attr {
    int size[2]; /* of the result */
    double step[2], origin[2];
    bool nearest; /* rounds that place down instead of interpolating */
} kiln_resize_attr;

/* The mean of a pool is over the cells inside the map. */
typedef enum kiln_reduction { KILN_MAXIMUM, KILN_SUM, KILN_MEAN } kiln_reduction;

typedef struct kiln_pool_attr {
    kiln_window window;
    kiln_reduction kind;
    int input_size[2]; /* only for the gradient */
} kiln_pool_attr;

typedef struct kiln_slice_attr {
    int axis;
    int64_t start, step;
    int64_t length; /* of the result along the axis */
} kiln_slice_attr;

typedef struct kiln_image_attr {
    int batch, channels, height, width;
    kiln_preprocessing preprocessing;
    kiln_augmentation augmentation;
} kiln_image_attr;

typedef union kiln_attr {
    kiln_conv_attr conv;
    kiln_norm_attr norm;
    kiln_activation activation;
    kiln_binary_kind binary;
    struct {
        kiln_shape shape;
        kiln_dtype dtype;
        double value;
    } result; /* FILL, COPY, RESHAPE */
    struct {
        float probability;
        uint32_t stream; /* tells a network's dropouts apart */
    } dropout;
    struct {
        kiln_reduction kind;
        unsigned axes; /* a bit each */
    } reduce;
    kiln_pool_attr pool;
    int factor[2];            /* UPSAMPLE */
    int order[KILN_MAX_RANK]; /* TRANSPOSE: the input axis of each output axis */
    int axis;                 /* CONCAT, SOFTMAX, LOG_SOFTMAX, ARGMAX */
    kiln_function_kind function;
    kiln_power_part power;
    kiln_random_attr random;
    bool transposed[2]; /* MATMUL: whether an operand's last two axes are swapped */
    struct {
        int axis; /* the first of those that are normalised together */
        double epsilon;
    } layer_norm;
    kiln_lrn_attr lrn;
    struct {
        int axis;
        int64_t length; /* of x along it; only for the gradient */
    } gather;
    kiln_resize_attr resize;
    kiln_slice_attr slice;
    struct {
        kiln_head head;
        kiln_yolo_loss loss;
    } yolo;
    kiln_class_loss class_loss;
    kiln_image_attr image;
} kiln_attr;

/* One op with the memory that it works on: what references and kernels are given. */
typedef struct kiln_call {
    kiln_op_id op;
    kiln_attr attr;
    kiln_view in[KILN_MAX_INPUTS], out[KILN_MAX_OUTPUTS];
    int64_t items; /* independent pieces of the reference's work; see references.h */
} kiln_call;

/* The input position that tap number `tap` reads when the window is at `place` along `axis`. */
KILN_INLINE int64_t kiln_tap(const kiln_window *w, int axis, int64_t place, int64_t tap)
{
    return place * w->stride[axis] - w->pad_before[axis] + tap * w->dilation[axis];
}

/* The inverse: the place at which `tap` reads `position`, or -1. */
KILN_INLINE int64_t kiln_place(const kiln_window *w, int axis, int64_t position, int64_t tap)
{
    const int64_t start = position + w->pad_before[axis] - tap * w->dilation[axis];
    return start >= 0 && start % w->stride[axis] == 0 ? start / w->stride[axis] : -1;
}

KILN_INLINE bool kiln_inside(const kiln_shape *map, int64_t row, int64_t column)
{
    return row >= 0 && column >= 0 && row < map->dims[2] && column < map->dims[3];
}

KILN_INLINE int64_t kiln_pixels(const kiln_view *map)
{
    return map->shape.dims[0] * map->shape.dims[2] * map->shape.dims[3];
}

/* Writes one channel's mean to results[0] and its variance to results[1]. */
KILN_INLINE void kiln_store_moments(const kiln_view *results, int64_t channel, double sum,
                                    double squares, int64_t count)
{
    const double mean = sum / (double)count, spread = squares - sum * mean;
    kiln_store(&results[0], channel, mean);
    kiln_store(&results[1], channel, (spread < 0 ? 0 : spread) / (double)KILN_MAX(count - 1, 1));
}
