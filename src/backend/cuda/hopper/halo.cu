/* Narrow 3x3 layers on Hopper. The filters stay in shared memory; the input of a tile of 8 x 8
 * pixels is loaded once with its halo, and the taps are start addresses within it. Warpgroups work
 * independently, so one's stores overlap another's products. */
#include "backend/cuda/epilogue.cuh"
#include "backend/cuda/hopper/tensor_map.cuh"

enum { TAPS = 9, SIDE = 8, MOST_GROUPS = 4, MOST_BUFFERS = 4 };

/* At stride 2 the even and the odd columns are loaded as two planes. Its transpose has four outputs
 * for each pixel of the tile, and each tap adds to one of them. */
typedef enum scaling { SAME_SIZE, HALVES, DOUBLES } scaling;

typedef struct patch {
    int planes, width, height, plane_bytes;
} patch;

static constexpr __host__ __device__ patch patch_of(scaling scale, int depth)
{
    const int width = scale == SAME_SIZE ? SIDE + 2 : SIDE + 1,
              height = scale == HALVES ? 2 * SIDE + 1 : width;
    return {scale == HALVES ? 2 : 1, width, height,
            KILN_ROUND_UP(width * height * 2 * depth, SWIZZLE_SPAN)};
}

typedef struct halo {
    CUtensorMap x, filters;
    epilogue e;
    int top, left; /* the padding */
    divisor across, down;
    int tiles, buffers;
    bool packed_early;
} halo;

DEVICE target corner_of(const halo &job, uint32_t tile)
{
    target t;
    t.x = SIDE * peel(&tile, job.across);
    t.y = SIDE * peel(&tile, job.down);
    t.n = (int)tile;
    return t;
}

template <class T, int Filters, int Depth, scaling Scale>
DEVICE void multiply(float (*d)[Filters / 2], uint32_t input, uint32_t filters)
{
    constexpr patch P = patch_of(Scale, Depth);
    constexpr int ROW = 2 * Depth;
    wgmma_begin();
    UNROLLED_FOR (int tap = 0; tap < TAPS; tap++) {
        const int r = tap / 3, s = tap % 3, output = Scale == DOUBLES ? 2 * (r != 1) + (s != 1) : 0;
        const int offset = Scale == SAME_SIZE ? (r * P.width + s) * ROW
                           : Scale == HALVES  ? s % 2 * P.plane_bytes + (r * P.width + s / 2) * ROW
                                              : (r / 2 * P.width + s / 2) * ROW;
        UNROLLED_FOR (int k = 0; k < Depth / 16; k++)
            wgmma<T, Filters>(d[output],
                              operand(input + offset + 32 * k, Depth, P.planes * P.width * ROW),
                              operand(filters + tap * Filters * ROW + 32 * k, Depth, 8 * ROW));
    }
    wgmma_end<0>();
}

