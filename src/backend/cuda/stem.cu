/* A network's first convolution and its filter gradient. A pixel is at most four channels in eight
 * bytes, so four taps make one step of the tensor cores, loaded straight into registers.
 * A warp takes 16 pixels of a row at a time. */
#include "backend/cuda/epilogue.cuh"
#include "backend/cuda/mma.cuh"

enum { FILTERS = 32, WARPS = THREADS / 32, FEW_STEPS = 3, MANY_STEPS = 13 };

typedef struct strips {
    kiln_map x;
    kiln_window window;
    uint2 channel_mask;
    divisor across, height, columns;
    int count;
} strips;

static strips strips_of(const kiln_view *x, const kiln_view *y, const kiln_window *window)
{
    const int64_t across = KILN_CEIL_DIV(y->shape.dims[3], 16);
    const uint64_t mask = ~(uint64_t)0 >> (64 - 16 * x->shape.dims[1]);
    return {kiln_map_of(x),
            *window,
            {(uint32_t)mask, (uint32_t)(mask >> 32)},
            divisor_of(across),
            divisor_of(y->shape.dims[2]),
            divisor_of(window->size[1]),
            (int)(y->shape.dims[0] * y->shape.dims[2] * across)};
}

/* Where this thread's tap of each step lies from an output pixel's origin; far outside past the
 * last. */
template <int Steps> DEVICE void own_taps(const strips &s, int2 *taps)
{
    UNROLLED_FOR (int step = 0; step < Steps; step++) {
        uint32_t row = 4 * step + (threadIdx.x & 3);
        const int column = peel(&row, s.columns);
        taps[step] = {column * s.window.dilation[1] - s.window.pad_before[1],
                      row < s.window.size[0]
                          ? (int)row * s.window.dilation[0] - s.window.pad_before[0]
                          : INT_MIN};
    }
}

/* This thread's first pixel of a strip; its second is 8 further on. */
DEVICE target strip_pixel(const strips &s, uint32_t strip)
{
    target t;
    t.x = 16 * peel(&strip, s.across) + threadIdx.x % 32 / 4;
    t.y = peel(&strip, s.height);
    t.n = (int)strip;
    return t;
}

template <int Steps>
DEVICE void load_taps(const strips &s, const int2 *taps, target t, uint2 (*out)[2])
{
    const uint2 *image = (const uint2 *)s.x.data + (size_t)t.n * s.x.height * s.x.width;
    UNROLLED_FOR (int step = 0; step < Steps; step++)
        UNROLLED_FOR (int half = 0; half < 2; half++) {
            const int y = t.y * s.window.stride[0] + taps[step].y,
                      x = (t.x + 8 * half) * s.window.stride[1] + taps[step].x;
            const uint2 pixel = inside(s.x, y, x) ? image[y * s.x.width + x] : uint2{0, 0};
            out[step][half] = {pixel.x & s.channel_mask.x, pixel.y & s.channel_mask.y};
        }
}

typedef struct stem {
    strips s;
    epilogue e;
    const uint2 *filters;
    bool packed_early;
} stem;

