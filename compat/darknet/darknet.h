/* The C interface of AlexeyAB's Darknet, served by Kiln. Structs have that fork's layout on 64-bit
 * targets, so programs that were built against it run without a rebuild.
 *
 * This interface has no way to report a failure. Unless a comment says otherwise, a call that fails
 * prints the cause to stderr and ends the process, as in Darknet.
 * One thread at a time may use a network; several networks may run at once. */
#ifndef DARKNET_API
#define DARKNET_API

/* Programs written for Darknet count on getting these from here. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef LIB_API
#define LIB_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Centre and size. */
typedef struct box {
    float x, y, w, h;
} box;

/* A plane for each channel (red, green, blue), with values from 0 to 1. */
typedef struct image {
    int w, h, c;
    float *data;
} image;

typedef struct metadata {
    int classes;
    char **names;
} metadata;

typedef struct detection {
    box bbox;
    int classes;
    int best_class_idx; /* before suppression; -1 if no class is above the threshold */
    float *prob;        /* for each class; 0 unless above the threshold */
    float *mask;
    float objectness;
    int sort_class;
    float *uc;
    int points;
    float *embeddings;
    int embedding_size;
    float sim;
    int track_id;
} detection;

typedef struct det_num_pair {
    int num;
    detection *dets;
} det_num_pair, *pdet_num_pair;

typedef enum NMS_KIND { DEFAULT_NMS, GREEDY_NMS, DIOU_NMS, CORNERS_NMS } NMS_KIND;

typedef enum LAYER_TYPE {
    CONVOLUTIONAL = 0,
    CONNECTED = 2,
    MAXPOOL = 3,
    LOCAL_AVGPOOL = 4,
    SOFTMAX = 5,
    DETECTION = 6,
    DROPOUT = 7,
    CROP = 8,
    ROUTE = 9,
    COST = 10,
    AVGPOOL = 12,
    SHORTCUT = 14,
    SCALE_CHANNELS = 15,
    SAM = 16,
    ACTIVE = 17,
    BATCHNORM = 24,
    REGION = 27,
    YOLO = 28,
    GAUSSIAN_YOLO = 29,
    REORG = 31,
    REORG_OLD = 32,
    UPSAMPLE = 33,
    EMPTY = 36,
    BLANK = 37,
} LAYER_TYPE;

/* These two are for reading. The gaps stand for Darknet's other fields, and are zero. */
typedef struct layer {
    LAYER_TYPE type;
    char gap0[104];
    int outputs;
    char gap1[32];
    int out_h, out_w, out_c;
    char gap2[240];
    int classes; /* of a head */
    char gap3[616];
    NMS_KIND nms_kind;
    float beta_nms;
    char gap4[96];
    float *output; /* of the last layer alone, once the network has run */
    char gap5[1488];
} layer;

typedef struct network {
    int n; /* layers */
    int batch;
    char gap0[96];
    layer *layers;
    float *output;
    char gap1[140];
    int inputs, outputs; /* floats an image */
    char gap2[8];
    int h, w, c;
    char gap3[60];
    int letter_box;
    char gap4[104];
    struct network_state *state; /* the library's own */
    char gap5[192];
} network;

/* The GPU of networks that are loaded later; negative for the CPU. The default, 0, falls back to
 * the CPU where there is no GPU. */
LIB_API void cuda_set_device(int n);

/* Without weights (NULL or ""), they are random. load_network() takes the cfg's mini-batch. */
LIB_API network *load_network(char *cfg, char *weights, int clear);
LIB_API network *load_network_custom(char *cfg, char *weights, int clear, int batch);

/* Both free what the network holds. The struct itself is the caller's to free(). */
LIB_API void free_network(network net);
LIB_API void free_network_ptr(network *net);

LIB_API int network_width(network *net);
LIB_API int network_height(network *net);
LIB_API layer *get_network_layer(network *net, int i);
LIB_API void set_batch_network(network *net, int b);

/* `input` is a whole batch, NCHW at the network's size. The result is the last layer's output, and
 * lasts until the network runs again. */
LIB_API float *network_predict(network net, float *input);
LIB_API float *network_predict_ptr(network *net, float *input);

/* The same for one image of any size. These set the batch to 1. */
LIB_API float *network_predict_image(network *net, image im);
LIB_API float *network_predict_image_letterbox(network *net, image im);

/* The boxes of the last run whose objectness is above `thresh`, before suppression: in pixels of a
 * w x h image, or fractions if `relative`. `letter` undoes letterboxing. `hier` and `map` concern
 * trees, which Kiln does not load. The caller frees the *num boxes with free_detections(). */
LIB_API detection *get_network_boxes(network *net, int w, int h, float thresh, float hier, int *map,
                                     int relative, int *num, int letter);
/* As many boxes, all zero. */
LIB_API detection *make_network_boxes(network *net, float thresh, int *num);
LIB_API void free_detections(detection *dets, int n);

/* Runs on `batch_size` images in im.data, NCHW at the network's size, and gives the boxes of each.
 */
LIB_API det_num_pair *network_predict_batch(network *net, image im, int batch_size, int w, int h,
                                            float thresh, float hier, int *map, int relative,
                                            int letter);
LIB_API void free_batch_detections(det_num_pair *det_num_pairs, int n);

/* Suppression zeroes the scores of a box that overlaps a better one by more than `thresh`: within
 * each class or, for do_nms_obj(), across classes and by objectness, which it also sorts by. */
LIB_API void do_nms_sort(detection *dets, int total, int classes, float thresh);
LIB_API void do_nms_obj(detection *dets, int total, int classes, float thresh);
LIB_API void diounms_sort(detection *dets, int total, int classes, float thresh, NMS_KIND nms_kind,
                          float beta1);

/* The caller frees each image that these return with free_image(). */
LIB_API image make_image(int w, int h, int c);
LIB_API image resize_image(image im, int w, int h);
LIB_API image letterbox_image(image im, int w, int h);
/* Resizes unless w or h is 0. For an unreadable file it prints the cause, and `data` is NULL. */
LIB_API image load_image_color(char *filename, int w, int h);
LIB_API void free_image(image m);

/* From interleaved bytes, in their own order of channels. */
LIB_API void copy_image_from_bytes(image im, char *pdata);
LIB_API void rgbgr_image(image im);

/* The class names of a .data file. The caller may free them with free_ptrs(). */
LIB_API metadata get_metadata(char *file);
LIB_API void free_ptrs(void **ptrs, int n);

/* Kiln needs none of these, so they do nothing. */
LIB_API void init_cpu(void);
LIB_API void reset_rnn(network *net);
LIB_API void fuse_conv_batchnorm(network net);
LIB_API void calculate_binary_weights(network net);

#ifdef __cplusplus
}
#endif
#endif
