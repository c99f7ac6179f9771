/* Ops that combine the elements of a line: reductions, the softmaxes and layer norm. A team of
 * threads shares each line, which stays in the cache between their passes over it. */
#include "backend/cuda/strided.cuh"

extern "C" {
#include "graph/ops/reduce.h"
}

enum { X, Y, GAMMA, BETA };
enum { WARP = 32, LARGEST_TEAM = 1024, RUNS_AT_ONCE = 4, FULL_MULTIPROCESSOR = 2048 };

/* Several teams may each reduce a piece of a line, and the pieces are then reduced in turn. */
typedef struct lining {
    walk along, across;
    tensor x, y, gamma, beta;
    int team, width;
    divisor lines;
    uint32_t pieces;
    bool maximum, logarithmic;
    float factor, epsilon;
    float *inverse_deviations;
    uint32_t *overflow;
} lining;

typedef struct seat {
    uint32_t line, piece, first, step;
    offsets start;
    bool idle; /* past the last line: it repeats that line, as its block waits for it */
} seat;

template <int Width> DEVICE seat seat_of(const lining &job)
{
    const uint32_t team = blockIdx.x * (blockDim.x / job.team) + threadIdx.x / job.team,
                   teams = job.lines.value * job.pieces;
    seat s;
    s.idle = team >= teams;
    s.piece = min(team, teams - 1);
    s.line = peel(&s.piece, job.lines);
    s.first = (s.piece * job.team + threadIdx.x % job.team) * Width;
    s.step = job.pieces * job.team * Width;
    s.start = offsets_at(job.across, s.line);
    return s;
}

/* Calls visit(place in the line, values) for each of this thread's runs. */
template <int Width, class Visit>
DEVICE void for_runs(const lining &job, const seat &s, Visit visit)
{
    for (uint32_t first = s.first; first < job.along.count; first += RUNS_AT_ONCE * s.step) {
        uint4 raw[RUNS_AT_ONCE];
        UNROLLED_FOR (int run = 0; run < RUNS_AT_ONCE; run++) {
            const uint32_t element = min(first + run * s.step, job.along.count - Width);
            raw[run] = fetch_elements(job.x, offsets_at(job.along, element, s.start).of[X], Width);
        }
        UNROLLED_FOR (int run = 0; run < RUNS_AT_ONCE; run++) {
            if (first + run * s.step >= job.along.count) break;
            float v[Width];
            as_floats<Width>(job.x, raw[run], v);
            visit(first + run * s.step, v);
        }
    }
}

DEVICE float join(bool maximum, float total, float value)
{
    return !maximum ? total + value : KILN_BEATS(value, total) ? value : total;
}

/* Joins term(x) over the team's share of its line, and gives each member the result. */
template <int Width, class Term>
DEVICE float total_of(const lining &job, const seat &s, bool maximum, Term term)
{
    __shared__ float of_warps[LARGEST_TEAM / WARP];
    float total = maximum ? -INFINITY : 0;
    for_runs<Width>(job, s, [&](uint32_t, const float *v) {
        UNROLLED_FOR (int i = 0; i < Width; i++)
            total = join(maximum, total, term(v[i]));
    });
    for (int reach = min(job.team, WARP) / 2; reach; reach /= 2)
        total = join(maximum, total, __shfl_xor_sync(~0u, total, reach));
    if (job.team <= WARP) return total;

    const int warps = job.team / WARP;
    __syncthreads();
    if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = total;
    __syncthreads();
    total = of_warps[threadIdx.x / job.team * warps + threadIdx.x % warps];
    for (int reach = warps / 2; reach; reach /= 2)
        total = join(maximum, total, __shfl_xor_sync(~0u, total, reach));
    return total;
}

template <int Width> static __global__ void __launch_bounds__(LARGEST_TEAM) reduce(JOB(lining))
{
    const seat s = seat_of<Width>(job);
    await_inputs();
    const float total =
        job.factor * total_of<Width>(job, s, job.maximum, [](float x) { return x; });
    if (s.idle || threadIdx.x % job.team) return;
    store_floats<1>(job.y, job.pieces > 1 ? s.line * job.pieces + s.piece : s.start.of[Y], &total,
                    job.overflow);
}

template <int Width> static __global__ void __launch_bounds__(LARGEST_TEAM) softmax(JOB(lining))
{
    const seat s = seat_of<Width>(job);
    await_inputs();
    const float largest = total_of<Width>(job, s, true, [](float x) { return x; });
    const float sum = total_of<Width>(job, s, false, [=](float x) { return __expf(x - largest); });
    const float inverse = 1 / sum, shift = logf(sum);
    if (s.idle) return;
    for_runs<Width>(job, s, [&](uint32_t element, float *v) {
        UNROLLED_FOR (int i = 0; i < Width; i++)
            v[i] = job.logarithmic ? v[i] - largest - shift : __expf(v[i] - largest) * inverse;
        store_floats<Width>(job.y, offsets_at(job.along, element, s.start).of[Y], v, job.overflow);
    });
}

