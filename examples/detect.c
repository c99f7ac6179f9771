/* Prints the objects in an image. Usage: example_detect MODEL IMAGE */
#include <kiln/kiln.h>

int main(int argc, char **argv)
{
    kiln_error err = {"usage: example_detect MODEL IMAGE"};
    kiln_device *device = NULL;
    kiln_model *model = NULL;
    kiln_detector *detector = NULL;
    kiln_image image = {0};
    kiln_detections found = {0};

    const bool failed = argc != 3 || kiln_device_open("auto", 0, &device, &err) ||
                        kiln_model_load(argv[1], NULL, &model, &err) ||
                        kiln_detector_create(model, device, NULL, &detector, &err) ||
                        kiln_image_read(argv[2], &image, &err) ||
                        kiln_detect(detector, &image, 1, NULL, &found, &err);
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