template <class T, int Steps>
static __global__ void __launch_bounds__(THREADS, Steps == FEW_STEPS ? 3 : 1) convolve(JOB(stem))
{
    __shared__ float2 shared[WARPS * FILTERS];
    const int first = blockIdx.y * FILTERS, lane = threadIdx.x % 32;
    if (!job.packed_early) await_inputs();
    uint2 filters[Steps][4];
    int2 taps[Steps];
    float bias[16];
    UNROLLED_FOR (int i = 0; i < 4 * Steps; i++)
        filters[i / 4][i % 4] =
            job.filters[((first + i % 4 * 8 + lane / 4) * Steps + i / 4) * 4 + lane % 4];
    start_from_bias<FILTERS>(bias, job.e.bias + first, true);
    own_taps<Steps>(job.s, taps);
    await_inputs();

    gathered<FILTERS> kept = {};
    for (int strip = thread_number() / 32; strip < job.s.count; strip += gridDim.x * WARPS) {
        const target t = strip_pixel(job.s, strip);
        uint2 x[Steps][2];
        load_taps<Steps>(job.s, taps, t, x);
        float d[16];
        memcpy(d, bias, sizeof d);
        UNROLLED_FOR (int step = 0; step < Steps; step++)
            UNROLLED_FOR (int j = 0; j < 4; j++)
                mma<T>(d + 4 * j, x[step][0].x, x[step][1].x, x[step][0].y, x[step][1].y,
                       filters[step][j].x, filters[step][j].y);
        const target rows[] = {{t.n, t.y, t.x, t.x < job.e.y.width},
                               {t.n, t.y, t.x + 8, t.x + 8 < job.e.y.width}};
        finish_tile<T, FILTERS>(job.e, rows, first, d, &kept);
    }
    finish_block(job.e, first, kept, (float *)shared, THREADS);
}

static int steps_for(const kiln_window *window)
{
    return kiln_taps(window) <= 4 * FEW_STEPS ? FEW_STEPS : MANY_STEPS;
}

static bool is_stem(const void *gpu, const kiln_call *call)
{
    const kiln_view *x = call->in;
    return has_mma(gpu) && is_16_bit(x->dtype) && x->strides[3] == 4 &&
           (uintptr_t)x->data % 8 == 0 && call->attr.conv.groups == 1 &&
           kiln_taps(&call->attr.conv.window) <= 4 * MANY_STEPS;
}

static filter_layout layout_of(const kiln_convolution *c, kiln_dtype dtype, const int *)
{
    return {dtype, KILN_ROUND_UP(c->count, FILTERS), 4 * steps_for(&c->window), 4, true};
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    const phases p = phases_of(call, layout_of, NULL, NULL);
    if (!p.count || !is_stem(gpu, call) || !suits_epilogue(call)) return;
    for (int per_multiprocessor = 3; per_multiprocessor <= 6; per_multiprocessor += 3)
        kiln_offer(offers, {NULL, {per_multiprocessor}, 0, p.packed_bytes, 1});
}

static kiln_status pack(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    return pack_phases(gpu, launch, layout_of, err);
}

static dim3 grid_for(const void *gpu, int per_multiprocessor, const strips *s, int64_t filters)
{
    const int columns = (int)KILN_CEIL_DIV(filters, FILTERS);
    return dim3(KILN_MIN(KILN_CEIL_DIV(s->count, WARPS),
                         KILN_CEIL_DIV(per_multiprocessor * multiprocessors(gpu), columns)),
                columns);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const phases p = phases_of(call, layout_of, NULL, launch->packed);
    const kiln_convolution *c = p.convolutions;
    const stem job = {strips_of(call->in, call->out, &c->window), epilogue_of(launch, c, p.packed),
                      (const uint2 *)p.packed[0].filters, launch->packed_early};
    const kiln_dtype dtype = call->in[0].dtype;
    return start(gpu, launch,
                 steps_for(&c->window) == FEW_STEPS ? FOR_16_BIT(dtype, convolve, FEW_STEPS)
                                                    : FOR_16_BIT(dtype, convolve, MANY_STEPS),
                 {grid_for(gpu, launch->tactic.config[0], &job.s, c->count), dim3(THREADS)}, job,
                 err);
}

const kiln_kernel kiln_gpu_stem = {"stem", KILN_OP_BIT(CONV), offer, pack, run};

typedef struct stem_gradient {
    strips s;
    kiln_map dy;
    int filters, depth, taps;
    float *partials; /* one for each block along x */
} stem_gradient;

