#include "cli/console.h"
#include "command/commands.h"
#include "vision/anchors.h"
#include <stdlib.h>

/* A [region] head's anchors are in cells, so its users give the grid's size. */
enum { WIDEST_GRID = 32 };

typedef struct findings {
    int anchor_count, classes;
    bool in_cells;
    float (*anchors)[2];
    size_t *boxes; /* of each class */
} findings;

static void write_anchors(const findings *f, FILE *stream)
{
    for (int i = 0; i < f->anchor_count; i++)
        fprintf(stream, f->in_cells ? "%s%2.4f,%2.4f" : "%s%3.0f,%3.0f", i ? ", " : "",
                f->anchors[i][0], f->anchors[i][1]);
}

static void write_counts(const findings *f, FILE *stream)
{
    fputs("counters_per_class = ", stream);
    for (int i = 0; i < f->classes; i++)
        fprintf(stream, "%s%zu", i ? ", " : "", f->boxes[i]);
}

static kiln_status save(const char *path, void (*write)(const findings *, FILE *),
                        const findings *f, kiln_error *err)
{
    kiln_output file;
    KILN_TRY(kiln_output_open(path, &file, err));
    write(f, file.stream);
    return kiln_output_commit(&file, err);
}

static kiln_status report_anchors(const request *r, const kiln_dataset *dataset, const findings *f,
                                  kiln_error *err)
{
    size_t count;
    const kiln_sample *samples = kiln_dataset_samples(dataset, KILN_TRAIN, &count);
    for (size_t i = 0; i < count; i++)
        for (int k = 0; k < samples[i].label_count; k++)
            f->boxes[samples[i].labels[k].class_id]++;
    double mean_iou;
    KILN_TRY(kiln_dataset_require(dataset, KILN_TRAIN, err));
    KILN_TRY(kiln_fit_anchors(samples, count, r->width, r->height,
                              r->letter_box ? KILN_LETTERBOX : KILN_STRETCH, f->anchor_count,
                              f->anchors, &mean_iou, err));
    printf("\n num_of_clusters = %d, width = %d, height = %d \n read labels from %zu images \n\n",
           f->anchor_count, r->width, r->height, count);
    write_counts(f, stdout);
    printf("\n\n avg IoU = %2.2f %% \n\nSaving anchors to the file: anchors.txt \nanchors = ",
           100 * mean_iou);
    write_anchors(f, stdout);
    putchar('\n');
    KILN_TRY(save("counters_per_class.txt", write_counts, f, err));
    return save("anchors.txt", write_anchors, f, err);
}

kiln_status detector_calc_anchors(const request *r, const kiln_data_file *data, kiln_error *err)
{
    if (!r->width || !r->height)
        return kiln_fail(err, KILN_INVALID, "calc_anchors needs the network's -width and -height");
    if (r->show) print_line(stderr, "This darknet opens no window, so -show has no effect");
    const kiln_notices notices = printed_notices();
    kiln_dataset *dataset;
    KILN_TRY(kiln_dataset_open_splits(data->path, 1 << KILN_TRAIN, false, &notices, &dataset, err));
    const int classes = kiln_dataset_classes(dataset);
    const findings f = {r->clusters, classes, r->width <= WIDEST_GRID,
                        calloc(r->clusters, sizeof *f.anchors), calloc(classes, sizeof *f.boxes)};
    const kiln_status status =
        f.anchors && f.boxes ? report_anchors(r, dataset, &f, err) : kiln_out_of_memory(err);
    free(f.anchors);
    free(f.boxes);
    kiln_dataset_free(dataset);
    return status;
}
