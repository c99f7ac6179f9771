/* Gathers along the outermost axis, as a batch is drawn from a data set: whole slabs are copied. */
#include "backend/cpu/kernels/sweep.h"

#include "graph/ops/gather.h"

static int64_t slabs_in_task(const kiln_view *y)
{
    return KILN_CEIL_DIV(TASK_ELEMENTS, y->strides[0]);
}

static void widen(float *restrict to, const uint8_t *restrict from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i];
}

static void run_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const kiln_view *x = call->in, *y = call->out;
    const int64_t count = y->strides[0], first = index * slabs_in_task(y);
    for (int64_t i = first; i < KILN_MIN(first + slabs_in_task(y), y->shape.dims[0]); i++) {
        const int64_t place = kiln_gathered_place(call, i, x->shape.dims[0]);
        float *to = (float *)y->data + i * count;
        if (place < 0)
            memset(to, 0, count * sizeof *to);
        else if (x->dtype == KILN_F32)
            memcpy(to, (const float *)x->data + place * count, count * sizeof *to);
        else
            widen(to, (const uint8_t *)x->data + place * count, count);
    }
}

static bool has_no_gaps(const kiln_view *view)
{
    const kiln_view native = kiln_view_native(nullptr, view->dtype, &view->shape, 0);
    return memcmp(view->strides, native.strides, view->shape.rank * sizeof *view->strides) == 0;
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    const kiln_view *x = call->in, *y = call->out;
    if (call->attr.gather.axis == 0 && (x->dtype == KILN_F32 || x->dtype == KILN_U8) &&
        y->dtype == KILN_F32 && has_no_gaps(x) && has_no_gaps(y))
        kiln_offer(offers, (kiln_tactic){.cost = SWEEP_COST});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const kiln_view *y = launch->call.out;
    kiln_cpu_parallel(cpu, run_task, &launch->call,
                      KILN_CEIL_DIV(y->shape.dims[0], slabs_in_task(y)));
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_slabs) = {"slabs", KILN_OP_BIT(GATHER), offer, nullptr, run};
