/* Prints the objects in an image. Usage: example_detect MODEL IMAGE */
#include <kiln/kiln.h>

int main(int argc, char **argv)
{
    kiln_error err = {"usage: example_detect MODEL IMAGE"};
    kiln_device *device = nullptr;
    kiln_model *model = nullptr;
    kiln_detector *detector = nullptr;
    kiln_image image = {};
    kiln_detections found = {};

    const bool failed = argc != 3 || kiln_device_open("auto", 0, &device, &err) ||
                        kiln_model_load(argv[1], nullptr, &model, &err) ||
                        kiln_detector_create(model, device, nullptr, &detector, &err) ||
                        kiln_image_read(argv[2], &image, &err) ||
                        kiln_detect(detector, &image, 1, nullptr, &found, &err);
    if (failed) fprintf(stderr, "%s\n", err.message);
    for (int i = 0; !failed && i < found.count; i++) {
        const kiln_detection *d = &found.items[i];
        printf("%s %.2f: %.0fx%.0f at %.0f, %.0f\n", kiln_model_describe(model).names[d->class_id],
               d->score, d->width, d->height, d->left, d->top);
    }

    kiln_image_free(&image);
    kiln_detector_free(detector);
    kiln_model_free(model);
    kiln_device_free(device);
    return failed;
}