/* The same loads, transposed so that the pixels are what is summed over. */
template <class T>
static __global__ void __launch_bounds__(THREADS, 2) filter_gradient(JOB(stem_gradient))
{
    constexpr int SUMS = 2 * 2 * FEW_STEPS * 4;
    __shared__ float shared[WARPS][SUMS][32];
    const int channel = blockIdx.y * FILTERS + own_channel(), lane = threadIdx.x % 32;
    int2 taps[FEW_STEPS];
    own_taps<FEW_STEPS>(job.s, taps);
    float d[2][2 * FEW_STEPS][4] = {};
    await_inputs();
#pragma unroll 2
    for (int strip = thread_number() / 32; strip < job.s.count; strip += gridDim.x * WARPS) {
        const target t = strip_pixel(job.s, job.s.count - 1 - strip);
        uint2 x[FEW_STEPS][2];
        group<T> dy[2] = {};
        UNROLLED_FOR (int half = 0; half < 2; half++)
            if (t.x + 8 * half < job.dy.width && channel < job.filters)
                dy[half] = fetch(address<T>(job.dy, t.n, t.y, t.x + 8 * half, channel));
        load_taps<FEW_STEPS>(job.s, taps, t, x);
        UNROLLED_FOR (int i = 0; i < 8; i++)
            dy[i / 4].words[i % 4] = transposed(dy[i / 4].words[i % 4]);
        UNROLLED_FOR (int n = 0; n < 2 * FEW_STEPS; n++) {
            const uint32_t b0 = transposed(n % 2 ? x[n / 2][0].y : x[n / 2][0].x),
                           b1 = transposed(n % 2 ? x[n / 2][1].y : x[n / 2][1].x);
            UNROLLED_FOR (int m = 0; m < 2; m++)
                mma<T>(d[m][n], dy[0].words[2 * m], dy[0].words[2 * m + 1], dy[1].words[2 * m],
                       dy[1].words[2 * m + 1], b0, b1);
        }
    }
    UNROLLED_FOR (int i = 0; i < SUMS; i++)
        shared[threadIdx.x / 32][i][lane] = (&d[0][0][0])[i];
    __syncthreads();
    for (int i = threadIdx.x / 32; i < SUMS; i += WARPS) {
        float sum = 0;
        for (int warp = 0; warp < WARPS; warp++)
            sum += shared[warp][i][lane];
        const int m = i / (SUMS / 2), n = i / 4 % (2 * FEW_STEPS), row = lane / 4;
        const int filter = blockIdx.y * FILTERS + row / 2 * 8 + (2 * m + i / 2 % 2) * 2 + row % 2;
        const int tap = n / 2 * 4 + lane % 4, c = n % 2 * 2 + i % 2;
        if (filter < job.filters && tap < job.taps && c < job.depth)
            job.partials[((blockIdx.x * job.filters + filter) * job.taps + tap) * job.depth + c] =
                sum;
    }
}

enum { GRADIENT_BLOCKS = 2 };

static void offer_gradient(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    if (is_stem(gpu, call) && in_groups_of(&call->in[1], call->in[0].dtype) &&
        call->out[0].dtype == KILN_F32 && steps_for(&call->attr.conv.window) == FEW_STEPS)
        kiln_offer(offers,
                   {NULL,
                    {},
                    GRADIENT_BLOCKS * multiprocessors(gpu) * kiln_count(call->out) * sizeof(float),
                    0,
                    1});
}

static kiln_status run_gradient(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const int64_t *dims = call->out[0].shape.dims;
    const stem_gradient job = {strips_of(&call->in[0], &call->in[1], &call->attr.conv.window),
                               kiln_map_of(&call->in[1]),
                               (int)dims[0],
                               (int)dims[1],
                               (int)(dims[2] * dims[3]),
                               (float *)launch->scratch};
    const dim3 grid = grid_for(gpu, GRADIENT_BLOCKS, &job.s, dims[0]);
    KILN_TRY(start(gpu, launch, FOR_16_BIT(call->in[0].dtype, filter_gradient),
                   {grid, dim3(THREADS)}, job, err));
    return add_partials(gpu, launch, job.partials, grid.x, err);
}

const kiln_kernel kiln_gpu_stem_grad = {"stem", KILN_OP_BIT(CONV_FILTER_GRAD), offer_gradient, NULL,
                                        run_gradient};
