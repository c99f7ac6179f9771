/* A sequence of layers, trained and run on tensors. docs/layers.md is the guide.
 *
 * Samples lie along the first axis of a tensor, of any type and on any device. A call only borrows
 * its tensors, and waits for its work. One thread at a time may use a model and its device. */
#ifndef KILN_LAYERS_H
#define KILN_LAYERS_H

#include <kiln/model.h>
#include <kiln/ranks.h>
#include <kiln/tensor.h>

typedef struct kiln_sequential kiln_sequential;

/* Each with the fields of kiln_layer_spec that it reads. */
typedef enum kiln_layer_type {
    KILN_LAYER_DENSE,      /* outputs, no_bias; takes a vector */
    KILN_LAYER_CONV,       /* outputs, size, stride (1), pad, groups (1), no_bias */
    KILN_LAYER_BATCH_NORM, /* with an epsilon of 1e-5, and a momentum of 0.1 */
    KILN_LAYER_MAX_POOL,   /* size, stride (size), pad */
    KILN_LAYER_MEAN_POOL,  /* the same; padding does not count towards the mean */
    KILN_LAYER_GLOBAL_MEAN_POOL,
    KILN_LAYER_UPSAMPLE, /* size: how often each row and column is repeated */
    KILN_LAYER_FLATTEN,  /* in C order */
    KILN_LAYER_DROPOUT,  /* value: the probability of dropping */
    KILN_LAYER_SCALE,    /* value: a fixed factor */
    KILN_LAYER_RELU,     /* value: the slope below zero */
    KILN_LAYER_SIGMOID,
    KILN_LAYER_TANH,
    KILN_LAYER_SWISH,
    KILN_LAYER_MISH,
    KILN_LAYER_GELU,
    KILN_LAYER_SOFTMAX, /* over the channels */
} kiln_layer_type;

typedef struct kiln_layer_spec {
    kiln_layer_type type;
    int outputs, size, stride, pad, groups;
    bool no_bias;
    float value;
} kiln_layer_spec;

/* `sample` is the shape of one input: a vector, or channels x height x width. `dtype` is KILN_F32
 * or KILN_F64. Filters start as Glorot's uniform values, drawn from `seed`, and biases as zeros.
 * The layers are copied. The caller frees *out, which is NULL on failure. */
KILN_API kiln_status kiln_sequential_create(kiln_device *device, kiln_dtype dtype,
                                            kiln_shape sample, const kiln_layer_spec *layers,
                                            int count, uint64_t seed, kiln_sequential **out,
                                            kiln_error *err);
KILN_API void kiln_sequential_free(kiln_sequential *model);

/* One safetensors file with the layers and their parameters, written whole or not at all. Loading
 * also takes the checkpoint of a fit. */
KILN_API kiln_status kiln_sequential_save(kiln_sequential *model, const char *path,
                                          kiln_error *err);
KILN_API kiln_status kiln_sequential_load(const char *path, kiln_device *device,
                                          kiln_sequential **out, kiln_error *err);

/* The model owns the array. The summary is the same as a table, written to `stream`. */
KILN_API const kiln_layer_info *kiln_sequential_layers(const kiln_sequential *model, int *count);
KILN_API void kiln_sequential_summary(const kiln_sequential *model, FILE *stream);

/* Each is a mean, and takes the last layer's raw scores: leave out a final softmax or sigmoid. */
typedef enum kiln_loss {
    KILN_CROSS_ENTROPY,        /* a class number for each sample, or for each pixel of a map */
    KILN_BINARY_CROSS_ENTROPY, /* a target from 0 to 1 for each output */
    KILN_MEAN_SQUARED_ERROR,   /* any target for each output */
    KILN_HINGE,                /* -1 or 1 for each output */
} kiln_loss;

typedef struct kiln_examples {
    const kiln_tensor *inputs, *targets;
} kiln_examples;

