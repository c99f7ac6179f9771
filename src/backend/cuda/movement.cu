/* Ops that only move elements. A copy that changes the fastest axis goes through shared memory. */
#include "backend/cuda/strided.cuh"

enum { TO, FROM, SIDE = 64, ROWS_AT_ONCE = THREADS / SIDE, SHORTEST_SIDE = 12 };

/* The result runs along its columns, and the source along its rows. */
typedef struct turning {
    tensor to, from;
    int columns, rows;
    int64_t to_column, to_row, from_column;
    divisor tiles[2];
    walk planes;
    uint32_t *overflow;
} turning;

static __global__ void __launch_bounds__(THREADS) turn(JOB(turning))
{
    __shared__ float tile[SIDE][SIDE + 1];
    uint32_t plane = blockIdx.x;
    const int left = SIDE * peel(&plane, job.tiles[0]), top = SIDE * peel(&plane, job.tiles[1]);
    const int along = threadIdx.x % SIDE, first = threadIdx.x / SIDE;
    const offsets at = offsets_at(job.planes, plane);
    uint4 raw[SIDE / ROWS_AT_ONCE];
    await_inputs();
    UNROLLED_FOR (int i = 0; i < SIDE / ROWS_AT_ONCE; i++) {
        const int column = min(left + first + i * ROWS_AT_ONCE, job.columns - 1);
        raw[i] = fetch_elements(
            job.from, at.of[FROM] + column * job.from_column + min(top + along, job.rows - 1), 1);
    }
    UNROLLED_FOR (int i = 0; i < SIDE / ROWS_AT_ONCE; i++)
        as_floats<1>(job.from, raw[i], &tile[first + i * ROWS_AT_ONCE][along]);
    __syncthreads();
    if (left + along >= job.columns) return;
    const int64_t column = at.of[TO] + (left + along) * job.to_column;
#pragma unroll 4
    for (int row = first; row < min(SIDE, job.rows - top); row += ROWS_AT_ONCE)
        store_floats<1>(job.to, column + (top + row) * job.to_row, &tile[along][row], job.overflow);
}

kiln_status kiln_gpu_copy(void *gpu, const kiln_launch *launch, const kiln_view &to,
                          const kiln_view &from, kiln_error *err)
{
    const kiln_view views[] = {to, from};
    kiln_walk w = kiln_walk_of(&to.shape, views, KILN_LENGTH(views));
    if (!kiln_walk_pair_fastest(&w) || KILN_MIN(w.dims[0], w.dims[1]) < SHORTEST_SIDE)
        return kiln_gpu_apply(gpu, launch, {KILN_OP_COPY, {}, {from}, {to}}, err);
    const turning job = {
        {to.data, to.dtype},
        {from.data, from.dtype},
        (int)w.dims[0],
        (int)w.dims[1],
        w.steps[0][TO],
        w.steps[1][TO],
        w.steps[0][FROM],
        {divisor_of(KILN_CEIL_DIV(w.dims[0], SIDE)), divisor_of(KILN_CEIL_DIV(w.dims[1], SIDE))},
        walk_of(w, 2),
        launch->overflow};
    const dim3 grid(job.tiles[0].value * job.tiles[1].value * job.planes.count);
    return start(gpu, launch, turn, {grid, dim3(THREADS)}, job, err);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    kiln_tactic tactic = STRIDED_TACTIC;
    tactic.scratch_bytes = kiln_moves_of(call, NULL).scratch_bytes;
    if (all_hold_floats(call)) kiln_offer(offers, tactic);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_moves moves = kiln_moves_of(&launch->call, launch->scratch);
    for (int i = 0; i < moves.count; i++)
        KILN_TRY(kiln_gpu_copy(gpu, launch, moves.at[i].to, moves.at[i].from, err));
    return KILN_OK;
}

const kiln_kernel kiln_gpu_movement = {"tiles", KILN_MOVEMENTS, offer, NULL, run};
