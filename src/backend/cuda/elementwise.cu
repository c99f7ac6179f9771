/* Ops on maps that treat each element alone, with broadcasting along all but the channels, and
 * upsampling. */
#include "backend/cuda/vector.cuh"

extern "C" {
#include "graph/ops/elementwise.h"
}

typedef struct elementwise {
    kiln_map a, b, y;
    grouping grid;
    divisor factor[2];
    kiln_op_id op;
    kiln_binary_kind kind;
    kiln_activation f;
    uint32_t *overflow;
} elementwise;

template <class T, class Result>
static __global__ void __launch_bounds__(THREADS) apply(JOB(elementwise))
{
    const spot s = spot_of(job.grid, thread_number());
    uint32_t y = s.y, x = s.x;
    peel(&y, job.factor[0]);
    peel(&x, job.factor[1]);
    await_inputs();
    if (thread_number() >= job.grid.count) return;
    float a[8], b[8], peak = 0;
    const group<T> first = fetch(address<T>(job.a, s.n, y, x, s.c));
    if (job.b.data) unpack(fetch(address<T>(job.b, s.n, y, x, s.c)), b);
    unpack(first, a);
    if (job.op == KILN_OP_BINARY) {
        UNROLLED_FOR (int i = 0; i < 8; i++)
            a[i] = kiln_combine(job.kind, a[i], b[i]);
    } else if (job.op == KILN_OP_ACTIVATION_GRAD) {
        back_through<8>(job.f, a, b);
        memcpy(a, b, sizeof a);
    } else {
        activate<8>(job.f, a);
    }
    clear_padding(a, job.grid.channels - s.c);
    put(address<Result>(job.y, s.n, s.y, s.x, s.c), a, &peak);
    report_overflow(peak, job.overflow);
}

static bool activates(const kiln_call *call)
{
    return call->op == KILN_OP_ACTIVATION || call->op == KILN_OP_ACTIVATION_GRAD;
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    const kiln_view *a = &call->in[0], *b = &call->in[1], *y = call->out;
    const bool types = a->dtype != KILN_U8 && y->dtype != KILN_U8 &&
                       (a->dtype == y->dtype || a->dtype == KILN_F32 || y->dtype == KILN_F32);
    if (types && in_groups(a) && in_groups_of(b, a->dtype) && in_groups(y) &&
        a->shape.dims[1] == y->shape.dims[1] &&
        (!kiln_present(b) || b->shape.dims[1] == y->shape.dims[1]) &&
        (!activates(call) || is_common(call->attr.activation)))
        kiln_offer(offers, {});
}

static kiln_map broadcast(const kiln_view *view)
{
    kiln_map map = kiln_map_of(view);
    if (view->shape.dims[0] == 1) map.image = 0;
    if (map.height == 1) map.row = 0;
    if (map.width == 1) map.pixel = 0;
    return kiln_present(view) ? map : kiln_map{};
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const bool upsamples = call->op == KILN_OP_UPSAMPLE;
    const elementwise job = {broadcast(&call->in[0]),
                             broadcast(&call->in[1]),
                             kiln_map_of(call->out),
                             grouping_of(call->out),
                             {divisor_of(upsamples ? call->attr.factor[0] : 1),
                              divisor_of(upsamples ? call->attr.factor[1] : 1)},
                             call->op,
                             call->attr.binary,
                             activates(call) ? call->attr.activation : kiln_activation{},
                             launch->overflow};
    const kiln_dtype from = call->in[0].dtype, to = call->out[0].dtype;
    void (*kernel)(elementwise) = FOR_TYPE(from, apply, float);
    if (to == KILN_F16) kernel = from == to ? apply<half, half> : apply<float, half>;
    if (to == KILN_BF16) kernel = from == to ? apply<bfloat, bfloat> : apply<float, bfloat>;
    return start(gpu, launch, kernel, one_thread_each(job.grid.count), job, err);
}

const kiln_kernel kiln_gpu_elementwise = {"vector",
                                          KILN_OP_BIT(ACTIVATION) | KILN_OP_BIT(ACTIVATION_GRAD) |
                                              KILN_OP_BIT(BINARY) | KILN_OP_BIT(COPY) |
                                              KILN_OP_BIT(UPSAMPLE),
                                          offer, NULL, run};
