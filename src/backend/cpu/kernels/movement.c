/* Ops that only move elements, each as copies between two views of one shape. */
#include "backend/cpu/kernels/sweep.h"

enum { TO = 0, FROM = 1 };

/* The walk's first two axes are cut into tiles. */
typedef struct job {
    float *to, *from;
    kiln_walk walk;
    int64_t tile[2], tiles[2], tiles_per_task, count;
} job;

static kiln_matrix tile_of(const job *j, int view, int64_t plane, int64_t row, int64_t column)
{
    const kiln_walk *s = &j->walk;
    const int64_t offset =
        kiln_walk_offset(s, view, 2, plane) + row * s->steps[1][view] + column * s->steps[0][view];
    return (kiln_matrix){(view == TO ? j->to : j->from) + offset, s->steps[1][view],
                         s->steps[0][view], kiln_is_streamed(s->count)};
}

static void run_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    for (int64_t t = index * j->tiles_per_task;
         t < KILN_MIN((index + 1) * j->tiles_per_task, j->count); t++) {
        const int64_t column = t % j->tiles[0] * j->tile[0],
                      row = t / j->tiles[0] % j->tiles[1] * j->tile[1];
        const int64_t plane = t / j->tiles[0] / j->tiles[1];
        kiln_copy_matrix(tile_of(j, TO, plane, row, column), tile_of(j, FROM, plane, row, column),
                         KILN_MIN(j->tile[1], j->walk.dims[1] - row),
                         KILN_MIN(j->tile[0], j->walk.dims[0] - column));
    }
    kiln_end_stream();
}

static void copy(kiln_cpu *cpu, kiln_view to, kiln_view from)
{
    job j = {to.data, from.data, kiln_walk_of(&to.shape, (kiln_view[]){to, from}, 2)};
    const bool turns = kiln_walk_pair_fastest(&j.walk);
    const int64_t *dims = j.walk.dims, area = turns ? TILE * TILE : TASK_ELEMENTS;
    j.tile[0] = KILN_MIN(dims[0], turns ? area / KILN_MIN(dims[1], TILE) : area);
    j.tile[1] = KILN_MIN(dims[1], area / j.tile[0]);
    for (int i = 0; i < 2; i++)
        j.tiles[i] = KILN_CEIL_DIV(dims[i], j.tile[i]);
    j.count = j.walk.count / dims[0] / dims[1] * j.tiles[0] * j.tiles[1];
    j.tiles_per_task = TASK_ELEMENTS / (j.tile[0] * j.tile[1]);
    kiln_cpu_parallel(cpu, run_task, &j, KILN_CEIL_DIV(j.count, j.tiles_per_task));
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (all_f32(call))
        kiln_offer(offers,
                   (kiln_tactic){.scratch_bytes = kiln_moves_of(call, nullptr).scratch_bytes,
                                 .cost = SWEEP_COST});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    float zero = 0;
    const kiln_moves moves = kiln_moves_of(&launch->call, launch->scratch);
    for (int i = 0; i < moves.count; i++)
        copy(cpu, moves.at[i].to,
             kiln_present(&moves.at[i].from) ? moves.at[i].from : (kiln_view){&zero});
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_movement) = {"tiles", KILN_MOVEMENTS, offer, nullptr, run};
