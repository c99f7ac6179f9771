/* Convolution with one filter for each channel: a thread for eight channels of a few pixels of a
 * row, so that each filter tap loaded serves them all. */
#include "backend/cuda/epilogue.cuh"

typedef struct depthwise {
    kiln_map x;
    kiln_window window;
    grouping grid;
    epilogue e;
    const void *filters;
    int pitch;
} depthwise;

/* `Columns` is the window's width, or 0 for any. */
template <class T, int Run, int Columns>
static __global__ void __launch_bounds__(THREADS / 2) convolve(JOB(depthwise))
{
    const spot s = spot_of(job.grid, thread_number());
    const kiln_window &w = job.window;
    const int columns = Columns ? Columns : w.size[1];
    await_inputs();
    if (thread_number() >= job.grid.count) return;
    float sums[Run][1][8], peak = 0;
    UNROLLED_FOR (int i = 0; i < Run; i++)
        unpack(fetch(job.e.bias + s.c), sums[i][0]);
    for (int r = 0; r < w.size[0]; r++) {
        const int y = s.y * w.stride[0] + r * w.dilation[0] - w.pad_before[0];
        if ((unsigned)y >= (unsigned)job.x.height) continue;
        const T *row = address<T>(job.x, s.n, y, 0, s.c);
        UNROLLED_FOR (int t = 0; t < columns; t++) {
            float tap[8];
            unpack(fetch((const T *)job.filters + (r * columns + t) * job.pitch + s.c), tap);
            UNROLLED_FOR (int i = 0; i < Run; i++) {
                const int x = (s.x * Run + i) * w.stride[1] + t * w.dilation[1] - w.pad_before[1];
                float v[8];
                unpack((unsigned)x < (unsigned)job.x.width ? fetch(row + x * (int)job.x.pixel)
                                                           : group<T>{},
                       v);
                UNROLLED_FOR (int k = 0; k < 8; k++)
                    sums[i][0][k] += tap[k] * v[k];
            }
        }
    }
    activate<8 * Run>(job.e.activation, sums[0][0]);
    UNROLLED_FOR (int i = 0; i < Run; i++) {
        clear_padding(sums[i][0], job.grid.channels - s.c);
        store_groups<T, 1>(job.e, {s.n, s.y, s.x * Run + i, s.x * Run + i < job.e.y.width}, s.c,
                           sums[i], &peak);
    }
    report_overflow(peak, job.e.overflow);
}

static filter_layout layout_of(const kiln_convolution *c, kiln_dtype dtype, const int *)
{
    return {dtype, KILN_ROUND_UP(c->groups, 8), kiln_taps(&c->window), 1, false, true};
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    const phases p = phases_of(call, layout_of, NULL, NULL);
    const kiln_dtype dtype = call->in[0].dtype;
    if (!p.count || p.convolutions[0].depth != 1 || p.convolutions[0].count != 1 ||
        kiln_present(&call->out[1]) || !in_groups(call->in) || !in_groups_of(call->out, dtype) ||
        !in_groups_of(&call->in[KILN_CONV_RESIDUAL], dtype) ||
        !is_common(call->attr.conv.activation))
        return;
    const bool large = kiln_count(call->out) > (int64_t)multiprocessors(gpu) * 32768;
    kiln_offer(offers, {NULL, {1}, 0, p.packed_bytes, large ? 2.f : 1.f});
    kiln_offer(offers, {NULL, {4}, 0, p.packed_bytes, 1.5f});
}

static kiln_status pack(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    return pack_phases(gpu, launch, layout_of, err);
}

template <class T, int Run> static void (*kernel_for(int columns))(depthwise)
{
    return columns == 3   ? convolve<T, Run, 3>
           : columns == 5 ? convolve<T, Run, 5>
                          : convolve<T, Run, 0>;
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const phases p = phases_of(&launch->call, layout_of, NULL, launch->packed);
    const kiln_dtype dtype = launch->call.in[0].dtype;
    const int pixels = launch->tactic.config[0];
    for (int i = 0; i < p.count; i++) {
        const kiln_convolution *c = &p.convolutions[i];
        depthwise job = {
            c->x,
            c->window,
            grouping_of(c->batch, c->groups, c->y.height, KILN_CEIL_DIV(c->y.width, pixels)),
            epilogue_of(launch, c, &p.packed[i]),
            p.packed[i].filters,
            p.layouts[i].rows};
        job.e.channels = c->groups;
        KILN_TRY(start(gpu, launch,
                       (pixels == 1 ? FOR_TYPE(dtype, kernel_for, 1)
                                    : FOR_TYPE(dtype, kernel_for, 4))(c->window.size[1]),
                       {dim3(KILN_CEIL_DIV(job.grid.count, THREADS / 2)), dim3(THREADS / 2)}, job,
                       err));
    }
    return KILN_OK;
}

const kiln_kernel kiln_gpu_depthwise = {"depthwise", KILN_CONVOLUTIONS, offer, pack, run};
