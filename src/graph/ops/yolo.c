/* Detection heads: their output, their boxes and their loss. */
#include "graph/definition.h"
#include "math/yolo_loss.h"

kiln_value kiln_head_output(kiln_graph *g, kiln_value raw, const kiln_head *head)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_HEAD_OUTPUT, {.yolo = {*head}}, {raw}});
}

kiln_decoded kiln_head_decode(kiln_graph *g, kiln_value raw, kiln_value threshold,
                              const kiln_head *head)
{
    kiln_node node = {KILN_OP_HEAD_DECODE, {.yolo = {*head}}, {raw, kiln_keep_wide(g, threshold)}};
    kiln_graph_add(g, &node);
    return (kiln_decoded){node.out[0], node.out[1]};
}

kiln_head_loss kiln_head_loss_of(kiln_graph *g, kiln_value raw, kiln_truth truth,
                                 kiln_value class_weights, kiln_value controls,
                                 const kiln_head *head, const kiln_yolo_loss *loss)
{
    kiln_node node = {
        KILN_OP_YOLO_LOSS,
        {.yolo = {*head, *loss}},
        {raw, truth.labels, truth.counts, kiln_keep_wide(g, class_weights), controls}};
    kiln_graph_add(g, &node);
    const kiln_value sums = kiln_reduce(g, KILN_SUM, node.out[1], 0xd);
    return (kiln_head_loss){node.out[0], kiln_reshape(g, sums, KILN_SHAPE(KILN_LOSS_TERMS))};
}

static bool check_head(kiln_graph *g, const kiln_call *call)
{
    const kiln_head *head = &call->attr.yolo.head;
    const int64_t channels = (int64_t)head->slots * kiln_slot_channels(head);
    return kiln_require_map(g, &call->in[0]) &&
           kiln_require(g, call->in[0].shape.dims[1] == channels,
                        "a head of %d anchors and %d classes needs %lld channels, not %lld",
                        head->slots, head->classes, (long long)channels,
                        (long long)call->in[0].shape.dims[1]);
}

static void output_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_head *head = &call->attr.yolo.head;
    const int64_t *raw = call->in[0].shape.dims;
    if (check_head(g, call) && head->kind == KILN_HEAD_REGION)
        call->out[0].shape =
            KILN_SHAPE(raw[0], raw[2], raw[3], head->slots, KILN_FIELD_CLASSES + head->classes);
}

static void decode_shape(kiln_graph *g, kiln_call *call)
{
    if (!check_head(g, call)) return;
    const kiln_head *head = &call->attr.yolo.head;
    const int64_t *raw = call->in[0].shape.dims, boxes = raw[2] * raw[3] * head->slots;
    call->out[0] = kiln_result(KILN_F32, KILN_SHAPE(raw[0], boxes));
    call->out[1] = kiln_result(KILN_F32, KILN_SHAPE(raw[0], boxes, 4 + head->classes));
}

static void loss_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_head *head = &call->attr.yolo.head;
    const int64_t *raw = call->in[0].shape.dims;
    if (check_head(g, call) && kiln_require_vector(g, &call->in[3], head->classes) &&
        kiln_require(g, head->kind != KILN_HEAD_REGION || kiln_present(&call->in[4]),
                     "the loss of a region head needs the controls"))
        call->out[1] = kiln_result(
            KILN_F32, KILN_SHAPE(raw[0], KILN_LOSS_TERMS, raw[2], raw[3] * head->slots));
}

static int64_t predictions(const kiln_call *call)
{
    return kiln_pixels(&call->in[0]) * call->attr.yolo.head.slots;
}

const kiln_op kiln_op_head_output = {
    .required = 1, .wide_results = 1, .shape = output_shape, .items = predictions};
const kiln_op kiln_op_head_decode = {
    .required = 2, .wide_results = 3, .shape = decode_shape, .items = predictions};
const kiln_op kiln_op_yolo_loss = {
    .required = 3, .wide_results = 2, .shape = loss_shape, .items = predictions};
