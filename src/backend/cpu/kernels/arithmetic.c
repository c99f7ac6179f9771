/* Ops that treat each element alone, on tensors of any rank and with any broadcasting. */
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/sweep.h"

#include "graph/ops/elementwise.h"

enum { RUN = 512 };

typedef struct job {
    const kiln_call *call;
    kiln_walk walk; /* of the result and the two operands */
} job;

typedef struct runs {
    float *y;
    const float *a, *b; /* NULL if absent */
    int64_t count;
} runs;

#define EACH(r, ...)                                                                               \
    do {                                                                                           \
        for (int64_t i = 0; i < (r).count; i++)                                                    \
            (r).y[i] = __VA_ARGS__;                                                                \
    } while (0)

HOT void activate_run(kiln_activation f, runs r)
{
    if (r.b)
        EACH(r, kiln_activation_slope(f, r.a[i]) * r.b[i]);
    else
        EACH(r, kiln_activate(f, r.a[i]));
}

static void run_activation(kiln_activation f, runs r)
{
    switch (f.kind) {
        ACTIVATION_CASE(KILN_AFFINE, f, activate_run, r)
        ACTIVATION_CASE(KILN_TANH, f, activate_run, r)
        ACTIVATION_CASE(KILN_ELU, f, activate_run, r)
        ACTIVATION_CASE(KILN_GELU_TANH, f, activate_run, r)
    case KILN_EXPONENTIAL:
        EACH(r, exp_unclamped(r.a[i]));
        if (r.b) EACH(r, r.y[i] * r.b[i]);
        break;
    default: WITH_ACTIVATION(f, activate_run, r)
    }
}

static void run_binary(kiln_binary_kind kind, runs r)
{
#define BINARY_CASE(KIND)                                                                          \
    case KIND: EACH(r, kiln_combine(KIND, r.a[i], r.b[i])); break;
    switch (kind) {
        BINARY_CASE(KILN_ADD)
        BINARY_CASE(KILN_SUBTRACT)
        BINARY_CASE(KILN_MULTIPLY)
        BINARY_CASE(KILN_DIVIDE_BY)
        BINARY_CASE(KILN_LARGER)
        BINARY_CASE(KILN_SMALLER)
        BINARY_CASE(KILN_PRELU)
    default: EACH(r, kiln_combine(kind, r.a[i], r.b[i]));
    }
}

static void run_function(kiln_function_kind kind, runs r)
{
    switch (kind) {
    case KILN_LOGARITHM: EACH(r, log_inline(r.a[i])); break;
    case KILN_SQUARE_ROOT: EACH(r, sqrtf(r.a[i])); break;
    case KILN_ABSOLUTE: EACH(r, fabsf(r.a[i])); break;
    default: EACH(r, r.a[i] * gaussian_below_inline(r.a[i]));
    }
}

HOT float gelu_slope(float x)
{
    return gaussian_below_inline(x) +
           x * exp_unclamped(-x * x / 2) * (float)(M_2_SQRTPI * M_SQRT1_2 / 2);
}

static void run_function_gradient(kiln_function_kind kind, runs r)
{
    switch (kind) {
    case KILN_LOGARITHM: EACH(r, r.b[i] / r.a[i]); break;
    case KILN_SQUARE_ROOT: EACH(r, r.b[i] / (2 * sqrtf(r.a[i]))); break;
    case KILN_ABSOLUTE: EACH(r, r.b[i] * (r.a[i] > 0 ? 1 : r.a[i] < 0 ? -1 : r.a[i])); break;
    default: EACH(r, r.b[i] * gelu_slope(r.a[i]));
    }
}

static void compute(const kiln_call *call, runs r)
{
    if (!r.a) {
        const float value = (float)call->attr.result.value;
        EACH(r, value);
    } else if (call->op == KILN_OP_FUNCTION) {
        (r.b ? run_function_gradient : run_function)(call->attr.function, r);
    } else if (call->op == KILN_OP_BINARY && r.b) {
        run_binary(call->attr.binary, r);
    } else {
        run_activation(call->attr.activation, r);
    }
}

static float *address(const job *j, const kiln_view *view, int number, int64_t row, int64_t column)
{
    return (float *)view->data + kiln_walk_offset(&j->walk, number, 1, row) +
           column * j->walk.steps[0][number];
}

static void run_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    const kiln_call *call = j->call;
    const int64_t *steps = j->walk.steps[0], length = j->walk.dims[0],
                  first = index * TASK_ELEMENTS;
    int64_t left = KILN_MIN(TASK_ELEMENTS, j->walk.count - first), row = first / length,
            column = first % length;
    const bool streams = steps[0] == 1 && kiln_is_streamed(j->walk.count);
    alignas(vec) float spare[3][RUN];
    while (left) {
        const int64_t count = KILN_MIN(KILN_MIN(left, length - column), RUN);
        const float *in[2] = {};
        for (int i = 0; i < 2 && kiln_present(&call->in[i]); i++)
            in[i] = kiln_run_of(address(j, &call->in[i], 1 + i, row, column), steps[1 + i], count,
                                spare[1 + i]);
        float *y = address(j, call->out, 0, row, column);
        compute(call, (runs){steps[0] == 1 && !streams ? y : spare[0], in[0], in[1], count});
        if (streams) kiln_stream_out(y, spare[0], count);
        if (steps[0] != 1) kiln_scatter(y, steps[0], count, spare[0]);
        left -= count;
        column += count;
        if (column == length) {
            column = 0;
            row++;
        }
    }
    kiln_end_stream();
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (all_f32(call) && (call->op != KILN_OP_FUNCTION || call->attr.function != KILN_ERF))
        kiln_offer(offers, (kiln_tactic){.cost = SWEEP_COST});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const kiln_call *call = &launch->call;
    const kiln_view views[] = {call->out[0], call->in[0], call->in[1]};
    const job j = {call, kiln_walk_of(&views->shape, views, KILN_LENGTH(views))};
    kiln_cpu_parallel(cpu, run_task, &j, KILN_CEIL_DIV(j.walk.count, TASK_ELEMENTS));
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_arithmetic) = {
    "sweep",
    KILN_OP_BIT(ACTIVATION) | KILN_OP_BIT(ACTIVATION_GRAD) | KILN_OP_BIT(BINARY) |
        KILN_OP_BIT(FUNCTION) | KILN_OP_BIT(FILL),
    offer, nullptr, run};
