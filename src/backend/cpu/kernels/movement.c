/* Ops that only move elements, each as copies between two views of one shape. */
#include "backend/cpu/kernels/sweep.h"

enum { TO = 0, FROM = 1 };

/* The sweep's first two axes are cut into tiles. */
typedef struct job {
    float *to, *from;
    kiln_sweep sweep;
    int64_t tile[2], tiles[2], tiles_per_task, count;
} job;

static kiln_matrix tile_of(const job *j, int view, int64_t plane, int64_t row, int64_t column)
{
    const kiln_sweep *s = &j->sweep;
    const int64_t offset =
        kiln_sweep_offset(s, view, 2, plane) + row * s->steps[1][view] + column * s->steps[0][view];
    return (kiln_matrix){(view == TO ? j->to : j->from) + offset, s->steps[1][view],
                         s->steps[0][view]};
}

static void run_task(const void *argument, int64_t index, int worker)
{
    (void)worker;
    const job *j = argument;
    for (int64_t t = index * j->tiles_per_task;
         t < KILN_MIN((index + 1) * j->tiles_per_task, j->count); t++) {
        const int64_t column = t % j->tiles[0] * j->tile[0],
                      row = t / j->tiles[0] % j->tiles[1] * j->tile[1];
        const int64_t plane = t / j->tiles[0] / j->tiles[1];
        kiln_copy_matrix(tile_of(j, TO, plane, row, column), tile_of(j, FROM, plane, row, column),
                         KILN_MIN(j->tile[1], j->sweep.dims[1] - row),
                         KILN_MIN(j->tile[0], j->sweep.dims[0] - column));
    }
}

/* Makes the source's fastest axis the second, so that a tile reads whole cache lines too. */
static bool pair_fastest_axes(kiln_sweep *s)
{
    for (int axis = 1; axis < s->rank; axis++) {
        if (s->steps[axis][FROM] != 1) continue;
        const kiln_sweep old = *s;
        s->dims[1] = old.dims[axis];
        s->dims[axis] = old.dims[1];
        memcpy(s->steps[1], old.steps[axis], sizeof old.steps[1]);
        memcpy(s->steps[axis], old.steps[1], sizeof old.steps[1]);
        return true;
    }
    return false;
}

static void copy(kiln_cpu *cpu, kiln_view to, kiln_view from)
{
    job j = {to.data, from.data, kiln_sweep_of(&to.shape, (kiln_view[]){to, from}, 2)};
    const bool turns = pair_fastest_axes(&j.sweep);
    const int64_t *dims = j.sweep.dims, area = turns ? TILE * TILE : TASK_ELEMENTS;
    j.tile[0] = KILN_MIN(dims[0], turns ? area / KILN_MIN(dims[1], TILE) : area);
    j.tile[1] = KILN_MIN(dims[1], area / j.tile[0]);
    for (int i = 0; i < 2; i++)
        j.tiles[i] = KILN_CEIL_DIV(dims[i], j.tile[i]);
    j.count = j.sweep.count / dims[0] / dims[1] * j.tiles[0] * j.tiles[1];
    j.tiles_per_task = TASK_ELEMENTS / (j.tile[0] * j.tile[1]);
    kiln_cpu_parallel(cpu, run_task, &j, KILN_CEIL_DIV(j.count, j.tiles_per_task));
}

static kiln_view part_of(kiln_view view, kiln_slice_attr slice, int64_t length)
{
    view.data = (float *)view.data + slice.start * view.strides[slice.axis];
    view.strides[slice.axis] *= slice.step;
    view.shape.dims[slice.axis] = length;
    return view;
}

/* Two maps that are both channels last have no strides in common, so they meet in C order. */
static bool needs_go_between(const kiln_call *call)
{
    return call->op == KILN_OP_RESHAPE && !kiln_view_is_dense(call->in) &&
           !kiln_view_is_dense(call->out);
}

static void reshape(kiln_cpu *cpu, const kiln_launch *launch)
{
    const kiln_view x = launch->call.in[0], y = launch->call.out[0];
    void *dense = kiln_view_is_dense(&x)   ? x.data
                  : kiln_view_is_dense(&y) ? y.data
                                           : launch->scratch;
    if (dense != x.data) copy(cpu, kiln_view_dense(dense, KILN_F32, &x.shape), x);
    if (dense != y.data) copy(cpu, y, kiln_view_dense(dense, KILN_F32, &y.shape));
}

static void concat(kiln_cpu *cpu, const kiln_call *call)
{
    kiln_slice_attr place = {call->attr.axis, 0, 1};
    for (int i = 0; i < KILN_MAX_INPUTS && kiln_present(&call->in[i]); i++) {
        const int64_t length = call->in[i].shape.dims[place.axis];
        copy(cpu, part_of(call->out[0], place, length), call->in[i]);
        place.start += length;
    }
}

static void spread(kiln_cpu *cpu, const kiln_call *call)
{
    const kiln_slice_attr slice = call->attr.slice;
    float zero = 0;
    copy(cpu, call->out[0], (kiln_view){&zero});
    copy(cpu, part_of(call->out[0], slice, call->in[0].shape.dims[slice.axis]), call->in[0]);
}

static void offer(void *cpu, const kiln_call *call, kiln_offers *offers)
{
    (void)cpu;
    const size_t scratch = needs_go_between(call) ? kiln_count(call->out) * sizeof(float) : 0;
    if (all_f32(call))
        kiln_offer(offers, (kiln_tactic){.scratch_bytes = scratch, .cost = SWEEP_COST});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *err)
{
    (void)err;
    const kiln_call *call = &launch->call;
    const kiln_view x = call->in[0], y = call->out[0];
    switch (call->op) {
    case KILN_OP_RESHAPE: reshape(cpu, launch); break;
    case KILN_OP_TRANSPOSE: copy(cpu, y, kiln_view_transposed(&x, call->attr.order)); break;
    case KILN_OP_CONCAT: concat(cpu, call); break;
    case KILN_OP_SLICE: copy(cpu, y, part_of(x, call->attr.slice, call->attr.slice.length)); break;
    case KILN_OP_SPREAD: spread(cpu, call); break;
    default: copy(cpu, y, x);
    }
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_movement) = {"tiles",
                                            KILN_OP_BIT(COPY) | KILN_OP_BIT(RESHAPE) |
                                                KILN_OP_BIT(TRANSPOSE) | KILN_OP_BIT(CONCAT) |
                                                KILN_OP_BIT(SLICE) | KILN_OP_BIT(SPREAD),
                                            offer, NULL, run};
