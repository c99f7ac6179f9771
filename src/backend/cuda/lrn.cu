/* Local response norm and its gradient, a thread for each element; the cache shares the windows. */
#include "backend/cuda/strided.cuh"

enum { X, Y, DY };

typedef struct response {
    walk across;
    tensor x, y, dy;
    int64_t steps[3];        /* from one channel to the next */
    divisor channels, inner; /* `inner` lines lie between two channels in memory */
    uint32_t count;
    int before, after;
    float weight, beta, bias;
    uint32_t *overflow;
} response;

/* The binary logarithm of the term that is raised to beta. */
DEVICE float log_base(const response &job, int64_t line, int channel)
{
    float squares = 0;
    const int last = min(channel + job.after, (int)job.channels.value - 1);
    for (int c = max(channel - job.before, 0); c <= last; c++) {
        const float x = load_float(job.x, line + c * job.steps[X]);
        squares += x * x;
    }
    return __log2f(job.bias + job.weight * squares);
}

static __global__ void __launch_bounds__(THREADS) respond(JOB(response))
{
    uint32_t outer = thread_number();
    const int inner = peel(&outer, job.inner), channel = peel(&outer, job.channels);
    await_inputs();
    if (thread_number() >= job.count) return;
    const offsets line = offsets_at(job.across, outer * job.inner.value + inner);
    const auto x = [&](int c) { return load_float(job.x, line.of[X] + c * job.steps[X]); };
    const auto dy = [&](int c) { return load_float(job.dy, line.of[DY] + c * job.steps[DY]); };
    float result = (job.dy.data ? dy(channel) : x(channel)) *
                   exp2f(-job.beta * log_base(job, line.of[X], channel));
    if (job.dy.data) {
        float through_windows = 0;
        const int last = min(channel + job.before, (int)job.channels.value - 1);
        for (int c = max(channel - job.after, 0); c <= last; c++)
            through_windows += dy(c) * x(c) * exp2f((-job.beta - 1) * log_base(job, line.of[X], c));
        result -= 2 * job.weight * job.beta * x(channel) * through_windows;
    }
    store_floats<1>(job.y, line.of[Y] + channel * job.steps[Y], &result, job.overflow);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (all_hold_floats(call) && call->attr.lrn.bias > 0 && call->attr.lrn.alpha >= 0)
        kiln_offer(offers, STRIDED_TACTIC);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const kiln_lrn_attr *lrn = &call->attr.lrn;
    const kiln_line_walks w = kiln_line_walks_of(call);
    const int64_t *steps = w.along.steps[0];
    const response job = {walk_of(w.across),
                          tensor_of(call->in[0], w.along, X),
                          tensor_of(call->out[0], w.along, Y),
                          tensor_of(call->in[1], w.along, DY),
                          {steps[X], steps[Y], steps[DY]},
                          divisor_of(w.along.count),
                          divisor_of(w.across.steps[0][X] < steps[X] ? w.across.dims[0] : 1),
                          (uint32_t)kiln_count(call->out),
                          (lrn->size - 1) / 2,
                          lrn->size / 2,
                          (float)(lrn->alpha / lrn->size),
                          (float)lrn->beta,
                          (float)lrn->bias,
                          launch->overflow};
    return start(gpu, launch, respond, one_thread_each(job.count), job, err);
}

const kiln_kernel kiln_gpu_lrn = {"windows", KILN_OP_BIT(LRN) | KILN_OP_BIT(LRN_GRAD), offer, NULL,
                                  run};