template <class T, int Filters, int Depth, scaling Scale>
static __global__ void __launch_bounds__(MOST_GROUPS *WARPGROUP,
                                         Filters == 32 && Scale != DOUBLES ? 2 : 1)
    convolve(JOB(halo))
{
    constexpr patch P = patch_of(Scale, Depth);
    constexpr int TAP = Filters * 2 * Depth, PATCH = P.planes * P.plane_bytes,
                  SPREAD = Scale == DOUBLES ? 2 : 1, OUTPUTS = SPREAD * SPREAD;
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
        constexpr patch p = patch_of(Scale, Depth);
        if (tile >= job.tiles) return;
        const target t = corner_of(job, tile);
        barrier_expect(full + 8 * buffer, p.planes * p.width * p.height * 2 * Depth);
        UNROLLED_FOR (int plane = 0; plane < p.planes; plane++)
            tma_patch(patches + buffer * PATCH + plane * p.plane_bytes, &job.x, full + 8 * buffer,
                      0, p.planes * t.x - job.left + plane, p.planes * t.y - job.top, t.n);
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
    warm_up(job.e);
    float d[OUTPUTS][Filters / 2];
    const auto restart = [&] {
        UNROLLED_FOR (int i = 0; i < OUTPUTS; i++)
            start_from_bias<Filters>(d[i], job.e.bias + first_filter, true), pin<Filters / 2>(d[i]);
    };
    restart(); /* before the leader's warp is held up */
    if (leads) {
        await_inputs();
        for (int buffer = 0; buffer < job.buffers; buffer++)
            load(first + buffer * step, buffer);
    }
    __syncwarp();
    barrier_wait(filters_ready, 0);

    gathered<Filters> kept = {};
    for (int tile = first, buffer = 0, phase = 0; tile < job.tiles; tile += step) {
        if (tile != first) restart();
        const target t = corner_of(job, tile);
        barrier_wait(full + 8 * buffer, phase);
        multiply<T, Filters, Depth, Scale>(d, patches + buffer * PATCH, filters);
        UNROLLED_FOR (int i = 0; i < OUTPUTS; i++)
            pin<Filters / 2>(d[i]);
        asm volatile("bar.sync %0, %1;" ::"r"(group + 1), "n"((int)WARPGROUP) : "memory");
        if (leads) load(tile + job.buffers * step, buffer);
        if (++buffer == job.buffers) buffer = 0, phase ^= 1;

        UNROLLED_FOR (int i = 0; i < OUTPUTS; i++) {
            const int x = SPREAD * (t.x + threadIdx.x % 32 / 4) + i % 2,
                      y = SPREAD * (t.y + threadIdx.x / 32 % 4 * 2) + i / 2;
            const target rows[] = {{t.n, y, x, inside(job.e.y, y, x)},
                                   {t.n, y + SPREAD, x, inside(job.e.y, y + SPREAD, x)}};
            finish_tile<T, Filters>(job.e, rows, first_filter, d[i], &kept);
        }
    }
    finish_block(job.e, first_filter, kept, (float *)shared, blockDim.x);
}

enum { FILTERS, GROUPS, BUFFERS, RESIDENT };

static scaling scaling_of(const kiln_call *call)
{
    return call->attr.conv.window.stride[0] == 1 ? SAME_SIZE
           : call->op == KILN_OP_CONV            ? HALVES
                                                 : DOUBLES;
}

/* The launch with a transpose's taps kept together, as they are at stride 1. */
static kiln_launch unsplit(kiln_launch launch)
{
    int *stride = launch.call.attr.conv.window.stride;
    if (scaling_of(&launch.call) == DOUBLES) stride[0] = stride[1] = 1;
    return launch;
}

static int depth_of(const kiln_convolution *c)
{
    return KILN_ROUND_UP(c->depth, 32);
}

static filter_layout layout_of(const kiln_convolution *c, kiln_dtype dtype, const int *config)
{
    return {dtype, KILN_ROUND_UP(c->count, config[FILTERS]), TAPS, depth_of(c), true};
}

static int shared_bytes(const kiln_convolution *c, scaling scale, const int *config)
{
    const patch p = patch_of(scale, depth_of(c));
    return SWIZZLE_SPAN + TAPS * config[FILTERS] * depth_of(c) * 2 +
           config[GROUPS] * config[BUFFERS] * p.planes * p.plane_bytes;
}

static int tiles_along(int length, scaling scale)
{
    return KILN_CEIL_DIV(length, scale == DOUBLES ? 2 * SIDE : SIDE);
}

static int tiles_of(const kiln_convolution *c, scaling scale)
{
    return c->batch * tiles_along(c->y.height, scale) * tiles_along(c->y.width, scale);
}

