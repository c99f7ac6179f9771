/* The four calls that C# wrappers import. They share one detector, and return -1 for a failure,
 * after printing its cause. */
#include "data/image/codec.h"
#include "formats/model.h"
#include "library/library.h"

#include <pthread.h>

enum { CONTAINER_BOXES = 1000, FAILED = -1 };

typedef struct contained_box {
    uint32_t left, top, width, height;
    float score;
    uint32_t class_id, track_id, frames;
    float place_3d[3];
} contained_box;

LIB_API int init(const char *cfg, const char *weights, int gpu, int batch);
LIB_API int detect_image(const char *path, contained_box *container);
LIB_API int detect_mat(const uint8_t *encoded, size_t size, contained_box *container);
LIB_API int dispose(void);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static kiln_model *model;
static kiln_detector *detector;

static void release(void)
{
    kiln_detector_free(detector);
    kiln_model_free(model);
    detector = nullptr;
    model = nullptr;
}

static int outcome(kiln_status status, int result, const kiln_error *err)
{
    if (status) complain(err->message);
    return status ? FAILED : result;
}

int init(const char *cfg, const char *weights, int gpu, int batch)
{
    (void)batch; /* images come one at a time */
    kiln_error err;
    kiln_device *device = nullptr;
    pthread_mutex_lock(&lock);
    release();
    kiln_status status = open_model(cfg, weights, gpu, &model, &device, &err);
    if (!status) {
        model->preprocessing.fit = KILN_STRETCH;
        model->suppression.beta = 0;
        status = kiln_detector_create(model, device, nullptr, &detector, &err);
    }
    kiln_device_free(device);
    pthread_mutex_unlock(&lock);
    return outcome(status, 1, &err);
}

/* A box shows once, with its best class. */
static int contain(kiln_detections found, contained_box *container)
{
    int count = 0;
    for (int i = 0; i < found.count && count < CONTAINER_BOXES; i++) {
        const kiln_detection *d = &found.items[i];
        if (!is_best_class(&found, i)) continue;
        container[count++] = (contained_box){(uint32_t)fmaxf(d->left, 0),
                                             (uint32_t)fmaxf(d->top, 0),
                                             (uint32_t)fminf(d->width, INT32_MAX),
                                             (uint32_t)fminf(d->height, INT32_MAX),
                                             d->score,
                                             d->class_id,
                                             .place_3d = {NAN, NAN, NAN}};
    }
    return count;
}

/* Frees the picture, which was decoded with that status. */
static int detect(kiln_status status, kiln_image *picture, contained_box *container,
                  kiln_error *err)
{
    const kiln_detect_options options = {.threshold = 0.2f, .overlap = 0.4f, .unclipped = true};
    kiln_detections found;
    pthread_mutex_lock(&lock);
    if (!detector) status = kiln_fail(err, KILN_INVALID, "init() has not loaded a detector");
    if (!status) status = kiln_detect(detector, picture, 1, &options, &found, err);
    const int count = status ? 0 : contain(found, container);
    pthread_mutex_unlock(&lock);
    kiln_image_free(picture);
    return outcome(status, count, err);
}

int detect_image(const char *path, contained_box *container)
{
    kiln_error err;
    kiln_image picture;
    return detect(kiln_image_read(path, &picture, &err), &picture, container, &err);
}

int detect_mat(const uint8_t *encoded, size_t size, contained_box *container)
{
    kiln_error err;
    kiln_decoding job = {encoded, size};
    return detect(kiln_decode(&job, &err), &job.image, container, &err);
}

int dispose(void)
{
    pthread_mutex_lock(&lock);
    release();
    pthread_mutex_unlock(&lock);
    return 1;
}
