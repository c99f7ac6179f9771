/* The job of latency.c through Darknet's C interface, with the calls that darknet.py makes.
 * Usage: darknet_latency CFG WEIGHTS IMAGE GPU    (a GPU of -1 is the CPU) */
#include "base/clock.h"
#include "darknet.h"

#include <kiln/image.h>

enum { MOST_ROUNDS = 301, MOST_SECONDS = 10 };

static int detect(network *net, image input, const kiln_image *photo)
{
    const int classes = net->layers[net->n - 1].classes;
    int count, kept = 0;
    copy_image_from_bytes(input, (char *)photo->pixels);
    network_predict_image(net, input);
    detection *found = get_network_boxes(net, input.w, input.h, 0.25f, 0.5f, nullptr, 0, &count, 0);
    do_nms_sort(found, count, classes, 0.45f);
    for (int i = 0; i < count; i++)
        for (int c = 0; c < classes; c++)
            kept += found[i].prob[c] > 0;
    free_detections(found, count);
    return kept;
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("Usage: darknet_latency CFG WEIGHTS IMAGE GPU\n", stderr);
        return 2;
    }
    kiln_error err;
    kiln_image photo;
    if (kiln_image_read(argv[3], &photo, &err)) {
        fprintf(stderr, "darknet_latency: %s\n", err.message);
        return 1;
    }
    cuda_set_device((int)strtol(argv[4], nullptr, 10));
    network *net = load_network_custom(argv[1], argv[2], 0, 1);
    const image input = make_image(photo.width, photo.height, 3);

    double ms[MOST_ROUNDS];
    int rounds = 0, boxes = 0;
    for (const double end = kiln_now() + MOST_SECONDS; rounds < MOST_ROUNDS && kiln_now() < end;) {
        const double start = kiln_now();
        boxes = detect(net, input, &photo);
        ms[rounds++] = 1e3 * (kiln_now() - start);
    }
    const double median = kiln_median(ms, rounds);
    printf("%dx%d to %d boxes: %.3f ms (median; the fastest %.3f)\n", photo.width, photo.height,
           boxes, median, ms[0]);
    free_image(input);
    free_network_ptr(net);
    free(net);
    kiln_image_free(&photo);
    return 0;
}
