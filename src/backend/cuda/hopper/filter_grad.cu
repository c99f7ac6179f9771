/* The gradient of a convolution's filters on Hopper. Both operands are read transposed, so the sum
 * runs over pixels; blocks share those out, and their partial sums are added afterwards.
 *
 * In general the columns of the product are slabs: 32 or 64 channels of one tap, each an im2col
 * copy. A 3x3 window at stride 1 instead loads a band of rows once. Flattened, with one column of
 * zeros between rows, every tap is that band at an offset, and a warpgroup takes a row of three
 * taps. */
#include "backend/cuda/filters.cuh"
#include "backend/cuda/hopper/tensor_map.cuh"
#include "backend/cuda/vector.cuh"

enum { FILTERS = 64, DY_ROW = 2 * FILTERS, RUN = 64, MOST_GROUPS = 3 };

typedef struct gradient {
    CUtensorMap x, dy;
    kiln_window window;
    bool banded;
    int filters, depth, taps;
    int slab;                           /* channels */
    divisor slabs;                      /* in a tap */
    divisor columns;                    /* of the window */
    divisor across, down;               /* pieces of an image if banded, else the pixels of dy */
    int band_width, band_height, pitch; /* the last is that of the band of x, in pixels */
    int pieces, steps;                  /* in all; of 16 pixels in each */
    int stages, dy_bytes, stage_bytes, loaded_bytes;
    float *out;
    size_t out_size;
} gradient;

template <int Width> DEVICE void feed(const gradient &job, ring r, uint32_t tiles, int groups)
{
    const kiln_window &w = job.window;
    await_inputs();
    /* From the end, which the kernel before has just left in the cache. */
    for (int piece = job.pieces - 1 - blockIdx.z; piece >= 0;
         piece -= gridDim.z, ring_advance(&r)) {
        const uint32_t dy = tiles + r.stage * job.stage_bytes, x = dy + job.dy_bytes,
                       full = ring_full(r, r.stage);
        uint32_t n = job.banded ? piece : piece * RUN;
        const int column = peel(&n, job.across), row = peel(&n, job.down);
        ring_await_room(r);
        barrier_expect(full, job.loaded_bytes);
        if (job.banded) {
            const int left = column * job.band_width, top = row * job.band_height;
            tma_patch(dy, &job.dy, full, blockIdx.y * FILTERS, left, top, n);
            tma_patch(x, &job.x, full, blockIdx.x * job.slab, left - 1, top - 1, n);
            continue;
        }
        for (int group = 0; group < groups; group++)
            tma_rows(dy + group * RUN * DY_ROW, &job.dy, full,
                     (blockIdx.y * groups + group) * FILTERS, piece * RUN);
        for (int i = 0, count = Width / job.slab; i < count; i++) {
            uint32_t tap = min(blockIdx.x * count + i, job.taps * job.slabs.value - 1);
            const int slab = peel(&tap, job.slabs), tap_column = peel(&tap, job.columns);
            tma_im2col(x + i * RUN * 2 * job.slab, &job.x, full, slab * job.slab,
                       column * w.stride[1] - w.pad_before[1], row * w.stride[0] - w.pad_before[0],
                       n, tap_column * w.dilation[1], tap * w.dilation[0]);
        }
    }
}

template <int Width>
DEVICE void store_sums(const gradient &job, const float *d, int group, int groups)
{
    const int lane = threadIdx.x % 32, slab_shift = job.slab == 64 ? 6 : 5;
    const int filter = (job.banded ? blockIdx.y : blockIdx.y * groups + group) * FILTERS +
                       threadIdx.x / 32 % 4 * 16 + lane / 4;
    float *out = job.out + blockIdx.z * job.out_size;
    UNROLLED_FOR (int part = 0; part < Width / 32; part++) {
        const int index = 32 * part >> slab_shift;
        uint32_t tap = job.banded ? 3 * group + index : blockIdx.x * (Width >> slab_shift) + index;
        const int slab = job.banded ? blockIdx.x : peel(&tap, job.slabs);
        UNROLLED_FOR (int i = 0; i < 8; i++) {
            const int k = filter + i % 2 * 8,
                      c = slab * job.slab + (32 * part & (job.slab - 1)) + i / 2 * 8 + lane % 4 * 2;
            if (k < job.filters && tap < job.taps && c < job.depth)
                *(float2 *)(out + ((size_t)k * job.taps + tap) * job.depth +
                            c) = {d[16 * part + 2 * i], d[16 * part + 2 * i + 1]};
        }
    }
}

