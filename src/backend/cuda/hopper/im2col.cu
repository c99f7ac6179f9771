/* Convolution of any window on Hopper. One warp feeds a ring with im2col copies; the warpgroups
 * multiply. Either a block takes tile after tile, loading the next while it stores one, or, on a
 * small map, a cluster splits one tile's depth and sums through each other's shared memory. */
#include "backend/cuda/epilogue.cuh"
#include "backend/cuda/hopper/tensor_map.cuh"

typedef struct im2col {
    CUtensorMap x, filters;
    epilogue e;
    kiln_window window;
    divisor slabs, columns; /* of a tap's channels; of the window */
    int steps, stages;
    int split_shift; /* log2 of the cluster's size */
    divisor panels;
    bundle bundled;
    bool packed_early;
} im2col;

template <int Pixels, int Filters, int Depth>
DEVICE void feed(const im2col &job, ring r, uint32_t tiles, int first_filter, int first_pixel,
                 int pixel_step, int first_step, int steps)
{
    constexpr int INPUT = Pixels * Depth * 2, STAGE = INPUT + Filters * Depth * 2;
    const kiln_window &w = job.window;
    const int first_channel = first_channel_of(job.bundled, first_filter / Filters);
    int early = min(r.stages, steps); /* stages whose filters are fetched before the input exists */
    for (int i = 0; i < early; i++) {
        barrier_expect(ring_full(r, i), STAGE);
        tma_rows(tiles + i * STAGE + INPUT, &job.filters, ring_full(r, i), (first_step + i) * Depth,
                 first_filter);
    }
    for (int pixel = first_pixel; pixel < job.e.pixels; pixel += pixel_step, early = 0) {
        const target t = target_of(job.e, pixel);
        const int x = t.x * w.stride[1] - w.pad_before[1], y = t.y * w.stride[0] - w.pad_before[0];
        uint32_t row = first_step;
        int slab = peel(&row, job.slabs), column = peel(&row, job.columns);
        if (early) await_inputs();
        for (int i = 0; i < steps; i++, ring_advance(&r)) {
            const uint32_t stage = tiles + r.stage * STAGE, full = ring_full(r, r.stage);
            if (i >= early) {
                ring_await_room(r);
                barrier_expect(full, STAGE);
                tma_rows(stage + INPUT, &job.filters, full, (first_step + i) * Depth, first_filter);
            }
            tma_im2col(stage, &job.x, full, first_channel + slab * Depth, x, y, t.n,
                       column * w.dilation[1], row * w.dilation[0]);
            if (++slab < job.slabs.value) continue;
            slab = 0;
            if (++column == w.size[1]) column = 0, row++;
        }
    }
}

/* Each piece of 8 pixels by 32 channels is sent to one block of the cluster, which finishes it. */
template <class T, int Warps, int Filters>
DEVICE void sum_over_cluster(const im2col &job, char *inbox, int first_pixel, int first_filter,
                             const float *d, float *peak)
{
    constexpr int PIECE = 1024;
    const int split = 1 << job.split_shift, rank = blockIdx.x & (split - 1),
              warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    inbox += lane * 16;
    UNROLLED_FOR (int u = 0; u < Filters / 16; u++) {
        const int piece = u * Warps + warp, owner = piece & (split - 1);
        uint32_t to;
        float v[8];
        gather_group(v, d, u / 2, u % 2);
        asm("mapa.shared::cluster.u32 %0, %1, %2;"
            : "=r"(to)
            : "r"(shared_address(inbox) + (piece - owner + rank) * PIECE), "r"(owner));
        UNROLLED_FOR (int i = 0; i < 8; i += 4)
            asm volatile(
                "st.shared::cluster.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(to + i * PIECE / 8),
                "f"(v[i]), "f"(v[i + 1]), "f"(v[i + 2]), "f"(v[i + 3])
                : "memory");
    }
    cluster_sync();
    for (int first = warp * split; first < Filters / 16 * Warps; first += Warps * split) {
        float v[1][8] = {};
        for (int sender = 0; sender < split; sender++)
            UNROLLED_FOR (int i = 0; i < 8; i += 4) {
                const float4 part =
                    *(const float4 *)(inbox + (first + sender) * PIECE + i * PIECE / 8);
                v[0][i] += part.x, v[0][i + 1] += part.y, v[0][i + 2] += part.z,
                    v[0][i + 3] += part.w;
            }
        const int u = (first + rank) / Warps,
                  pixel = first_pixel + (first + rank) % Warps * 16 + u % 2 * 8 + lane / 4;
        activate<8>(job.e.activation, v[0]);
        store_groups<T, 1>(job.e, target_of(job.e, pixel),
                           first_filter + u / 2 * 32 + own_channel(), v, peak);
    }
}

