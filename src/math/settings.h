/* The plain data that parameterises the per-element maths. */
#pragma once

#include "base/common.h"

typedef enum kiln_activation_kind {
    KILN_LINEAR,
    KILN_LEAKY,  /* slope alpha below zero; ReLU has alpha = 0 */
    KILN_AFFINE, /* alpha x + beta */
    KILN_CLIP,   /* to alpha..beta */
    KILN_LOGISTIC,
    KILN_SWISH,
    KILN_MISH,
    KILN_HARD_MISH,
    KILN_TANH,
    KILN_LOGGY,
    KILN_RAMP,
    KILN_ELU, /* beta (x >= 0 ? x : alpha (exp(x) - 1)), which covers SELU */
    KILN_GELU_TANH,
    KILN_LHTAN,
    KILN_PLSE,
    KILN_STAIR,
    KILN_EXPONENTIAL,
    KILN_HARD_SWISH,
    KILN_ACTIVATION_KINDS,
} kiln_activation_kind;

typedef struct kiln_activation {
    kiln_activation_kind kind;
    float alpha, beta;
} kiln_activation;

typedef enum kiln_overlap_kind {
    KILN_IOU,
    KILN_GIOU,
    KILN_DIOU,
    KILN_CIOU,
    KILN_SQUARED_ERROR, /* only as a box loss */
} kiln_overlap_kind;

typedef enum kiln_head_kind { KILN_HEAD_YOLO, KILN_HEAD_REGION, KILN_HEAD_GAUSSIAN } kiln_head_kind;

enum { KILN_MAX_ANCHORS = 32 };

/* How a feature map of slots x (5 + classes) channels holds boxes. A Gaussian head has 9 + classes:
 * an uncertainty follows each of the box's four numbers. */
typedef struct kiln_head {
    kiln_head_kind kind;
    int classes;
    int anchor_count, slots;
    float anchors[KILN_MAX_ANCHORS][2]; /* in input pixels; a region head's in cells */
    uint8_t mask[KILN_MAX_ANCHORS];     /* the anchor of each slot */
    float scale_xy;                     /* 1 for a region head */
    bool new_coords;                    /* the map is already activated */
    bool softmax;                       /* over a region head's classes */
    int input_width, input_height;
    float corner; /* from the predicted point to the centre, in box sizes; only if Gaussian */
} kiln_head;

/* Darknet's [region] keys of the same names. */
typedef struct kiln_region_loss {
    float object_scale, noobject_scale, class_scale, coord_scale, thresh;
    bool rescore, bias_match;
    int batch; /* images in a step */
} kiln_region_loss;

/* Darknet's keys of the same names. A region head takes only focal_loss, delta_normalizer and its
 * own. */
typedef struct kiln_yolo_loss {
    float ignore_thresh, truth_thresh, iou_thresh;
    kiln_overlap_kind iou_thresh_kind, iou_loss;
    float iou_normalizer, obj_normalizer, cls_normalizer, delta_normalizer;
    float max_delta; /* FLT_MAX for none */
    float label_smooth_eps;
    bool objectness_smooth, focal_loss;
    float uc_normalizer;
    kiln_region_loss region;
} kiln_yolo_loss;

typedef enum kiln_cost_kind { KILN_NO_COST, KILN_SSE, KILN_SMOOTH_L1 } kiln_cost_kind;

/* What a classifier learns from: its [softmax], its [cost], or both. */
typedef struct kiln_class_loss {
    bool cross_entropy;
    kiln_cost_kind cost;
    float cost_scale;
    float label_smooth_eps;
} kiln_class_loss;

/* What a [crop] on a classifier's input adds to the augmentation; zeros for nothing. */
typedef struct kiln_crop_layer {
    int slack[2]; /* the columns and rows that it cuts off */
    float angle, saturation, exposure, shift;
} kiln_crop_layer;

/* Darknet's keys of the same names. */
typedef struct kiln_augmentation {
    float jitter, resize;
    float hue, saturation, exposure;
    bool flip, mosaic, mixup, letter_box;
    int blur, gaussian_noise;
    int max_boxes;
    /* For a classifier the keys below take the place of jitter, resize and letter_box. */
    bool for_classifier, cutmix;
    int min_crop, max_crop;
    float angle, aspect;
    kiln_crop_layer crop;
} kiln_augmentation;

typedef enum kiln_fit {
    KILN_STRETCH,
    KILN_LETTERBOX,
    KILN_CENTRE_CROP,
} kiln_fit;

typedef enum kiln_resampling {
    KILN_CORNER_BILINEAR, /* Darknet's: the corner pixels of both images are aligned */
    KILN_EDGE_BILINEAR,   /* OpenCV's: their edges are */
    KILN_SMOOTH_BILINEAR, /* Pillow's and torchvision's: the same, but antialiased */
    KILN_SMOOTH_BICUBIC,
} kiln_resampling;

/* How an image of any size becomes the network's input. Zeros give Darknet's way. */
typedef struct kiln_preprocessing {
    kiln_fit fit;
    int short_side; /* what a centre crop first scales the short side to; 0: the input's width */
    kiln_resampling resampling;
    /* A channel's values, from 0 to 1, become (value - mean) / deviation; a deviation of 0 stands
     * for 1. A grey input uses the first of each. */
    float mean[3], deviation[3];
} kiln_preprocessing;