template <class T, int Width>
static __global__ void __launch_bounds__((Width == 256 ? 2 : MOST_GROUPS) * WARPGROUP + 32, 1)
    differentiate(JOB(gradient))
{
    char *shared = aligned_shared();
    const uint32_t tiles = shared_address(shared);
    const int group = warp_number() / 4, groups = blockDim.x / WARPGROUP, row = 2 * job.slab;
    /* A band ends short of a multiple of 16 pixels, and no copy touches the rest. */
    for (int i = threadIdx.x; job.banded && i < job.stages * job.stage_bytes / 16; i += blockDim.x)
        ((uint4 *)shared)[i] = {};
    ring r = ring_start(job.stages, groups);
    publish_shared();
    if (group == groups) {
        if (threadIdx.x % 32 == 0) feed<Width>(job, r, tiles, groups);
        return;
    }

    float d[Width / 2] = {};
    pin<Width / 2>(d);
    const uint32_t own_dy = tiles + (job.banded ? 0 : group * RUN * DY_ROW),
                   own_x = tiles + job.dy_bytes + (job.banded ? group * job.pitch * row : 0);
    for (int piece = blockIdx.z, previous = -1; piece < job.pieces;
         piece += gridDim.z, ring_advance(&r)) {
        uint64_t a = operand(own_dy + r.stage * job.stage_bytes, FILTERS, 8 * DY_ROW);
        uint64_t b = operand(own_x + r.stage * job.stage_bytes, job.slab, 8 * row,
                             job.banded ? row : RUN * row);
        ring_await_data(r);
#pragma unroll 1
        for (int k = 0; k < job.steps;
             k++, a += DY_ROW, b += row) { /* addresses count in 16 bytes */
            wgmma_begin();
            wgmma<T, Width, true>(d, a, b);
            wgmma_end<1>();
            if (k == 0 && previous >= 0) ring_release(r, previous);
        }
        previous = r.stage;
    }
    wgmma_end<0>(), pin<Width / 2>(d);
    store_sums<Width>(job, d, group, groups);
}

/* The height is 0 if it is not banded. */
enum { WIDTH, GROUPS, SPLITS, BAND_HEIGHT };

static gradient gradient_of(const kiln_call *call, const int *config, dim3 *grid)
{
    const kiln_map dy = kiln_map_of(&call->in[1]);
    const int64_t *dims = call->out[0].shape.dims, batch = call->in[0].shape.dims[0];
    gradient job = {{},           {},           call->attr.conv.window,  config[BAND_HEIGHT] > 0,
                    (int)dims[0], (int)dims[1], (int)(dims[2] * dims[3])};
    job.slab = config[WIDTH] == 96 || (job.depth <= 32 && !job.banded) ? 32 : 64;
    job.slabs = divisor_of(KILN_CEIL_DIV(job.depth, job.slab));
    job.columns = divisor_of(dims[3]);
    job.out_size = kiln_count(call->out);
    const int row = 2 * job.slab;
    if (job.banded) {
        /* A wide map is cut into parts of single rows, which need no zeros between them. */
        const int parts = KILN_CEIL_DIV(dy.width, 176);
        job.band_height = config[BAND_HEIGHT];
        job.band_width =
            parts > 1 ? KILN_ROUND_UP(KILN_CEIL_DIV(dy.width, parts), 16) : dy.width + 1;
        job.pitch = job.band_width + (parts > 1 ? 2 : 0);
        job.across = divisor_of(parts),
        job.down = divisor_of(KILN_CEIL_DIV(dy.height, job.band_height));
        job.pieces = (int)(batch * parts * job.down.value);
        job.steps = KILN_CEIL_DIV(job.band_width * job.band_height, 16);
        job.dy_bytes = 16 * job.steps * DY_ROW;
        job.stage_bytes =
            job.dy_bytes + KILN_ROUND_UP((16 * job.steps + 2 * job.pitch + 2) * row, SWIZZLE_SPAN);
        job.loaded_bytes =
            job.band_width * job.band_height * DY_ROW + job.pitch * (job.band_height + 2) * row;
        *grid = dim3(job.slabs.value, KILN_CEIL_DIV(job.filters, FILTERS), config[SPLITS]);
    } else {
        job.across = divisor_of(dy.width), job.down = divisor_of(dy.height);
        job.pieces = (int)KILN_CEIL_DIV(kiln_pixels(&call->in[1]), RUN);
        job.steps = RUN / 16;
        job.dy_bytes = config[GROUPS] * RUN * DY_ROW;
        job.stage_bytes = job.loaded_bytes = job.dy_bytes + 2 * RUN * config[WIDTH];
        *grid = dim3(KILN_CEIL_DIV(job.taps * job.slabs.value * job.slab, config[WIDTH]),
                     KILN_CEIL_DIV(job.filters, config[GROUPS] * FILTERS), config[SPLITS]);
    }
    job.stages = KILN_MIN((MOST_SHARED - SWIZZLE_SPAN) / job.stage_bytes, 8);
    return job;
}

