/* Ops that work on one line of elements at a time, which stays in the cache between their passes:
 * softmax, layer norm and LRN. */
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/sweep.h"

#include "graph/ops/sample_norm.h"

/* Floats add up at most RUN terms before a double takes over. */
enum { RUN = 64 * LANES };

/* The views of a line, each of which has a spare run. LRN keeps its squares in gamma's. */
enum { X, Y, GAMMA, BETA, VIEWS };

typedef struct job {
    const kiln_call *call;
    kiln_walk along, across;
    int64_t lines_per_task, spare_floats; /* the second for each view and worker */
    float *spare;
} job;

static job job_of(const kiln_call *call)
{
    const kiln_line_walks walks = kiln_line_walks_of(call);
    job j = {call, walks.along, walks.across};
    j.lines_per_task = KILN_CEIL_DIV(TASK_ELEMENTS, j.along.count);
    j.spare_floats =
        KILN_ROUND_UP(j.along.count + (call->op == KILN_OP_LRN ? call->attr.lrn.size : 0), 16);
    return j;
}

/* Adds `term`, an expression in i, for each i below `count` to the double `total`. */
#define ADD_UP(total, count, term)                                                                 \
    for (int64_t first = 0; first < (count); first += RUN) {                                       \
        const int64_t end = KILN_MIN(first + RUN, count);                                          \
        float sum = 0;                                                                             \
        _Pragma("omp simd reduction(+ : sum)") for (int64_t i = first; i < end; i++) sum +=        \
            (term);                                                                                \
        (total) += sum;                                                                            \
    }

/* A NaN is passed over, and spoils the sum of the exponentials instead. */
static float largest_of(const float *x, int64_t count)
{
    vec largest = splat(-INFINITY);
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        largest = choose(load(x + i) > largest, load(x + i), largest);
    float result = -INFINITY;
    for (int lane = 0; lane < LANES; lane++)
        result = largest[lane] > result ? largest[lane] : result;
    for (; i < count; i++)
        result = x[i] > result ? x[i] : result;
    return result;
}

static void softmax(bool logarithmic, const float *restrict x, float *restrict y, int64_t count)
{
    const float largest = largest_of(x, count);
    double total = 0;
    ADD_UP(total, count, y[i] = exp_unclamped(x[i] - largest))
    const float factor = (float)(1 / total), shift = logarithmic ? (float)log(total) : 0;
    for (int64_t i = 0; i < count; i++)
        y[i] = logarithmic ? x[i] - largest - shift : y[i] * factor;
}

/* Returns the inverse deviation. */
static float layer_norm(double epsilon, const float *const *in, float *restrict y, int64_t count)
{
    const float *x = in[X], *gamma = in[GAMMA], *beta = in[BETA], near = x[0];
    double total = 0, squares = 0;
    ADD_UP(total, count, x[i] - near)
    const float rest = (float)(total / (double)count);
    ADD_UP(squares, count, (x[i] - near - rest) * (x[i] - near - rest))
    const float inverse = (float)(1 / sqrt(squares / (double)count + epsilon));
    for (int64_t i = 0; i < count; i++)
        y[i] = (x[i] - near - rest) * inverse * (gamma ? gamma[i] : 1) + (beta ? beta[i] : 0);
    return inverse;
}

/* `squares` has room for count + size. */
static void lrn(const kiln_lrn_attr *attr, const float *restrict x, float *restrict y,
                float *restrict squares, int64_t count)
{
    const float weight = (float)(attr->alpha / attr->size), bias = (float)attr->bias,
                beta = (float)attr->beta;
    const int before = (attr->size - 1) / 2;
    memset(squares, 0, before * sizeof *squares);
    memset(squares + before + count, 0, (attr->size - before) * sizeof *squares);
    for (int64_t i = 0; i < count; i++) {
        squares[before + i] = weight * x[i] * x[i];
        y[i] = bias;
    }
    for (int tap = 0; tap < attr->size; tap++)
        for (int64_t i = 0; i < count; i++)
            y[i] += squares[tap + i];
    for (int64_t i = 0; i < count; i++)
        y[i] = x[i] * exp_unclamped(-beta * log_inline(y[i]));
}

static void run_task(const void *argument, int64_t index, int worker)
{
    const job *j = argument;
    const kiln_call *call = j->call;
    const int64_t count = j->along.count, *steps = j->along.steps[0],
                  first = index * j->lines_per_task;
    float *spare[VIEWS];
    const float *in[VIEWS] = {};
    for (int v = 0; v < VIEWS; v++) {
        spare[v] = j->spare + (worker * VIEWS + v) * j->spare_floats;
        if (v >= GAMMA && kiln_present(&call->in[v - 1]))
            in[v] = kiln_run_of(call->in[v - 1].data, steps[v], count, spare[v]);
    }
    for (int64_t line = first; line < KILN_MIN(first + j->lines_per_task, j->across.count);
         line++) {
        const float *x = (const float *)call->in[0].data + kiln_walk_offset(&j->across, X, 0, line);
        float *y = (float *)call->out[0].data + kiln_walk_offset(&j->across, Y, 0, line);
        float *result = steps[Y] == 1 ? y : spare[Y];
        in[X] = kiln_run_of(x, steps[X], count, spare[X]);
        if (call->op == KILN_OP_LRN) {
            lrn(&call->attr.lrn, in[X], result, spare[GAMMA], count);
        } else if (call->op == KILN_OP_LAYER_NORM) {
            const float inverse = layer_norm(call->attr.layer_norm.epsilon, in, result, count);
            if (kiln_present(&call->out[1])) ((float *)call->out[1].data)[line] = inverse;
        } else {
            softmax(call->op == KILN_OP_LOG_SOFTMAX, in[X], result, count);
        }
        if (result != y) kiln_scatter(y, steps[Y], count, result);
    }
}

/* Whether gamma and beta are the same for every line. */
static bool shares_parameters(const kiln_call *call)
{
    for (int i = 1; i <= 2; i++)
        for (int axis = 0; kiln_present(&call->in[i]) && axis < call->attr.layer_norm.axis; axis++)
            if (call->in[i].shape.dims[axis] > 1) return false;
    return true;
}

static void offer(void *cpu, const kiln_call *call, kiln_offers *offers)
{
    const job j = job_of(call);
    if (!all_f32(call) || j.along.rank > 1 || !shares_parameters(call)) return;
    if (call->op == KILN_OP_LRN && !(call->attr.lrn.bias > 0 && call->attr.lrn.alpha >= 0)) return;
    const size_t floats = (size_t)kiln_cpu_threads(cpu) * VIEWS * j.spare_floats;
    kiln_offer(offers, (kiln_tactic){.scratch_bytes = floats * sizeof(float), .cost = SWEEP_COST});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    job j = job_of(&launch->call);
    j.spare = launch->scratch;
    kiln_cpu_parallel(cpu, run_task, &j, KILN_CEIL_DIV(j.across.count, j.lines_per_task));
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_line_ops) = {"lines",
                                            KILN_OP_BIT(SOFTMAX) | KILN_OP_BIT(LOG_SOFTMAX) |
                                                KILN_OP_BIT(LAYER_NORM) | KILN_OP_BIT(LRN),
                                            offer, nullptr, run};