/* `Groups` warpgroups each hold `Tall` times 64 pixels by `Filters`. */
template <class T, int Groups, int Tall, int Filters, int Depth, int Resident>
static __global__ void __launch_bounds__(Groups *WARPGROUP + 32, Resident) convolve(JOB(im2col))
{
    constexpr int PIXELS = Groups * Tall * 64, INPUT = PIXELS * Depth * 2,
                  STAGE = INPUT + Filters * Depth * 2;
    char *shared = aligned_shared();
    const uint32_t tiles = shared_address(shared);
    const int warp = warp_number(), lane = threadIdx.x % 32, shift = job.split_shift,
              rank = blockIdx.x & ((1 << shift) - 1);
    /* Neighbouring blocks take the same pixels, which they then find in the cache. */
    uint32_t tile = blockIdx.x >> shift, tile_step = gridDim.x >> shift;
    const int first_filter = peel(&tile, job.panels) * Filters;
    peel(&tile_step, job.panels);
    const int first_step = job.steps * rank >> shift,
              steps = (job.steps * (rank + 1) >> shift) - first_step;
    __builtin_assume(steps > 0);

    ring r = ring_start(job.stages, Groups);
    if (threadIdx.x == Groups * WARPGROUP) tma_prefetch(&job.x), tma_prefetch(&job.filters);
    publish_shared();
    if (!job.packed_early) await_inputs();
    if (shift) cluster_sync(); /* all are resident before any writes to another */
    if (warp == Groups * 4) {
        if (lane == 0)
            feed<PIXELS, Filters, Depth>(job, r, tiles, first_filter, tile * PIXELS,
                                         tile_step * PIXELS, first_step, steps);
        __syncwarp();
        if (shift) cluster_sync();
        return;
    }

    warm_up(job.e);
    gathered<Filters> kept = {};
    for (int pixel = tile * PIXELS; pixel < job.e.pixels; pixel += tile_step * PIXELS) {
        float d[Tall][Filters / 2];
        UNROLLED_FOR (int m = 0; m < Tall; m++)
            start_from_bias<Filters>(d[m], job.e.bias + first_filter, rank == 0),
                pin<Filters / 2>(d[m]);
        const int upper = pixel + warp / 4 * Tall * 64 + warp % 4 * 16 + lane / 4;
        target rows[2];
        if constexpr (Tall * Filters <= 128) { /* while there is time, if there are registers */
            UNROLLED_FOR (int i = 0; i < 2; i++) {
                rows[i] = target_of(job.e, upper + 8 * i);
                asm volatile("" : "+r"(rows[i].n), "+r"(rows[i].y), "+r"(rows[i].x));
            }
        }
        int previous = 0;
        for (int i = 0; i < steps; i++, ring_advance(&r)) {
            const uint32_t stage = tiles + r.stage * STAGE;
            ring_await_data(r);
            wgmma_begin();
            UNROLLED_FOR (int k = 0; k < Depth / 16; k++)
                UNROLLED_FOR (int m = 0; m < Tall; m++)
                    wgmma<T, Filters>(d[m],
                                      operand(stage + (warp / 4 * Tall + m) * 128 * Depth + 32 * k,
                                              Depth, 16 * Depth),
                                      operand(stage + INPUT + 32 * k, Depth, 16 * Depth));
            wgmma_end<1>();
            if (i > 0) ring_release(r, previous);
            previous = r.stage;
        }
        wgmma_end<0>();
        ring_release(r, previous);
        UNROLLED_FOR (int m = 0; m < Tall; m++)
            pin<Filters / 2>(d[m]);

        if constexpr (Tall == 1 && Filters <= 128) {
            if (shift) {
                sum_over_cluster<T, Groups * 4, Filters>(job, shared + job.stages * STAGE, pixel,
                                                         first_filter, d[0], &kept.peak);
                break;
            }
        }
        UNROLLED_FOR (int m = 0; m < Tall; m++) {
            UNROLLED_FOR (int i = 0; i < 2; i++)
                if (m || Tall * Filters > 128) rows[i] = target_of(job.e, upper + 64 * m + 8 * i);
            finish_tile<T, Filters>(job.e, rows, first_filter, d[m], &kept);
        }
    }
    finish_block(job.e, first_filter, kept, (float *)shared, Groups * WARPGROUP);
}

