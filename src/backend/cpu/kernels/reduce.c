/* Reductions of a tensor that is, in memory, outer x reduced x inner. The reduced axis is cut into
 * pieces by the shape alone, so the result does not depend on the number of threads. */
#include "backend/cpu/kernels/sweep.h"

#include "graph/ops/reduce.h"

/* Floats add up at most RUN terms before a double takes over. */
enum { ENOUGH_TASKS = 64, RUN = 16, BLOCK = 256, X = 0, Y = 1 };
enum { ROWS_AHEAD = 64 };

typedef struct job {
    const kiln_call *call;
    kiln_walk walk;
    int axis; /* the reduced one: 1 if there is an inner axis */
    int64_t inner, outer, blocks, pieces, lines, lines_per_task;
    double *partial; /* outer x pieces x inner, if there are several pieces */
} job;

static job job_of(const kiln_call *call)
{
    job j = {call, kiln_walk_of(&call->in[0].shape, (kiln_view[]){call->in[0], call->out[0]}, 2)};
    j.axis = j.walk.steps[0][Y] != 0;
    j.inner = j.axis ? j.walk.dims[0] : 1;
    const int64_t length = j.walk.dims[j.axis], size = length * KILN_MIN(j.inner, BLOCK);
    j.outer = j.walk.count / j.inner / length;
    j.blocks = KILN_CEIL_DIV(j.inner, BLOCK);
    j.pieces = KILN_MIN(KILN_CEIL_DIV(size, TASK_ELEMENTS),
                        KILN_CEIL_DIV(ENOUGH_TASKS, j.outer * j.blocks));
    j.lines = j.outer * j.pieces * j.blocks;
    j.lines_per_task = KILN_CEIL_DIV(TASK_ELEMENTS * j.pieces, size);
    return j;
}

HOT double join(bool maximum, double total, double value)
{
    return !maximum ? total + value : KILN_BEATS(value, total) ? value : total;
}

HOT vec join_vectors(bool maximum, vec total, vec value)
{
    const ivec is_number = value >= splat(-INFINITY);
    return maximum ? choose((value > total) | ~is_number, value, total) : total + value;
}

/* Joins each of `width` columns of `count` rows to its total. */
HOT void join_rows(bool maximum, const float *x, int64_t step, int64_t count, int64_t width,
                   double *totals)
{
    for (int64_t first = 0; first < count; first += RUN)
        for (int64_t k = 0; k < width; k += LANES) {
            vec total = load(x + first * step + k);
            for (int64_t r = first + 1; r < KILN_MIN(first + RUN, count); r++) {
                __builtin_prefetch(x + (r + ROWS_AHEAD) * step + k);
                total = join_vectors(maximum, total, load(x + r * step + k));
            }
            float lanes[LANES];
            store(lanes, total);
#pragma omp simd
            for (int lane = 0; lane < LANES; lane++)
                totals[k + lane] = join(maximum, totals[k + lane], lanes[lane]);
        }
}

static void store_result(const job *j, int64_t outer, int64_t k, double total)
{
    const kiln_walk *s = &j->walk;
    if (j->call->attr.reduce.kind == KILN_MEAN) total /= (double)s->dims[j->axis];
    ((float *)j->call->out[0]
         .data)[kiln_walk_offset(s, Y, j->axis + 1, outer) + k * s->steps[0][Y]] = (float)total;
}

HOT void reduce_line(bool maximum, const job *j, int64_t line)
{
    const kiln_walk *s = &j->walk;
    const int64_t k = line % j->blocks * BLOCK, part = line / j->blocks;
    const int64_t outer = part / j->pieces, piece = part % j->pieces;
    const int64_t first = s->dims[j->axis] * piece / j->pieces, step = s->steps[j->axis][X];
    const int64_t count = s->dims[j->axis] * (piece + 1) / j->pieces - first,
                  width = KILN_MIN(BLOCK, j->inner - k);
    const float *x = (const float *)j->call->in[0].data +
                     kiln_walk_offset(s, X, j->axis + 1, outer) + first * step + k;
    double totals[BLOCK];
    for (int i = 0; i < (j->axis ? BLOCK : LANES); i++)
        totals[i] = maximum ? -INFINITY : 0;
    if (j->axis) {
        join_rows(maximum, x, step, count, width, totals);
    } else {
        join_rows(maximum, x, LANES, count / LANES, LANES, totals);
        for (int lane = 1; lane < LANES && count >= LANES; lane++)
            totals[0] = join(maximum, totals[0], totals[lane]);
        for (int64_t i = count / LANES * LANES; i < count; i++)
            totals[0] = join(maximum, totals[0], x[i]);
    }
    if (j->pieces > 1) memcpy(j->partial + part * j->inner + k, totals, width * sizeof *totals);
    for (int64_t i = 0; j->pieces == 1 && i < width; i++)
        store_result(j, outer, k + i, totals[i]);
}

static void run_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    const int64_t first = index * j->lines_per_task;
    for (int64_t line = first; line < KILN_MIN(first + j->lines_per_task, j->lines); line++)
        if (j->call->attr.reduce.kind == KILN_MAXIMUM)
            reduce_line(true, j, line);
        else
            reduce_line(false, j, line);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    const job j = job_of(call);
    if (!all_f32(call) || j.walk.steps[0][X] != 1 || j.outer * j.inner != kiln_count(call->out) ||
        j.walk.steps[j.axis][Y])
        return;
    const size_t partial = j.pieces > 1 ? j.outer * j.pieces * j.inner * sizeof(double) : 0;
    kiln_offer(offers, (kiln_tactic){.scratch_bytes = partial, .cost = SWEEP_COST});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const bool maximum = launch->call.attr.reduce.kind == KILN_MAXIMUM;
    job j = job_of(&launch->call);
    j.partial = launch->scratch;
    kiln_cpu_parallel(cpu, run_task, &j, KILN_CEIL_DIV(j.lines, j.lines_per_task));
    for (int64_t outer = 0; j.pieces > 1 && outer < j.outer; outer++)
        for (int64_t k = 0; k < j.inner; k++) {
            const double *partial = j.partial + outer * j.pieces * j.inner + k;
            double total = partial[0];
            for (int64_t piece = 1; piece < j.pieces; piece++)
                total = join(maximum, total, partial[piece * j.inner]);
            store_result(&j, outer, k, total);
        }
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_reduce_pieces) = {"pieces", KILN_OP_BIT(REDUCE), offer, nullptr,
                                                 run};
