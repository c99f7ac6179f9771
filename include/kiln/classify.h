/* Says what whole images show, and judges how well. */
#ifndef KILN_CLASSIFY_H
#define KILN_CLASSIFY_H

#include <kiln/dataset.h>
#include <kiln/image.h>
#include <kiln/network.h>

typedef struct kiln_classifier kiln_classifier;

enum { KILN_USUAL_TOP = 5 };

/* `model` must outlive the classifier, which follows changes to its parameters.
 * `options` may be NULL; its batch is how many images run at once. */
KILN_API kiln_status kiln_classifier_create(kiln_model *model, kiln_device *device,
                                            const kiln_run_options *options, kiln_classifier **out,
                                            kiln_error *err);
KILN_API void kiln_classifier_free(kiln_classifier *classifier);

typedef struct kiln_guess {
    float score;
    int32_t class_id;
} kiln_guess;

/* Fills guesses[i * top] onwards with the `top` best classes of images[i], best first, for any
 * count and any sizes. `top` is from 1 to the model's classes; of equal scores the lower class
 * comes first. If 16-bit values overflow, this and later calls run in float32. */
KILN_API kiln_status kiln_classify(kiln_classifier *classifier, const kiln_image *images, int count,
                                   int top, kiln_guess *guesses, kiln_error *err);

/* The same, but fills scores[i * classes] onwards with the score of every class, in their order. */
KILN_API kiln_status kiln_score_classes(kiln_classifier *classifier, const kiln_image *images,
                                        int count, float *scores, kiln_error *err);

typedef struct kiln_class_accuracy {
    size_t images; /* if 0, the shares are 0 too */
    double top1, top_k;
    int mistaken_for; /* the class that it is most often taken for instead, or -1 */
    size_t mistakes;  /* how often */
} kiln_class_accuracy;

typedef struct kiln_accuracy {
    double top1, top_k; /* the shares of images whose class is the best, or among the k best */
    int k;
    size_t images;
    int classes;
    kiln_class_accuracy *by_class; /* numbered as in the model */
} kiln_accuracy;

KILN_API void kiln_accuracy_free(kiln_accuracy *accuracy);

/* Accuracy over a split. `k` is at most the model's classes; 0 means KILN_USUAL_TOP, or all if
 * fewer. The data set's classes are matched to the model's by name or, failing that, by position.
 * The caller frees *out with kiln_accuracy_free(). */
KILN_API kiln_status kiln_measure_accuracy(kiln_classifier *classifier, const kiln_dataset *dataset,
                                           kiln_split split, int k, kiln_accuracy *out,
                                           kiln_error *err);

#endif
