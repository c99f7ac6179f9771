/* Times kiln_detect() on one image: from bytes in host memory to final boxes.
 * Usage: latency MODEL IMAGE [DEVICE] */
#include "base/clock.h"

#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 301 };

static kiln_status measure(kiln_detector *detector, const kiln_image *image, kiln_error *err)
{
    double ms[ROUNDS];
    kiln_detections found;
    for (int i = 0; i < ROUNDS; i++) {
        const double start = kiln_now();
        const kiln_status status = kiln_detect(detector, image, 1, nullptr, &found, err);
        if (status) return status;
        ms[i] = 1e3 * (kiln_now() - start);
    }
    const double median = kiln_median(ms, ROUNDS);
    printf("%dx%d to %d boxes: %.3f ms (median; the fastest %.3f)\n", image->width, image->height,
           found.count, median, ms[0]);
    return KILN_OK;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("Usage: latency MODEL IMAGE [DEVICE]\n", stderr);
        return 2;
    }
    kiln_error err;
    kiln_model *model = nullptr;
    kiln_device *device = nullptr;
    kiln_detector *detector = nullptr;
    kiln_image image = {};
    const bool failed =
        kiln_model_load(argv[1], nullptr, &model, &err) || kiln_image_read(argv[2], &image, &err) ||
        kiln_device_open(argv[3], 0, &device, &err) ||
        kiln_detector_create(model, device, &(kiln_run_options){.tuning = KILN_TUNE_NOW}, &detector,
                             &err) ||
        measure(detector, &image, &err);
    if (failed) fprintf(stderr, "latency: %s\n", err.message);
    kiln_detector_free(detector);
    kiln_device_free(device);
    kiln_model_free(model);
    kiln_image_free(&image);
    return failed;
}
