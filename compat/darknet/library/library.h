/* What the files of libdarknet.so share. */
#pragma once

#include "common.h"
#include "darknet.h"
#include "vision/forward.h"
#include "vision/planes.h"

#include <kiln/detect.h>

struct network_state {
    kiln_model *model;
    kiln_device *device;
    kiln_forward *forward; /* made when first needed, for `batch` images */
    int batch;
    image resized;
};

/* failure.c */
void complain(const char *message);
[[noreturn]] void give_up(const char *format, ...) KILN_PRINTF(1);
void require(kiln_status status, const kiln_error *err);
void *allocate(size_t count, size_t size); /* zeroed */

/* network.c */
kiln_status open_model(const char *cfg, const char *weights, int gpu, kiln_model **model,
                       kiln_device **device, kiln_error *err);
struct network_state *state_of(const network *net);

/* image.c */
kiln_placement place_image(kiln_fit fit, int image_width, int image_height, int width, int height);
void resample(image to, kiln_fit fit, image from);
