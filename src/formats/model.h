/* What every model format yields: parameters, and a way to add the network to a graph. */
#pragma once

#include "graph/graph.h"
#include "runtime/params.h"

#include <kiln/detect.h>
#include <kiln/model.h>

enum { KILN_MAX_HEADS = 8, KILN_MAX_RATE_STEPS = 16 };

typedef enum kiln_policy {
    KILN_POLICY_CONSTANT,
    KILN_POLICY_STEPS,
    KILN_POLICY_POLY,
    KILN_POLICY_STEP,
    KILN_POLICY_EXP,
    KILN_POLICY_SIGMOID,
    KILN_POLICY_SGDR,
    KILN_POLICY_RANDOM,
} kiln_policy;

/* Darknet's [net] keys of the same names. */
typedef struct kiln_schedule {
    kiln_policy policy;
    int max_batches, burn_in;
    double learning_rate, learning_rate_min, power, gamma, scale;
    int step, sgdr_cycle, sgdr_mult;
    int step_count, steps[KILN_MAX_RATE_STEPS];
    double scales[KILN_MAX_RATE_STEPS];
} kiln_schedule;

/* How the model's author wants it trained. */
typedef struct kiln_recipe {
    int batch, subdivisions;
    float momentum, decay;
    struct {
        bool used;
        float b1, b2, eps;
    } adam;
    float ema_alpha; /* 0: no averaging of weights */
    kiln_schedule schedule;
    kiln_augmentation augmentation;
    float random; /* the largest factor on the input size; 1 for a fixed size */
    int resize_step;
    float label_smooth_eps; /* a classifier's; heads have their own */
    /* Why Kiln cannot train this model, with file and line; empty if it can. */
    kiln_error obstacle;
} kiln_recipe;

/* Boxes are compared by IoU - (centre distance / enclosing diagonal)^(2 beta); by IoU if beta is 0.
 */
typedef struct kiln_suppression {
    float beta;
} kiln_suppression;

kiln_status kiln_check_detect_options(const kiln_detect_options *options, kiln_error *err);

typedef struct kiln_built_head {
    kiln_value raw;
    kiln_value class_weights; /* a vector, or KILN_NONE */
    kiln_head head;
    kiln_yolo_loss loss;
    int layer;
} kiln_built_head;

/* How a classifier ends. Both values are N x classes x 1 x 1, or KILN_NONE if it has no loss. */
typedef struct kiln_built_classes {
    kiln_value scores;  /* which the gradient is for */
    kiln_value outputs; /* the scores after any softmax */
    kiln_class_loss loss;
    int layer;
} kiln_built_classes;

/* A running statistic, and the value of this batch that training moves it towards. */
typedef struct kiln_tracked {
    int param;
    kiln_value value;
} kiln_tracked;

/* The network as it stands in one graph. */
typedef struct kiln_built {
    kiln_value output;
    KILN_LIST(kiln_value) other_outputs; /* of a file that has several */
    kiln_value *layers;                  /* the output of each */
    kiln_built_head heads[KILN_MAX_HEADS];
    int head_count;
    kiln_value boxes; /* of a detector with no heads, which decodes its own: kiln_decoded's rows */
    kiln_built_classes classes;
    KILN_LIST(kiln_tracked) tracked;
} kiln_built;

typedef struct kiln_build_request {
    kiln_value input; /* NCHW, of any batch and size */
    /* Given only for training, which normalises by batch statistics and applies dropout. */
    kiln_value controls;
} kiln_build_request;

typedef struct kiln_model_format {
    /* Failures go to the graph, with the file and line of the layer. */
    void (*build)(const kiln_model *model, kiln_graph *g, const kiln_build_request *request,
                  kiln_built *out);
    kiln_status (*save)(kiln_model *model, const char *folder, kiln_error *err);
    void (*free)(void *description);
} kiln_model_format;

struct kiln_model {
    const kiln_model_format *format;
    void *description; /* the format's own */
    kiln_params params;
    kiln_model_info info;
    kiln_layer_info *layers;
    kiln_preprocessing preprocessing;
    bool lacks_preprocessing; /* neither its file nor the caller said what that is */
    bool gives_logits;        /* a classifier whose output becomes scores only through a softmax */
    kiln_suppression suppression;
    kiln_recipe recipe;
    bool built_in;
    uint64_t images_seen;
};

/* The caller releases *out, also after a failure. */
kiln_status kiln_model_build(const kiln_model *model, kiln_graph *g,
                             const kiln_build_request *request, kiln_built *out, kiln_error *err);
void kiln_built_release(kiln_built *built);

/* Changes that training makes to a model's definition before its weights are read. They show in the
 * saved cfg, which therefore describes the run. Zero leaves a thing as it is. */
typedef struct kiln_adaptation {
    int classes; /* sizes each head and the convolution before it, or a classifier's last layer */
    const char *const *names;
    const float (*anchors)[2]; /* in input pixels, smallest first */
    int anchor_count;          /* as many as the model has */
    int steps;                 /* max_batches; all else that counts steps is rescaled with it */
    int batch;                 /* subdivisions shrink, if they must, to divide it */
} kiln_adaptation;

kiln_status kiln_model_load_adapted(const char *source, const kiln_model_options *options,
                                    const kiln_adaptation *adaptation, kiln_model **out,
                                    kiln_error *err);
