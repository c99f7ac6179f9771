/* A run's boxes as arrays of detections. */
#include "library/library.h"
#include "vision/detector.h"

typedef struct box_request {
    int width, height;
    float threshold;
    bool relative, letterboxed;
} box_request;

/* Clients free a detection's scores themselves, so each has an allocation of its own. */
static det_num_pair blank_boxes(network *net, int index, float threshold,
                                const kiln_proposal **proposals)
{
    const struct network_state *state = state_of(net);
    if (!state->forward) give_up("the network has not run on an image yet");
    kiln_error err;
    det_num_pair boxes;
    require(kiln_forward_proposals(state->forward, index, threshold, proposals, &boxes.num, &err),
            &err);
    const int classes = state->model->info.classes;
    boxes.dets = allocate(boxes.num, sizeof *boxes.dets);
    for (int i = 0; i < boxes.num; i++)
        boxes.dets[i] = (detection){.classes = classes, .prob = allocate(classes, sizeof(float))};
    return boxes;
}

static det_num_pair boxes_of(network *net, int index, box_request request)
{
    if (request.letterboxed && (request.width < 1 || request.height < 1))
        give_up("boxes cannot be placed on an image of %dx%d", request.width, request.height);
    const kiln_proposal *proposals;
    const det_num_pair boxes = blank_boxes(net, index, request.threshold, &proposals);
    const kiln_model_info *info = &net->state->model->info;
    const kiln_placement place =
        place_image(request.letterboxed ? KILN_LETTERBOX : KILN_STRETCH, request.width,
                    request.height, info->width, info->height);
    const float across = request.relative ? 1 : request.width,
                down = request.relative ? 1 : request.height;
    for (int i = 0; i < boxes.num; i++) {
        detection *out = &boxes.dets[i];
        const kiln_box b = kiln_box_onto_image(info, place, proposals[i].row);
        out->bbox = (box){b.x * across, b.y * down, b.w * across, b.h * down};
        out->objectness = proposals[i].objectness;
        out->best_class_idx = -1;
        const float *scores = proposals[i].row + 4;
        for (int c = 0; c < out->classes; c++) {
            if (!(scores[c] > request.threshold)) continue;
            out->prob[c] = scores[c];
            if (out->best_class_idx < 0 || scores[c] > scores[out->best_class_idx])
                out->best_class_idx = c;
        }
    }
    return boxes;
}

detection *make_network_boxes(network *net, float thresh, int *num)
{
    const kiln_proposal *proposals;
    const det_num_pair boxes = blank_boxes(net, 0, thresh, &proposals);
    if (num) *num = boxes.num;
    return boxes.dets;
}

detection *get_network_boxes(network *net, int w, int h, float thresh, float, int *, int relative,
                             int *num, int letter)
{
    const det_num_pair boxes = boxes_of(net, 0, (box_request){w, h, thresh, relative, letter});
    if (num) *num = boxes.num;
    return boxes.dets;
}

det_num_pair *network_predict_batch(network *net, image im, int batch_size, int w, int h,
                                    float thresh, float, int *, int relative, int letter)
{
    set_batch_network(net, batch_size);
    network_predict_ptr(net, im.data);
    det_num_pair *all = allocate(batch_size, sizeof *all);
    for (int i = 0; i < batch_size; i++)
        all[i] = boxes_of(net, i, (box_request){w, h, thresh, relative, letter});
    return all;
}

void free_detections(detection *dets, int n)
{
    for (int i = 0; i < n; i++)
        free(dets[i].prob);
    free(dets);
}

void free_batch_detections(det_num_pair *det_num_pairs, int n)
{
    for (int i = 0; i < n; i++)
        free_detections(det_num_pairs[i].dets, det_num_pairs[i].num);
    free(det_num_pairs);
}