static void offer_config(void *gpu, const kiln_call *call, kiln_tactic tactic, kiln_offers *offers)
{
    int *config = tactic.config;
    dim3 grid;
    const gradient job = gradient_of(call, config, &grid);
    if (job.stages < 2 || (job.across.value > 1 && job.band_height > 1)) return;
    const int blocks = grid.x * grid.y, most = multiprocessors(gpu);
    const float piece = fmaxf(
        job.steps * config[GROUPS] * wgmma_cycles(config[WIDTH]) * (job.stages < 3 ? 1.1f : 1) + 40,
        job.loaded_bytes / CACHE_BYTES_PER_CYCLE);
    for (int rounds = 1, previous = 0; rounds <= (blocks > most / 8 ? 3 : 1); rounds++) {
        config[SPLITS] = KILN_MAX(1, KILN_MIN(rounds * most / blocks, job.pieces));
        if (config[SPLITS] == previous) continue;
        previous = config[SPLITS];
        tactic.scratch_bytes =
            config[SPLITS] > 1 ? config[SPLITS] * job.out_size * sizeof(float) : 0;
        const float cycles = KILN_CEIL_DIV(blocks * config[SPLITS], most) *
                             (KILN_CEIL_DIV(job.pieces, config[SPLITS]) * piece + 3000);
        tactic.cost =
            cycles / CYCLES_PER_MICROSECOND +
            (tactic.scratch_bytes ? 2 + 2 * tactic.scratch_bytes / BYTES_PER_MICROSECOND : 0);
        kiln_offer(offers, tactic);
    }
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    const kiln_window *w = &call->attr.conv.window;
    const kiln_map x = kiln_map_of(&call->in[0]), dy = kiln_map_of(&call->in[1]);
    const int64_t *dims = call->out[0].shape.dims;
    if (!is_hopper(gpu) || !is_16_bit(call->in[0].dtype) || !in_groups(call->in) ||
        !in_groups_of(&call->in[1], call->in[0].dtype) || call->out[0].dtype != KILN_F32 ||
        call->attr.conv.groups != 1 || dims[1] % 2 || !suits_im2col(&x, &dy, w))
        return;
    bool banded = true;
    for (int axis = 0; axis < 2; axis++)
        banded &= w->size[axis] == 3 && w->stride[axis] == 1 && w->dilation[axis] == 1 &&
                  w->pad_before[axis] == 1 && w->pad_after[axis] == 1;
    for (int height = 1; banded && height <= KILN_MIN(dy.height, 32); height++)
        if (height == dy.height || height * (dy.width + 1) >= 48)
            offer_config(gpu, call, {NULL, {dims[1] <= 32 ? 96 : 192, MOST_GROUPS, 1, height}},
                         offers);
    static const int widths[] = {64, 96, 128, 192, 256};
    for (int i = 0; i < KILN_LENGTH(widths); i++)
        for (int groups = 1; groups <= (dims[0] > FILTERS ? 2 : 1); groups++)
            if (widths[i] == 64 || widths[i] / 2 < dims[2] * dims[3] * KILN_ROUND_UP(dims[1], 32))
                offer_config(gpu, call, {NULL, {widths[i], groups, 1}}, offers);
}

template <class T> static void (*kernel_for(int width))(gradient)
{
    return width == 64    ? differentiate<T, 64>
           : width == 96  ? differentiate<T, 96>
           : width == 128 ? differentiate<T, 128>
           : width == 192 ? differentiate<T, 192>
                          : differentiate<T, 256>;
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const int *config = launch->tactic.config, batch = (int)call->in[0].shape.dims[0];
    const kiln_map x = kiln_map_of(&call->in[0]), dy = kiln_map_of(&call->in[1]);
    dim3 grid;
    gradient job = gradient_of(call, config, &grid);
    job.out = (float *)(grid.z > 1 ? launch->scratch : call->out[0].data);
    if (job.banded) {
        KILN_TRY(map_patches(gpu, &x, batch, job.depth, job.slab, job.pitch, job.band_height + 2, 1,
                             &job.x, err));
        KILN_TRY(map_patches(gpu, &dy, batch, job.filters, FILTERS, job.band_width, job.band_height,
                             1, &job.dy, err));
    } else {
        KILN_TRY(
            map_im2col(gpu, &x, &dy, &job.window, batch, job.depth, job.slab, RUN, &job.x, err));
        KILN_TRY(map_rows(gpu, dy.data, job.filters, kiln_pixels(&call->in[1]), dy.pixel, FILTERS,
                          RUN, &job.dy, err));
    }
    KILN_TRY(start(
        gpu, launch, FOR_16_BIT(call->in[0].dtype, kernel_for)(config[WIDTH]),
        {grid, dim3(config[GROUPS] * WARPGROUP + 32), SWIZZLE_SPAN + job.stages * job.stage_bytes},
        job, err));
    return grid.z > 1 ? add_partials(gpu, launch, job.out, grid.z, err) : KILN_OK;
}

const kiln_kernel kiln_gpu_hopper_filter_grad = {"wgmma", KILN_OP_BIT(CONV_FILTER_GRAD), offer,
                                                 NULL, run};
