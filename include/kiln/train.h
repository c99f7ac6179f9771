/* Trains a detector or a classifier. */
#ifndef KILN_TRAIN_H
#define KILN_TRAIN_H

#include <kiln/detect.h>
#include <kiln/ranks.h>

typedef struct kiln_progress {
    int step, steps;
    double loss, rate; /* Darknet's printed loss, and the learning rate, of this step */
    double seconds;    /* since the run's first step */
    bool validated;    /* whether the scores were measured at this step */
    bool classifies;   /* then they are the next two, and else the mAPs */
    double top1, top5;
    double map50, map50_95;
    int best_step;     /* whose model is in the folder `best`; 0 before any has scored */
    double best_score; /* its map50 or top1 */
} kiln_progress;

/* Zero means the default in every field. */
typedef struct kiln_train_options {
    const char *model;   /* as for kiln_model_load(); default: a built-in that suits the data */
    const char *weights; /* to start from */
    const char *folder;  /* required; created if need be, and must not hold another run */
    int steps;           /* rescales the model's whole schedule */
    int batch, width, height;
    uint64_t seed;
    kiln_precision precision;
    kiln_tuning tuning;
    bool resume; /* go on from the folder's checkpoint */
    bool stream; /* decode images as they are drawn, even if all would fit in memory */
    kiln_notices notices;
    /* Called for every step, in order. Returning false saves a checkpoint and stops the run. */
    bool (*on_progress)(void *context, const kiln_progress *progress);
    void *context;
    /* To share each batch among. Only rank 0 validates and writes, and any may stop the run. */
    kiln_ranks *ranks;
} kiln_train_options;

/* Trains on the data set's training split. The folder gets model.cfg, model.weights, model.names,
 * checkpoint.safetensors and log.jsonl, which has a line for each step with `step`, `loss`, `rate`
 * and `seconds`, and with `map50` and `map50_95`, or `top1` and `top5`, where they were measured.
 * `last`, which may be NULL, gets the final step's progress. */
KILN_API kiln_status kiln_train(const kiln_dataset *dataset, kiln_device *device,
                                const kiln_train_options *options, kiln_progress *last,
                                kiln_error *err);

/* Times whole training steps (augmentation to update) on images that it makes. They change the
 * model's parameters. The batch defaults to the model's own. */
KILN_API kiln_status kiln_time_training(kiln_model *model, kiln_device *device,
                                        const kiln_run_options *options, unsigned extras,
                                        kiln_timing *out, kiln_error *err);

#endif
