/* Box decoding and the YOLO loss: a thread for each prediction, and its whole warp for the classes,
 * so that those are read and written in runs. */
#include "backend/cuda/launch.cuh"

extern "C" {
#include "graph/ops/yolo.h"
}

enum { WARP = 32, HEAD_THREADS = 128 };

static __global__ void __launch_bounds__(HEAD_THREADS) decode(JOB(kiln_call))
{
    const kiln_head *head = &job.attr.yolo.head;
    const uint32_t item = thread_number(), lane = threadIdx.x % WARP;
    await_inputs();
    float objectness = 0;
    if (item < job.items) {
        const kiln_prediction p = kiln_prediction_at(head, job.in, item);
        ((float *)job.out[0].data)[item] = objectness =
            kiln_squashed_field(&p, KILN_FIELD_OBJECTNESS);
    }
    for (uint32_t left =
             __ballot_sync(~0u, item < job.items && objectness > *(const float *)job.in[1].data);
         left; left &= left - 1) {
        const int owner = __ffs(left) - 1, fields = 4 + head->classes;
        const kiln_prediction p = kiln_prediction_at(head, job.in, item - lane + owner);
        const float confidence = __shfl_sync(~0u, objectness, owner) * kiln_certainty(&p),
                    normaliser = kiln_class_normaliser(&p);
        const kiln_box box = kiln_predicted_box(&p);
        float *row = (float *)job.out[1].data + (int64_t)(item - lane + owner) * fields;
        for (int i = lane; i < fields; i += WARP)
            row[i] = i >= 4   ? confidence * kiln_class_value(&p, i - 4, normaliser)
                     : i == 0 ? box.x
                     : i == 1 ? box.y
                     : i == 2 ? box.w
                              : box.h;
    }
}

template <class T> static __global__ void __launch_bounds__(HEAD_THREADS) teach(JOB(kiln_call))
{
    const kiln_head *head = &job.attr.yolo.head;
    const uint32_t item = thread_number(), lane = threadIdx.x % WARP;
    const kiln_prediction p = kiln_prediction_at(head, job.in, min(item, (uint32_t)job.items - 1));
    const int64_t classes = kiln_field_in(job.out, &p, KILN_FIELD_CLASSES);
    await_inputs();
    const bool background = item < job.items && !kiln_teach_item(KILN_HEAD_YOLO, &job, &p);
    for (uint32_t left = __ballot_sync(~0u, background); left; left &= left - 1) {
        T *gradients = (T *)job.out[0].data + __shfl_sync(~0u, classes, __ffs(left) - 1);
        for (int c = lane; c < head->classes; c += WARP)
            gradients[c] = T(0.f);
    }
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (call->op == KILN_OP_YOLO_LOSS && call->attr.yolo.head.kind != KILN_HEAD_YOLO) return;
    if (call->out[0].dtype == KILN_F32 || call->out[0].dtype == KILN_BF16) kiln_offer(offers, {});
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    void (*kernel)(kiln_call) = call->op == KILN_OP_HEAD_DECODE  ? decode
                                : call->out[0].dtype == KILN_F32 ? teach<float>
                                                                 : teach<bfloat>;
    return start(gpu, launch, kernel,
                 {dim3((unsigned)KILN_CEIL_DIV(call->items, HEAD_THREADS)), dim3(HEAD_THREADS)},
                 *call, err);
}

const kiln_kernel kiln_gpu_head = {"warps", KILN_OP_BIT(HEAD_DECODE) | KILN_OP_BIT(YOLO_LOSS),
                                   offer, NULL, run};
