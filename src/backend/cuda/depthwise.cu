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

template <class T> DEVICE void load_pixel(const depthwise &job, spot s, int y, int x, float *v)
{
    const T *image = address<T>(job.x, s.n, 0, 0, s.c);
    unpack(inside(job.x, y, x) ? fetch(image + (y * (int)job.x.row + x * (int)job.x.pixel))
                               : group<T>{},
           v);
}

/* `Side` is that of a square, undilated window, whose pixels are then loaded once for the whole run
 * and all at once; or 0 for any window. */
template <class T, int Run, int Side, int Stride>
static __global__ void __launch_bounds__(THREADS / 2, Run == 1 ? 4 : 3) convolve(JOB(depthwise))
{
    const spot s = spot_of(job.grid, thread_number());
    const kiln_window &w = job.window;
    const int top = s.y * w.stride[0] - w.pad_before[0],
              left = s.x * Run * w.stride[1] - w.pad_before[1];
    const T *filters = (const T *)job.filters + s.c;
    warm_up(job.e);
    await_inputs();
    if (thread_number() >= job.grid.count) return;
    float sums[Run][1][8], peak = 0, v[8];
    UNROLLED_FOR (int i = 0; i < Run; i++)
        unpack(fetch(job.e.bias + s.c), sums[i][0]);
    const auto add = [&](int i, const float *tap) {
        UNROLLED_FOR (int k = 0; k < 8; k++)
            sums[i][0][k] += tap[k] * v[k];
    };
    if constexpr (Side) {
        UNROLLED_FOR (int r = 0; r < Side; r++) {
            float taps[Side][8];
            UNROLLED_FOR (int t = 0; t < Side; t++)
                unpack(fetch(filters + (r * Side + t) * job.pitch), taps[t]);
            UNROLLED_FOR (int x = 0; x < (Run - 1) * Stride + Side; x++) {
                load_pixel<T>(job, s, top + r, left + x, v);
                UNROLLED_FOR (int i = 0; i < Run; i++)
                    if (x >= i * Stride && x < i * Stride + Side) add(i, taps[x - i * Stride]);
            }
        }
    } else {
        for (int r = 0; r < w.size[0]; r++)
            for (int t = 0; t < w.size[1]; t++) {
                float tap[8];
                unpack(fetch(filters + (r * w.size[1] + t) * job.pitch), tap);
                UNROLLED_FOR (int i = 0; i < Run; i++) {
                    load_pixel<T>(job, s, top + r * w.dilation[0],
                                  left + i * w.stride[1] + t * w.dilation[1], v);
                    add(i, tap);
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

template <class T, int Run> static void (*kernel_for(const kiln_window &w))(depthwise)
{
    const bool plain =
        w.size[0] == w.size[1] && w.dilation[0] * w.dilation[1] == 1 && w.stride[1] <= 2;
    if (plain && w.size[0] == 3)
        return w.stride[1] == 1 ? convolve<T, Run, 3, 1> : convolve<T, Run, 3, 2>;
    if (plain && w.size[0] == 5)
        return w.stride[1] == 1 ? convolve<T, Run, 5, 1> : convolve<T, Run, 5, 2>;
    return convolve<T, Run, 0, 0>;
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
                                    : FOR_TYPE(dtype, kernel_for, 4))(c->window),
                       {dim3(KILN_CEIL_DIV(job.grid.count, THREADS / 2)), dim3(THREADS / 2)}, job,
                       err));
    }
    return KILN_OK;
}

const kiln_kernel kiln_gpu_depthwise = {"depthwise", KILN_CONVOLUTIONS, offer, pack, run};