typedef struct tile_shape {
    int groups, pixels, filters, depth;
    int resident; /* blocks whose registers fit one multiprocessor */
    void (*f16)(im2col), (*bf16)(im2col);
} tile_shape;

#define SHAPE(groups, tall, filters, depth, resident)                                              \
    {groups,                                                                                       \
     groups * tall * 64,                                                                           \
     filters,                                                                                      \
     depth,                                                                                        \
     resident,                                                                                     \
     convolve<half, groups, tall, filters, depth, resident>,                                       \
     convolve<bfloat, groups, tall, filters, depth, resident>}

static const tile_shape shapes[] = {
    SHAPE(1, 1, 32, 64, 4),  SHAPE(1, 1, 64, 64, 4),  SHAPE(1, 1, 128, 64, 2),
    SHAPE(2, 1, 32, 64, 3),  SHAPE(2, 1, 64, 64, 2),  SHAPE(2, 1, 128, 64, 1),
    SHAPE(2, 1, 256, 64, 1), SHAPE(2, 2, 128, 64, 1), SHAPE(1, 2, 64, 64, 2),
    SHAPE(1, 1, 32, 32, 4),  SHAPE(1, 1, 64, 32, 4),  SHAPE(1, 1, 128, 32, 2),
    SHAPE(2, 1, 32, 32, 3),  SHAPE(2, 1, 64, 32, 2),
};

enum { PIXELS, FILTERS, DEPTH, STAGES, SPLIT, GROUPS };

static filter_layout layout_of(const kiln_convolution *c, kiln_dtype dtype, const int *config)
{
    return panel_layout(c, dtype, config[FILTERS], config[DEPTH]);
}

static int shared_bytes(const int *config)
{
    const int inbox = config[SPLIT] > 1 ? config[PIXELS] * config[FILTERS] * 4 : 0;
    return SWIZZLE_SPAN + config[STAGES] * (config[PIXELS] + config[FILTERS]) * config[DEPTH] * 2 +
           inbox;
}

static int resident_blocks(const tile_shape *shape, const int *config)
{
    return KILN_MIN(shape->resident, (MOST_SHARED + 2048) / (shared_bytes(config) + 1280));
}

static int steps_of(const kiln_convolution *c, const tile_shape *shape)
{
    return kiln_taps(&c->window) * KILN_CEIL_DIV(bundle_of(c, shape->filters).depth, shape->depth);
}

static float estimate(const void *gpu, const tile_shape *shape, const int *config,
                      const kiln_convolution *c)
{
    const float steps = (float)KILN_CEIL_DIV(steps_of(c, shape), config[SPLIT]),
                pixels = (float)kiln_output_pixels(c);
    const float blocks = ceilf(pixels / shape->pixels) *
                         KILN_CEIL_DIV(all_filters(c), shape->filters) * config[SPLIT];
    const float rounds = ceilf(blocks / multiprocessors(gpu)),
                together = fminf(rounds, resident_blocks(shape, config));
    const float stage = (shape->pixels + shape->filters) * shape->depth * 2.f;
    const float products = shape->pixels / 64 * shape->depth / 16 * wgmma_cycles(shape->filters);
    const float loads =
        stage / (CACHE_BYTES_PER_CYCLE * (blocks < multiprocessors(gpu) ? 1.5f : 1));
    const float latency = 1100 / (together * KILN_MAX(config[STAGES] - 1, 1));
    const float stores =
        200 + shape->pixels * shape->filters / (c->activation.kind >= KILN_LOGISTIC ? 6.f : 12.f);
    const float cycles =
        rounds * (steps * fmaxf(fmaxf(products, loads), latency) + stores / together) +
        (config[SPLIT] > 1 ? 900 + 60.f * config[SPLIT] : 0);
    return estimated_microseconds(c, cycles);
}

