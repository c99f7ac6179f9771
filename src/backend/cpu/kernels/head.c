/* A [yolo] head's whole output: every channel is squashed at once, and the few that hold a box are
 * then done again. */
#include "backend/cpu/kernels/vector.h"

#include "math/head.h"

static void run_row(const void *job, int64_t row, int)
{
    const kiln_call *call = job;
    const kiln_head *head = &call->attr.yolo.head;
    const int64_t channels = call->in->shape.dims[1], columns = call->in->shape.dims[3];
    const kiln_activation squash = {KILN_LOGISTIC};
    for (int64_t cell = row * columns; cell < (row + 1) * columns; cell++) {
        const float *raw = pixel_of(call->in, cell);
        float *out = pixel_of(call->out, cell);
        for (int64_t c = 0; c < channels; c += LANES)
            store_some(out + c, head->new_coords ? load(raw + c) : activate(squash, load(raw + c)),
                       channels - c);
        for (int64_t c = 0; c < channels; c += kiln_slot_channels(head))
            for (int axis = 0; axis < 2; axis++) {
                out[c + axis] = head->scale_xy * out[c + axis] - (head->scale_xy - 1) / 2;
                out[c + 2 + axis] = raw[c + 2 + axis];
            }
    }
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (call->attr.yolo.head.kind == KILN_HEAD_YOLO && !call->attr.yolo.head.softmax &&
        all_f32(call))
        kiln_offer(offers, (kiln_tactic){});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const int64_t *dims = launch->call.in->shape.dims;
    kiln_cpu_parallel(cpu, run_row, &launch->call, dims[0] * dims[2]);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_head_rows) = {"head", KILN_OP_BIT(HEAD_OUTPUT), offer, nullptr, run};
