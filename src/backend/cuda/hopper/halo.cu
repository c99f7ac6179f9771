/* Narrow 3x3 layers at stride 1 on Hopper. The filters stay in shared memory; a tile of
 * 8 x 8 pixels is loaded once with its halo, and the taps are start addresses within it. Warpgroups
 * work independently, so one's stores overlap another's products. */
#include "backend/cuda/epilogue.cuh"
#include "backend/cuda/hopper/tensor_map.cuh"

enum { TAPS = 9, SIDE = 8, HALO = SIDE + 2, MOST_GROUPS = 4, MOST_BUFFERS = 4 };

typedef struct halo {
    CUtensorMap x, filters;
    epilogue e;
    int top, left; /* the padding */
    divisor across, down;
    int tiles, buffers;
    bool packed_early;
} halo;

static constexpr __host__ __device__ int patch_bytes(int depth)
{
    return KILN_ROUND_UP(HALO * HALO * 2 * depth, SWIZZLE_SPAN);
}

DEVICE target corner_of(const halo &job, uint32_t tile)
{
    target t;
    t.x = SIDE * peel(&tile, job.across);
    t.y = SIDE * peel(&tile, job.down);
    t.n = (int)tile;
    return t;
}

template <class T, int Filters, int Depth>
static __global__ void __launch_bounds__(MOST_GROUPS *WARPGROUP, Filters == 32 ? 2 : 1)
    convolve(JOB(halo))
{
    constexpr int ROW = 2 * Depth, TAP = Filters * ROW, PATCH = patch_bytes(Depth);
    __shared__ uint64_t barriers[1 + MOST_GROUPS * MOST_BUFFERS];
    char *shared = aligned_shared();
    const int group = warp_number() / 4, first_filter = blockIdx.y * Filters;
    const uint32_t filters = shared_address(shared),
                   patches = filters + TAPS * TAP + group * job.buffers * PATCH;
    const uint32_t filters_ready = shared_address(barriers),
                   full = filters_ready + 8 + 8 * MOST_BUFFERS * group;
    const int step = gridDim.x * (blockDim.x / WARPGROUP), first = blockIdx.x + group * gridDim.x;
    const bool leads = threadIdx.x % WARPGROUP == 0;
    const auto load = [&](int tile, int buffer) {
        if (tile >= job.tiles) return;
        const target t = corner_of(job, tile);
        barrier_expect(full + 8 * buffer, HALO * HALO * ROW);
        tma_patch(patches + buffer * PATCH, &job.x, full + 8 * buffer, 0, t.x - job.left,
                  t.y - job.top, t.n);
    };
    if (threadIdx.x < KILN_LENGTH(barriers)) barrier_init(filters_ready + 8 * threadIdx.x, 1);
    publish_shared();
    if (!job.packed_early) await_inputs();
    if (threadIdx.x == 0) {
        tma_prefetch(&job.x);
        barrier_expect(filters_ready, TAPS * TAP);
        for (int tap = 0; tap < TAPS; tap++)
            tma_rows(filters + tap * TAP, &job.filters, filters_ready, tap * Depth, first_filter);
    }
    if (leads) {
        await_inputs();
        for (int buffer = 0; buffer < job.buffers; buffer++)
            load(first + buffer * step, buffer);
    }
    __syncwarp();
    barrier_wait(filters_ready, 0);

    gathered<Filters> kept = {};
    for (int tile = first, buffer = 0, phase = 0; tile < job.tiles; tile += step) {
        float d[Filters / 2];
        start_from_bias<Filters>(d, job.e.bias + first_filter, true), pin<Filters / 2>(d);
        barrier_wait(full + 8 * buffer, phase);
        wgmma_begin();
        UNROLL for (int tap = 0; tap < TAPS; tap++) UNROLL for (int k = 0; k < Depth / 16; k++)
            wgmma<T, Filters>(
                d,
                operand(patches + buffer * PATCH + (tap / 3 * HALO + tap % 3) * ROW + 32 * k, Depth,
                        HALO * ROW),
                operand(filters + tap * TAP + 32 * k, Depth, 8 * ROW));
        wgmma_end<0>(), pin<Filters / 2>(d);
        asm volatile("bar.sync %0, %1;" ::"r"(group + 1), "n"((int)WARPGROUP) : "memory");
        if (leads) load(tile + job.buffers * step, buffer);
        if (++buffer == job.buffers) buffer = 0, phase ^= 1;

        const target t = corner_of(job, tile);
        const int x = t.x + threadIdx.x % 32 / 4, y = t.y + threadIdx.x / 32 % 4 * 2;
        const target rows[] = {{t.n, y, x, inside(job.e.y, y, x)},
                               {t.n, y + 1, x, inside(job.e.y, y + 1, x)}};
        finish_tile<T, Filters>(job.e, rows, first_filter, d, &kept);
    }
    finish_block(job.e, first_filter, kept, (float *)shared, blockDim.x);
}

enum { FILTERS, GROUPS, BUFFERS, RESIDENT };