static void offer_shape(void *gpu, const kiln_call *call, const tile_shape *shape,
                        const kiln_convolution *c, int count, kiln_offers *offers)
{
    int fewest_steps = INT_MAX, most_steps = 0;
    for (int i = 0; i < count; i++) {
        fewest_steps = KILN_MIN(fewest_steps, steps_of(&c[i], shape));
        most_steps = KILN_MAX(most_steps, steps_of(&c[i], shape));
    }
    const int64_t tiles = (int64_t)KILN_CEIL_DIV(kiln_output_pixels(c), shape->pixels) *
                          KILN_CEIL_DIV(all_filters(c), shape->filters);
    const bool splits = shape->pixels == shape->groups * 64 && shape->filters <= 128 &&
                        !kiln_present(&call->out[1]);
    for (int split = 1; split <= 8 && split <= fewest_steps; split *= 2) {
        if (split > 1 && (!splits || tiles * split > 2 * multiprocessors(gpu))) break;
        /* As many stages as leave room for one, two or more blocks; but no more than are filled. */
        const int filled =
            tiles * split > multiprocessors(gpu) ? MOST_STAGES : KILN_CEIL_DIV(most_steps, split);
        for (int sharers = 1, previous = 0; sharers <= KILN_MAX(shape->resident, 2); sharers++) {
            kiln_tactic tactic = {NULL,
                                  {shape->pixels, shape->filters, shape->depth,
                                   KILN_MAX(2, KILN_MIN(filled, 12)), split, shape->groups}};
            int *config = tactic.config;
            while (config[STAGES] > 2 &&
                   shared_bytes(config) + 1280 > (MOST_SHARED + 2048) / sharers)
                config[STAGES]--;
            if (config[STAGES] == previous) continue;
            previous = config[STAGES];
            tactic.packed_bytes = phases_of(call, layout_of, config, NULL).packed_bytes;
            for (int i = 0; i < count; i++)
                tactic.cost += estimate(gpu, shape, config, &c[i]);
            count_crowding(&tactic,
                           shared_bytes(config) *
                               (int)KILN_MIN(KILN_CEIL_DIV(tiles * split, multiprocessors(gpu)),
                                             resident_blocks(shape, config)));
            kiln_offer(offers, tactic);
        }
    }
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    kiln_convolution c[KILN_MAX_PHASES];
    const int count = kiln_convolutions_of(call, c);
    if (!is_hopper(gpu) || !count || !suits_epilogue(call) || !in_groups(call->in)) return;
    for (int i = 0; i < count; i++)
        if (!suits_im2col(&c[i].x, &c[i].y, &c[i].window)) return;
    for (const tile_shape *shape = shapes; shape < shapes + KILN_LENGTH(shapes); shape++) {
        const int depth = bundle_of(c, shape->filters).depth;
        if (depth && (shape->filters == 32 || shape->filters / 2 < all_filters(c)) &&
            (shape->depth == 32 ? (depth - 1) % 64 < 32 : depth > 32))
            offer_shape(gpu, call, shape, c, count, offers);
    }
}

static kiln_status pack(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    return pack_phases(gpu, launch, layout_of, err);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const int *config = launch->tactic.config;
    const tile_shape *shape = shapes;
    while (shape->pixels != config[PIXELS] || shape->filters != config[FILTERS] ||
           shape->depth != config[DEPTH] || shape->groups != config[GROUPS])
        shape++;
    const phases p = phases_of(&launch->call, layout_of, config, launch->packed);
    for (int i = 0; i < p.count; i++) {
        const kiln_convolution *c = &p.convolutions[i];
        const filter_layout *layout = &p.layouts[i];
        const int panels = layout->rows / shape->filters, split = config[SPLIT];
        im2col job = {{},
                      {},
                      epilogue_of(launch, c, &p.packed[i]),
                      c->window,
                      divisor_of(layout->depth / shape->depth),
                      divisor_of(c->window.size[1]),
                      steps_of(c, shape),
                      config[STAGES],
                      __builtin_ctz(split),
                      divisor_of(panels),
                      bundle_of(c, shape->filters),
                      launch->packed_early};
        const int64_t width = (int64_t)layout->taps * layout->depth;
        KILN_TRY(map_im2col(gpu, &c->x, &c->y, &c->window, c->batch, c->groups * c->depth,
                            shape->depth, shape->pixels, &job.x, err));
        KILN_TRY(map_rows(gpu, p.packed[i].filters, width, layout->rows, width, shape->depth,
                          shape->filters, &job.filters, err));
        int tiles = KILN_CEIL_DIV(job.e.pixels, shape->pixels);
        if (split == 1)
            tiles = KILN_MIN(
                tiles, KILN_MAX(1, resident_blocks(shape, config) * multiprocessors(gpu) / panels));
        KILN_TRY(start(gpu, launch, layout->dtype == KILN_F16 ? shape->f16 : shape->bf16,
                       {dim3(tiles * panels * split), dim3(shape->groups * WARPGROUP + 32),
                        shared_bytes(config), split},
                       job, err));
    }
    return KILN_OK;
}

const kiln_kernel kiln_gpu_hopper_im2col = {"im2col", KILN_CONVOLUTIONS, offer, pack, run};