typedef struct kiln_metrics {
    double loss;
    double accuracy; /* the share of targets that are predicted; 0 for the squared error */
} kiln_metrics;

/* Both run in the model's own type, without dropout and with the running statistics, `batch` (0:
 * 256) samples at a time. The caller frees the predictions, which are on the model's device. */
KILN_API kiln_status kiln_sequential_predict(kiln_sequential *model, const kiln_tensor *inputs,
                                             int batch, kiln_tensor **out, kiln_error *err);
KILN_API kiln_status kiln_sequential_evaluate(kiln_sequential *model, kiln_examples examples,
                                              kiln_loss loss, int batch, kiln_metrics *out,
                                              kiln_error *err);

typedef enum kiln_method {
    KILN_SGD,
    KILN_ADAGRAD,
    KILN_RMSPROP,
    KILN_ADAM,
    KILN_ADAMW,
} kiln_method;

/* The rules are PyTorch's, and zero means its default in every field. */
typedef struct kiln_optimiser_options {
    kiln_method method;
    double rate;
    double momentum;  /* Adam's beta1 too */
    double smoothing; /* of the squared gradients: RMSProp's alpha, Adam's beta2 */
    double epsilon;
    double weight_decay; /* of filters only, not of biases or batch norm */
} kiln_optimiser_options;

typedef enum kiln_rate_policy {
    KILN_RATE_CONSTANT,
    KILN_RATE_STEP,    /* times `factor` after every `epochs` epochs */
    KILN_RATE_LINEAR,  /* falls with each step, towards zero at the end */
    KILN_RATE_COSINE,  /* the same along half a cosine, towards `minimum` */
    KILN_RATE_PLATEAU, /* times `factor`, down to `minimum`, after `epochs` epochs with no gain */
} kiln_rate_policy;

typedef struct kiln_rate_schedule {
    kiln_rate_policy policy;
    int epochs;    /* 0: 1 */
    double factor; /* 0: 0.1 */
    double minimum;
    int warm_up_steps; /* over which the rate first rises from zero */
} kiln_rate_schedule;

typedef struct kiln_epoch {
    int epoch, epochs;       /* from 1 */
    kiln_metrics training;   /* over its steps, as the weights changed */
    kiln_metrics validation; /* zeros if there are no examples for it */
    double rate;             /* of its last step */
    double seconds;          /* since the first epoch began */
} kiln_epoch;

/* Zero means the default in every field. */
typedef struct kiln_fit_options {
    kiln_loss loss;
    kiln_optimiser_options optimiser;
    kiln_rate_schedule schedule;
    int epochs, batch; /* 1 and 32; an epoch's last batch may be short */
    uint64_t seed;     /* for the order of the samples, and dropout */
    bool in_order;     /* do not shuffle */
    /* Evaluated after each epoch. Its loss, or without it the training loss, marks a plateau. */
    kiln_examples validation;
    kiln_precision precision; /* of a float32 model's feature maps while it trains */
    kiln_tuning tuning;
    const char *folder; /* gets checkpoint.safetensors and log.jsonl after each epoch */
    bool resume;        /* go on from that checkpoint */
    bool (*on_epoch)(void *context, const kiln_epoch *epoch); /* false ends the fit */
    void *context;
    /* To share each batch among. Each has all the examples and starts from rank 0's weights. Batch
     * norm takes a rank's share as its batch. Only rank 0 writes, and any may end the fit. */
    kiln_ranks *ranks;
} kiln_fit_options;

/* Trains from the model's present weights, with a new optimiser, unless it resumes. The examples
 * must fit in the device's memory. `last`, which may be NULL, gets the last epoch that ran.
 * KILN_NOT_FINITE: training diverged, which spoils the weights but not the checkpoint. */
KILN_API kiln_status kiln_sequential_fit(kiln_sequential *model, kiln_examples examples,
                                         const kiln_fit_options *options, kiln_epoch *last,
                                         kiln_error *err);

#endif