static int depth_of(const kiln_convolution *c)
{
    return KILN_ROUND_UP(c->depth, 32);
}

static filter_layout layout_of(const kiln_convolution *c, kiln_dtype dtype, const int *config)
{
    return {dtype, KILN_ROUND_UP(c->count, config[FILTERS]), kiln_taps(&c->window), depth_of(c),
            true};
}

static int shared_bytes(const kiln_convolution *c, const int *config)
{
    return SWIZZLE_SPAN + kiln_taps(&c->window) * config[FILTERS] * depth_of(c) * 2 +
           config[GROUPS] * config[BUFFERS] * patch_bytes(depth_of(c));
}

static int tiles_of(const kiln_convolution *c)
{
    return c->batch * KILN_CEIL_DIV(c->y.height, SIDE) * KILN_CEIL_DIV(c->y.width, SIDE);
}

static float estimate(const void *gpu, const kiln_convolution *c, const int *config)
{
    const float rounds =
        ceilf((float)tiles_of(c) * KILN_CEIL_DIV(c->count, config[FILTERS]) / multiprocessors(gpu));
    const float groups = config[GROUPS] * config[RESIDENT],
                products = 9 * depth_of(c) / 16 * wgmma_cycles(config[FILTERS]);
    const float alone =
        products + 500 + config[FILTERS] * (c->activation.kind >= KILN_LOGISTIC ? 12.f : 6.f);
    const float cycles = fmaxf(rounds * products, ceilf(rounds / groups) * alone) + 20 * groups;
    const float memory =
        2.f * kiln_output_pixels(c) * (c->depth + c->count) / BYTES_PER_MICROSECOND;
    return 1.5f + fmaxf(cycles / CYCLES_PER_MICROSECOND, memory) +
           0.1f * cycles / CYCLES_PER_MICROSECOND;
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    kiln_convolution c[KILN_MAX_PHASES];
    if (!is_hopper(gpu) || kiln_convolutions_of(call, c) != 1 || !suits_epilogue(call) ||
        !in_groups(call->in) || c->depth > 64)
        return;
    for (int axis = 0; axis < 2; axis++)
        if (c->window.size[axis] != 3 || c->window.stride[axis] != 1 ||
            c->window.dilation[axis] != 1)
            return;
    for (int filters = 32; filters <= (c->count > 32 ? 64 : 32); filters *= 2)
        for (int groups = 1; groups <= MOST_GROUPS; groups++)
            for (int resident = 1; resident <= 2; resident++) {
                const bool long_run = tiles_of(c) > 2 * groups * resident * multiprocessors(gpu);
                kiln_tactic tactic = {
                    NULL, {filters, groups, long_run && depth_of(c) == 32 ? 3 : 2, resident}};
                if (resident * (shared_bytes(c, tactic.config) + 1280) > MOST_SHARED + 2048 ||
                    groups * resident * filters > 64 * MOST_GROUPS)
                    continue;
                tactic.packed_bytes = phases_of(call, layout_of, tactic.config, NULL).packed_bytes;
                tactic.cost = estimate(gpu, c, tactic.config);
                kiln_offer(offers, tactic);
            }
}

static kiln_status pack(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    return pack_phases(gpu, launch, layout_of, err);
}

template <class T> static void (*kernel_for(int filters, int depth))(halo)
{
    return filters == 32 ? (depth == 32 ? convolve<T, 32, 32> : convolve<T, 32, 64>)
                         : (depth == 32 ? convolve<T, 64, 32> : convolve<T, 64, 64>);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const int *config = launch->tactic.config;
    const phases p = phases_of(&launch->call, layout_of, config, launch->packed);
    const kiln_convolution *c = p.convolutions;
    const filter_layout *layout = p.layouts;
    halo job = {{},
                {},
                epilogue_of(launch, c, p.packed),
                c->window.pad_before[0],
                c->window.pad_before[1],
                divisor_of(KILN_CEIL_DIV(c->y.width, SIDE)),
                divisor_of(KILN_CEIL_DIV(c->y.height, SIDE)),
                tiles_of(c),
                config[BUFFERS],
                launch->packed_early};
    const int width = layout->taps * layout->depth, panels = layout->rows / config[FILTERS];
    KILN_TRY(map_patches(gpu, &c->x, c->batch, c->depth, layout->depth, HALO, HALO, &job.x, err));
    KILN_TRY(map_rows(gpu, p.packed[0].filters, width, layout->rows, width, layout->depth,
                      config[FILTERS], &job.filters, err));
    const int blocks =
        KILN_MIN(job.tiles, KILN_MAX(1, config[RESIDENT] * multiprocessors(gpu) / panels));
    return start(gpu, launch, FOR_16_BIT(layout->dtype, kernel_for)(config[FILTERS], layout->depth),
                 {dim3(blocks, panels), dim3(config[GROUPS] * WARPGROUP), shared_bytes(c, config)},
                 job, err);
}

const kiln_kernel kiln_gpu_hopper_halo = {"halo", KILN_CONVOLUTIONS, offer, pack, run};