/* Distances from the first element keep a large mean from swamping a small spread. */
template <int Width> static __global__ void __launch_bounds__(LARGEST_TEAM) layer_norm(JOB(lining))
{
    const seat s = seat_of<Width>(job);
    await_inputs();
    const float near = load_float(job.x, s.start.of[X]);
    const float rest =
        job.factor * total_of<Width>(job, s, false, [=](float x) { return x - near; });
    const float squares = total_of<Width>(
        job, s, false, [=](float x) { return (x - near - rest) * (x - near - rest); });
    const float inverse = 1 / sqrtf(job.factor * squares + job.epsilon);
    if (s.idle) return;
    if (job.inverse_deviations && s.first == 0) job.inverse_deviations[s.line] = inverse;
    for_runs<Width>(job, s, [&](uint32_t element, float *v) {
        const offsets at = offsets_at(job.along, element, s.start);
        float gamma[Width], beta[Width];
        if (job.gamma.data) load_floats<Width>(job.gamma, at.of[GAMMA], gamma);
        if (job.beta.data) load_floats<Width>(job.beta, at.of[BETA], beta);
        UNROLLED_FOR (int i = 0; i < Width; i++)
            v[i] = (v[i] - near - rest) * inverse * (job.gamma.data ? gamma[i] : 1) +
                   (job.beta.data ? beta[i] : 0);
        store_floats<Width>(job.y, at.of[Y], v, job.overflow);
    });
}

/* A thread has a line to itself if the next line is nearer in memory than the next element, unless
 * there are too few lines to keep the GPU busy that way. */
static lining lining_of(const void *gpu, const kiln_call *call)
{
    const kiln_line_walks w = kiln_line_walks_of(call);
    const kiln_view views[] = {call->in[0], call->out[0], call->in[1], call->in[2]};
    lining job = {walk_of(w.along),
                  walk_of(w.across),
                  tensor_of(views[X], w.along, X),
                  tensor_of(views[Y], w.along, Y),
                  tensor_of(views[GAMMA], w.along, GAMMA),
                  tensor_of(views[BETA], w.along, BETA),
                  1,
                  4,
                  divisor_of(w.across.count),
                  1};
    for (int v = 0; v < KILN_LENGTH(views); v++)
        if (!in_fours(views[v], v, w.along, w.across)) job.width = 1;

    const bool reduces = call->op == KILN_OP_REDUCE;
    const int64_t enough = (int64_t)multiprocessors(gpu) * FULL_MULTIPROCESSOR,
                  wanted = KILN_CEIL_DIV(w.along.count, job.width * RUNS_AT_ONCE);
    const bool side_by_side = w.across.rank && w.across.steps[0][X] < w.along.steps[0][X];
    const int64_t most = !side_by_side ? (reduces ? (int)THREADS : LARGEST_TEAM)
                         : reduces     ? 1
                                       : KILN_MIN(enough / 4 / w.across.count, LARGEST_TEAM);
    while (job.team < wanted && 2 * job.team <= most)
        job.team *= 2;
    if (reduces)
        job.pieces = (uint32_t)KILN_MAX(
            1, KILN_MIN(wanted / job.team / 4, 2 * enough / (w.across.count * job.team)));
    job.maximum = reduces && call->attr.reduce.kind == KILN_MAXIMUM;
    job.logarithmic = call->op == KILN_OP_LOG_SOFTMAX;
    job.factor = !reduces || call->attr.reduce.kind == KILN_MEAN ? 1 / (float)w.along.count : 1;
    return job;
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    if (!all_hold_floats(call)) return;
    const lining job = lining_of(gpu, call);
    kiln_tactic tactic = STRIDED_TACTIC;
    if (job.pieces > 1) tactic.scratch_bytes = sizeof(float) * job.lines.value * job.pieces;
    kiln_offer(offers, tactic);
}

static kiln_status start_teams(void *gpu, const kiln_launch *launch, kiln_op_id op,
                               const lining &job, kiln_error *err)
{
    void (*kernel)(lining) = job.width == 4 ? softmax<4> : softmax<1>;
    if (op == KILN_OP_REDUCE) kernel = job.width == 4 ? reduce<4> : reduce<1>;
    if (op == KILN_OP_LAYER_NORM) kernel = job.width == 4 ? layer_norm<4> : layer_norm<1>;
    const int threads = KILN_MAX(job.team, THREADS);
    const int64_t teams = (int64_t)job.lines.value * job.pieces;
    return start(gpu, launch, kernel,
                 {dim3((unsigned)KILN_CEIL_DIV(teams, threads / job.team)), dim3(threads)}, job,
                 err);
}

/* The pieces of line n are row n of the scratch memory. */
static lining of_pieces(lining job, float *pieces)
{
    job.x = {pieces, KILN_F32};
    job.along = {1, job.pieces, {divisor_of(job.pieces)}, {{1}}};
    for (int64_t axis = 0, step = job.pieces; axis < job.across.rank; axis++) {
        job.across.steps[axis][X] = step;
        step *= job.across.dims[axis].value;
    }
    for (job.team = 1; job.team < THREADS && job.team * RUNS_AT_ONCE < (int)job.pieces;)
        job.team *= 2;
    job.width = job.pieces = 1;
    return job;
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    lining job = lining_of(gpu, call);
    job.overflow = launch->overflow;
    if (call->op == KILN_OP_LAYER_NORM) job.epsilon = (float)call->attr.layer_norm.epsilon;
    if (kiln_present(&call->out[1])) job.inverse_deviations = (float *)call->out[1].data;
    if (job.pieces > 1) {
        lining first = job;
        first.y = {launch->scratch, KILN_F32};
        first.factor = 1;
        KILN_TRY(start_teams(gpu, launch, call->op, first, err));
        job = of_pieces(job, (float *)launch->scratch);
    }
    return start_teams(gpu, launch, call->op, job, err);
}

const kiln_kernel kiln_gpu_lines = {"teams",
                                    KILN_OP_BIT(REDUCE) | KILN_OP_BIT(SOFTMAX) |
                                        KILN_OP_BIT(LOG_SOFTMAX) | KILN_OP_BIT(LAYER_NORM),
                                    offer, NULL, run};
