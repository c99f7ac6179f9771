#include "command/map.h"

#include "command/opening.h"
#include "command/showing.h"
#include "vision/detector.h"
#include "vision/voc.h"

static double share(double part, size_t whole)
{
    return whole ? part / (double)whole : 0;
}

static void print_score(const request *r, const kiln_model_info *model, const kiln_voc_score *score)
{
    const kiln_voc_tally *all = &score->all;
    printf("\n detections_count = %zu, unique_truth_count = %zu  \n", all->detections, all->truths);
    for (int i = 0; i < model->classes; i++) {
        const kiln_voc_tally *one = &score->by_class[i];
        printf("class_id = %d, name = ", i);
        print_text(model->names[i]);
        printf(", ap = %2.2f%%   \t (TP = %zu, FP = %zu) \n", 100 * one->ap, one->hits,
               one->false_alarms);
    }
    const size_t shown = all->hits + all->false_alarms;
    printf("\n for conf_thresh = %1.2f, precision = %1.2f, recall = %1.2f, F1-score = %1.2f \n",
           r->thresh, share(all->hits, shown), share(all->hits, all->truths),
           share(2 * all->hits, shown + all->truths));
    printf(" for conf_thresh = %0.2f, TP = %zu, FP = %zu, FN = %zu, average IoU = %2.2f %% \n",
           r->thresh, all->hits, all->false_alarms, all->truths - all->hits,
           100 * share(all->iou_sum, shown));
    printf("\n IoU threshold = %2.0f %%, ", 100 * r->iou_thresh);
    if (r->points)
        printf("used %d Recall-points \n", r->points);
    else
        printf("used Area-Under-Curve for each unique Recall \n");
    printf(" mean average precision (mAP@%0.2f) = %f, or %2.2f %% \n", r->iou_thresh, all->ap,
           100 * all->ap);
}

kiln_status report_map(const request *r, const kiln_data_file *data, const kiln_dataset *dataset,
                       kiln_detector *detector, double *map, kiln_error *err)
{
    const kiln_model_info *model = &kiln_detector_model(detector)->info;
    const bool has_difficult = kiln_data_file_setting(data, "difficult").value;
    size_t count;
    const kiln_sample *samples = kiln_dataset_samples(dataset, validation_split(data), &count);
    kiln_strings difficult = {};
    kiln_voc *voc;
    KILN_TRY(kiln_voc_create(model->classes,
                             &(kiln_voc_options){r->iou_thresh, r->thresh, r->points}, &voc, err));
    printf("\n calculation mAP (mean average precision)...\n");
    fflush(stdout);
    kiln_status status = has_difficult ? read_list(data, "difficult", &difficult, err) : KILN_OK;
    if (!status)
        status = kiln_voc_survey(voc, detector, samples, count,
                                 has_difficult ? &difficult : nullptr, err);
    if (!status) {
        kiln_voc_score score = kiln_voc_finish(voc);
        print_score(r, model, &score);
        *map = score.all.ap;
    }
    kiln_voc_free(voc);
    kiln_strings_free(&difficult);
    return status;
}

kiln_status detector_map(const request *r, const kiln_data_file *data, kiln_error *err)
{
    detector_setup setup = {};
    kiln_dataset *dataset = nullptr;
    double map;
    kiln_status status = open_validation(r, data, &setup.model, &dataset, err);
    if (!status) {
        size_t count;
        kiln_dataset_samples(dataset, validation_split(data), &count);
        status = start_model(r, count, &setup, err);
    }
    if (!status) status = report_map(r, data, dataset, setup.detector, &map, err);
    detector_setup_close(&setup);
    kiln_dataset_free(dataset);
    return status;
}
