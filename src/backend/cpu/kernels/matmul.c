/* Matrix products on the convolutions' micro-kernel. Each matrix of b is packed into panels, and a
 * task multiplies a block of a's rows by one panel. */
#include "backend/cpu/kernels/multiply.h"
#include "backend/cpu/kernels/sweep.h"

#include "graph/ops/matmul.h"

/* A block is whole tiles of any height. */
enum { BLOCK = 48, A = 0, B = 1 };

typedef struct job {
    const kiln_launch *launch;
    int64_t rows, depth, columns, blocks, panels;
} job;

static job job_of(const kiln_call *call, const kiln_launch *launch)
{
    const int64_t *dims = call->out[0].shape.dims + call->out[0].shape.rank - 2;
    return (job){launch,
                 dims[0],
                 kiln_matmul_depth(call),
                 dims[1],
                 KILN_CEIL_DIV(dims[0], BLOCK),
                 KILN_CEIL_DIV(dims[1], PANEL)};
}

static int64_t matrices_in(const kiln_view *view)
{
    const int64_t *last = view->shape.dims + view->shape.rank - 2;
    return kiln_count(view) / last[0] / last[1];
}

/* Where matrix number `number` of a view starts. */
static kiln_index start_of(const kiln_view *view, int64_t number)
{
    kiln_index at = {{}};
    for (int axis = view->shape.rank - 3; axis >= 0; number /= view->shape.dims[axis--])
        at.at[axis] = number % view->shape.dims[axis];
    return at;
}

/* The reverse, for a view that may be broadcast. */
static int64_t number_at(const kiln_view *view, const kiln_index *at)
{
    int64_t number = 0;
    for (int axis = 0; axis < view->shape.rank - 2; axis++)
        if (view->shape.dims[axis] > 1) number = number * view->shape.dims[axis] + at->at[axis];
    return number;
}

/* An operand as it is multiplied, from `row` and `column` on. */
static kiln_matrix operand_at(const kiln_call *call, int operand, const kiln_index *at, int64_t row,
                              int64_t column)
{
    const kiln_view *view = &call->in[operand];
    const int64_t kept = view->strides[kiln_kept_axis(call, operand)],
                  summed = view->strides[kiln_summed_axis(call, operand)];
    kiln_matrix m = {view->data, operand == A ? kept : summed, operand == A ? summed : kept};
    m.data += kiln_offset(view, at) + row * m.row + column * m.column;
    return m;
}

static float *panel_of(const job *j, int64_t matrix, int64_t column)
{
    return (float *)j->launch->packed + (matrix * padded(j->columns) + column) * j->depth;
}

static void pack_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    const kiln_call *call = &j->launch->call;
    const int64_t matrix = index / j->panels, column = index % j->panels * PANEL;
    const int64_t count = KILN_MIN(PANEL, j->columns - column);
    const kiln_index at = start_of(&call->in[B], matrix);
    kiln_copy_matrix((kiln_matrix){panel_of(j, matrix, column), padded(count), 1},
                     operand_at(call, B, &at, 0, column), j->depth, count);
}

static bool has_strided_rows(const kiln_call *call)
{
    return call->in[A].strides[kiln_summed_axis(call, A)] != 1;
}

/* Rows with a stride would each miss the cache at every step, so they are copied first. */
static kiln_matrix straightened(const job *j, int64_t matrix, int64_t row)
{
    return (kiln_matrix){(float *)j->launch->scratch + (matrix * j->rows + row) * j->depth,
                         j->depth, 1};
}

static void straighten_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    const kiln_call *call = &j->launch->call;
    const int64_t matrix = index / j->blocks, row = index % j->blocks * BLOCK;
    const kiln_index at = start_of(&call->in[A], matrix);
    kiln_copy_matrix(straightened(j, matrix, row), operand_at(call, A, &at, row, 0),
                     KILN_MIN(BLOCK, j->rows - row), j->depth);
}

static void multiply_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    const kiln_call *call = &j->launch->call;
    const kiln_view *y = call->out;
    const int64_t column = index % j->panels * PANEL, row = index / j->panels % j->blocks * BLOCK;
    const int height = (int)KILN_MIN(BLOCK, j->rows - row),
              width = (int)KILN_MIN(PANEL, j->columns - column);
    const kiln_index at = start_of(y, index / j->panels / j->blocks);
    const kiln_matrix a = has_strided_rows(call)
                              ? straightened(j, number_at(&call->in[A], &at), row)
                              : operand_at(call, A, &at, row, 0);
    const float *rows[BLOCK];
    for (int r = 0; r < height; r++)
        rows[r] = a.data + r * a.row;
    alignas(vec) float sums[BLOCK * PANEL];
    kiln_multiply(&(kiln_product){.rows = rows,
                                  .row_count = height,
                                  .segments = 1,
                                  .depth = (int)j->depth,
                                  .step = 1,
                                  .b = panel_of(j, number_at(&call->in[B], &at), column),
                                  .width = padded(width),
                                  .c = sums});
    const int64_t *strides = y->strides + y->shape.rank - 2;
    float *first = (float *)y->data + kiln_offset(y, &at) + row * strides[0] + column * strides[1];
    kiln_copy_matrix((kiln_matrix){first, strides[0], strides[1]},
                     (kiln_matrix){sums, padded(width), 1}, height, width);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (!all_f32(call)) return;
    const job j = job_of(call, nullptr);
    kiln_offer(offers, (kiln_tactic){.scratch_bytes = has_strided_rows(call)
                                                          ? kiln_count(&call->in[A]) * sizeof(float)
                                                          : 0,
                                     .packed_bytes = matrices_in(&call->in[B]) * padded(j.columns) *
                                                     j.depth * sizeof(float)});
}

static kiln_status pack(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const job j = job_of(&launch->call, launch);
    kiln_cpu_parallel(cpu, pack_task, &j, matrices_in(&launch->call.in[B]) * j.panels);
    return KILN_OK;
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const kiln_call *call = &launch->call;
    const job j = job_of(call, launch);
    if (has_strided_rows(call))
        kiln_cpu_parallel(cpu, straighten_task, &j, matrices_in(&call->in[A]) * j.blocks);
    kiln_cpu_parallel(cpu, multiply_task, &j, matrices_in(call->out) * j.blocks * j.panels);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_panels) = {"panels", KILN_OP_BIT(MATMUL), offer, pack, run};