static float estimate(const void *gpu, const kiln_convolution *c, scaling scale, const int *config)
{
    const patch p = patch_of(scale, depth_of(c));
    const float rounds = ceilf((float)tiles_of(c, scale) *
                               KILN_CEIL_DIV(c->count, config[FILTERS]) / multiprocessors(gpu));
    const float groups = config[GROUPS] * config[RESIDENT],
                products = TAPS * depth_of(c) / 16 * wgmma_cycles(config[FILTERS]);
    const float stores = config[FILTERS] * (c->activation.kind >= KILN_LOGISTIC ? 12.f : 6.f) *
                         (scale == DOUBLES ? 4 : 1);
    const float alone = products + (config[BUFFERS] > 1 ? 500 : 1500) + stores,
                loads = p.planes * p.plane_bytes / CACHE_BYTES_PER_CYCLE;
    const float cycles =
        fmaxf(rounds * fmaxf(products, loads), ceilf(rounds / groups) * alone) + 20 * groups;
    return estimated_microseconds(c, cycles);
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    const kiln_window *w = &call->attr.conv.window;
    const scaling scale = scaling_of(call);
    for (int axis = 0; axis < 2; axis++)
        if (w->size[axis] != 3 || w->stride[axis] != (scale == SAME_SIZE ? 1 : 2) ||
            w->dilation[axis] != 1 || (scale == DOUBLES && w->pad_before[axis] != 1))
            return;
    const kiln_launch whole = unsplit({*call});
    kiln_convolution c[KILN_MAX_PHASES];
    if (!is_hopper(gpu) || kiln_convolutions_of(&whole.call, c) != 1 || !suits_epilogue(call) ||
        !in_groups(call->in) || c->depth > 64 || c->groups > 1)
        return;
    for (int filters = 32; filters <= (c->count > 32 && scale != DOUBLES ? 64 : 32); filters *= 2)
        for (int groups = 1; groups <= MOST_GROUPS; groups++)
            for (int resident = 1;
                 resident <= 2 &&
                 groups * resident * (scale == DOUBLES ? 64 : filters) <= 64 * MOST_GROUPS;
                 resident++) {
                const int turns =
                    KILN_CEIL_DIV(tiles_of(c, scale) * KILN_CEIL_DIV(c->count, filters),
                                  groups * resident * multiprocessors(gpu));
                kiln_tactic tactic = {NULL, {filters, groups, KILN_MIN(turns, 3), resident}};
                while (tactic.config[BUFFERS] &&
                       resident * (shared_bytes(c, scale, tactic.config) + 1280) >
                           MOST_SHARED + 2048)
                    tactic.config[BUFFERS]--;
                if (!tactic.config[BUFFERS]) continue;
                tactic.packed_bytes =
                    phases_of(&whole.call, layout_of, tactic.config, NULL).packed_bytes;
                tactic.cost = estimate(gpu, c, scale, tactic.config);
                count_crowding(&tactic, resident * shared_bytes(c, scale, tactic.config));
                kiln_offer(offers, tactic);
            }
}

static kiln_status pack(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_launch whole = unsplit(*launch);
    return pack_phases(gpu, &whole, layout_of, err);
}

template <class T, int Depth> static void (*kernel_for(int filters, scaling scale))(halo)
{
    if (scale == DOUBLES) return convolve<T, 32, Depth, DOUBLES>;
    if (scale == HALVES)
        return filters == 32 ? convolve<T, 32, Depth, HALVES> : convolve<T, 64, Depth, HALVES>;
    return filters == 32 ? convolve<T, 32, Depth, SAME_SIZE> : convolve<T, 64, Depth, SAME_SIZE>;
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const int *config = launch->tactic.config;
    const scaling scale = scaling_of(&launch->call);
    const kiln_launch whole = unsplit(*launch);
    const phases p = phases_of(&whole.call, layout_of, config, launch->packed);
    const kiln_convolution *c = p.convolutions;
    const filter_layout *layout = p.layouts;
    halo job = {{},
                {},
                epilogue_of(launch, c, p.packed),
                scale == DOUBLES ? 0 : c->window.pad_before[0],
                scale == DOUBLES ? 0 : c->window.pad_before[1],
                divisor_of(tiles_along(c->y.width, scale)),
                divisor_of(tiles_along(c->y.height, scale)),
                tiles_of(c, scale),
                config[BUFFERS],
                launch->packed_early};
    const int width = TAPS * layout->depth, panels = layout->rows / config[FILTERS];
    const patch shape = patch_of(scale, layout->depth);
    KILN_TRY(map_patches(gpu, &c->x, c->batch, c->depth, layout->depth, shape.width, shape.height,
                         shape.planes, &job.x, err));
    KILN_TRY(map_rows(gpu, p.packed[0].filters, width, layout->rows, width, layout->depth,
                      config[FILTERS], &job.filters, err));
    const int blocks =
        KILN_MIN(job.tiles, KILN_MAX(1, config[RESIDENT] * multiprocessors(gpu) / panels));
    return start(
        gpu, launch,
        (layout->depth == 32 ? FOR_16_BIT(layout->dtype, kernel_for, 32)
                             : FOR_16_BIT(layout->dtype, kernel_for, 64))(config[FILTERS], scale),
        {dim3(blocks, panels), dim3(config[GROUPS] * WARPGROUP), shared_bytes(c, scale, config)},
        job, err);
}

const kiln_kernel kiln_gpu_hopper_halo = {"halo", KILN_CONVOLUTIONS, offer, pack, run};
