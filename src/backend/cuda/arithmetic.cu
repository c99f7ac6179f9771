/* Ops that treat each element alone, on tensors of any rank and with any broadcasting. */
#include "backend/cuda/strided.cuh"

extern "C" {
#include "graph/ops/function.h"
}

enum { Y, A, B, RUNS_EACH = 2 };

typedef struct arithmetic {
    walk elements;
    tensor y, a, b;
    union {
        kiln_activation activation;
        kiln_binary_kind binary;
        kiln_function_kind function;
        kiln_power_part power;
        float value;
    };
    uint32_t *overflow;
} arithmetic;

template <kiln_op_id Op> DEVICE float result_of(const arithmetic &job, float a, float b)
{
    switch (Op) {
    case KILN_OP_ACTIVATION: return kiln_activate(job.activation, a);
    case KILN_OP_ACTIVATION_GRAD: return kiln_activation_slope(job.activation, a) * b;
    case KILN_OP_BINARY: return kiln_combine(job.binary, a, b);
    case KILN_OP_POWER: return kiln_power_of(job.power, a, b);
    case KILN_OP_FUNCTION:
        return job.b.data ? kiln_function_slope(job.function, a) * b
                          : kiln_function_value(job.function, a);
    default: return job.a.data ? a : job.value;
    }
}

template <kiln_op_id Op, int Width>
static __global__ void __launch_bounds__(THREADS) compute(JOB(arithmetic))
{
    const uint32_t first = (blockIdx.x * RUNS_EACH * THREADS + threadIdx.x) * Width;
    int64_t places[RUNS_EACH];
    uint4 a[RUNS_EACH] = {}, b[RUNS_EACH] = {};
    await_inputs();
    UNROLLED_FOR (int run = 0; run < RUNS_EACH; run++) {
        const uint32_t element = min(first + run * THREADS * Width, job.elements.count - Width);
        const offsets at = offsets_at(job.elements, element);
        places[run] = at.of[Y];
        if (job.a.data) a[run] = fetch_elements(job.a, at.of[A], Width);
        if (job.b.data) b[run] = fetch_elements(job.b, at.of[B], Width);
    }
    UNROLLED_FOR (int run = 0; run < RUNS_EACH; run++) {
        if (first + run * THREADS * Width >= job.elements.count) return;
        float left[Width], right[Width];
        as_floats<Width>(job.a, a[run], left);
        as_floats<Width>(job.b, b[run], right);
        UNROLLED_FOR (int i = 0; i < Width; i++)
            left[i] = result_of<Op>(job, left[i], right[i]);
        store_floats<Width>(job.y, places[run], left, job.overflow);
    }
}

template <int Width> static void (*kernel_for(kiln_op_id op))(arithmetic)
{
    switch (op) {
    case KILN_OP_ACTIVATION: return compute<KILN_OP_ACTIVATION, Width>;
    case KILN_OP_ACTIVATION_GRAD: return compute<KILN_OP_ACTIVATION_GRAD, Width>;
    case KILN_OP_BINARY: return compute<KILN_OP_BINARY, Width>;
    case KILN_OP_POWER: return compute<KILN_OP_POWER, Width>;
    case KILN_OP_FUNCTION: return compute<KILN_OP_FUNCTION, Width>;
    default: return compute<KILN_OP_COPY, Width>;
    }
}

kiln_status kiln_gpu_apply(void *gpu, const kiln_launch *launch, const kiln_call &call,
                           kiln_error *err)
{
    const kiln_view views[] = {call.out[0], call.in[0], call.in[1]};
    const kiln_walk w = kiln_walk_of(&views[Y].shape, views, KILN_LENGTH(views));
    arithmetic job = {walk_of(w), tensor_of(views[Y], w, Y), tensor_of(views[A], w, A),
                      tensor_of(views[B], w, B)};
    job.overflow = launch->overflow;
    switch (call.op) {
    case KILN_OP_BINARY: job.binary = call.attr.binary; break;
    case KILN_OP_FUNCTION: job.function = call.attr.function; break;
    case KILN_OP_POWER: job.power = call.attr.power; break;
    case KILN_OP_COPY: job.value = 0; break;
    case KILN_OP_FILL: job.value = (float)call.attr.result.value; break;
    default: job.activation = call.attr.activation;
    }
    const bool fours =
        in_fours(views[Y], Y, w) && in_fours(views[A], A, w) && in_fours(views[B], B, w);
    return start(gpu, launch, fours ? kernel_for<4>(call.op) : kernel_for<1>(call.op),
                 one_thread_each(KILN_CEIL_DIV(w.count, RUNS_EACH * (fours ? 4 : 1))), job, err);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (all_hold_floats(call)) kiln_offer(offers, STRIDED_TACTIC);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    return kiln_gpu_apply(gpu, launch, launch->call, err);
}

const kiln_kernel kiln_gpu_arithmetic = {"strided",
                                         KILN_OP_BIT(ACTIVATION) | KILN_OP_BIT(ACTIVATION_GRAD) |
                                             KILN_OP_BIT(BINARY) | KILN_OP_BIT(FUNCTION) |
                                             KILN_OP_BIT(POWER) | KILN_OP_BIT(FILL),
                                         offer, NULL, run};
