/* Convolution of any window on the tensor cores of Ampere, Ada and Blackwell. The depth is a row of
 * eight-channel chunks through all the taps, which cp.async gathers into a ring in shared memory.
 * Every warp holds all of the block's filters, for 16 or 32 pixels. */
#include "backend/cuda/epilogue.cuh"
#include "backend/cuda/mma.cuh"

/* A stage has CHUNKS chunks of each row. Thread t loads chunk t % CHUNKS of every PASS-th row. */
enum { WARPS = 4, BLOCK = 32 * WARPS, CHUNKS = 4, ROW = 16 * CHUNKS, PASS = BLOCK / CHUNKS };

typedef struct product {
    kiln_map x;
    kiln_window window;
    epilogue e;
    const char *filters;
    bundle bundled;
    int channels, chunks; /* the second in a whole filter */
    divisor tap_chunks, columns, panels;
} product;

/* Copies `bytes` of 16, and zeros for the rest. */
DEVICE void copy_chunk(uint32_t to, const void *from, int bytes)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
#endif
}

DEVICE void commit_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int Pending> DEVICE void await_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
    __syncthreads();
}

/* Swizzled, so that the same chunk of eight rows lies in eight different banks. */
DEVICE uint32_t chunk_at(int row, int chunk)
{
    return row * ROW + 16 * (chunk ^ (row >> 1 & 3));
}

DEVICE void load_matrices(uint32_t *to, uint32_t address)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
}

template <class T, int Tall, int Filters>
DEVICE void multiply_stage(float (*d)[Filters / 2], uint32_t input, uint32_t filters)
{
    const int lane = threadIdx.x % 32;
    UNROLLED_FOR (int k = 0; k < CHUNKS; k += 2) {
        uint32_t a[Tall][4];
        UNROLLED_FOR (int m = 0; m < Tall; m++)
            load_matrices(a[m], input + (threadIdx.x / 32 * Tall + m) * 16 * ROW +
                                    chunk_at(lane % 16, k + lane / 16));
        UNROLLED_FOR (int n = 0; n < Filters; n += 16) {
            uint32_t b[4];
            load_matrices(b,
                          filters + n * ROW + chunk_at(lane / 16 * 8 + lane % 8, k + lane / 8 % 2));
            UNROLLED_FOR (int i = 0; i < 2 * Tall; i++)
                mma<T>(d[i / 2] + n / 2 + i % 2 * 4, a[i / 2][0], a[i / 2][1], a[i / 2][2],
                       a[i / 2][3], b[i % 2 * 2], b[i % 2 * 2 + 1]);
        }
    }
}

template <class T, int Tall, int Filters, int Stages>
static __global__ void __launch_bounds__(BLOCK, 2) convolve(JOB(product))
{
    constexpr int PIXELS = 16 * Tall * WARPS, INPUT = PIXELS * ROW, STAGE = INPUT + Filters * ROW;
    extern __shared__ __align__(128) char shared[];
    const kiln_window &w = job.window;
    const uint32_t tiles = shared_address(shared),
                   own = tiles + chunk_at(threadIdx.x / CHUNKS, threadIdx.x % CHUNKS);
    uint32_t tile = blockIdx.x, tile_step = gridDim.x;
    const int panel = peel(&tile, job.panels), first_filter = panel * Filters,
              first_channel = first_channel_of(job.bundled, panel),
              steps = KILN_CEIL_DIV(job.chunks, CHUNKS);
    peel(&tile_step, job.panels);
    const char *filters =
        job.filters + (size_t)(first_filter + threadIdx.x / CHUNKS) * job.chunks * 16;
    gathered<Filters> kept = {};
    await_inputs();
    for (int pixel = tile * PIXELS; pixel < job.e.pixels; pixel += tile_step * PIXELS) {
        const T *origins[PIXELS / PASS];
        int2 corners[PIXELS / PASS];
        UNROLLED_FOR (int i = 0; i < PIXELS / PASS; i++) {
            const target t =
                target_of(job.e, min(pixel + i * PASS + threadIdx.x / CHUNKS, job.e.pixels - 1));
            corners[i] = {t.x * w.stride[1] - w.pad_before[1], t.y * w.stride[0] - w.pad_before[0]};
            origins[i] = address<T>(job.x, t.n, corners[i].y, corners[i].x, 0);
        }
        const auto load = [&](int step) {
            const int chunk = step * CHUNKS + threadIdx.x % CHUNKS;
            const uint32_t stage = own + step % Stages * STAGE;
            const bool real = chunk < job.chunks;
            uint32_t row = chunk;
            const int c = first_channel + 8 * peel(&row, job.tap_chunks),
                      dx = peel(&row, job.columns) * w.dilation[1], dy = row * w.dilation[0];
            const int offset = dy * (int)job.x.row + dx * (int)job.x.pixel + c,
                      bytes = min(2 * (job.channels - c), 16);
            UNROLLED_FOR (int i = 0; i < PIXELS / PASS; i++) {
                const bool there =
                    real && bytes > 0 && inside(job.x, corners[i].y + dy, corners[i].x + dx);
                copy_chunk(stage + i * PASS * ROW,
                           there ? origins[i] + offset : (const T *)job.x.data, there ? bytes : 0);
            }
            UNROLLED_FOR (int i = 0; i < Filters / PASS; i++)
                copy_chunk(stage + INPUT + i * PASS * ROW,
                           filters + (real ? (i * PASS * job.chunks + chunk) * 16 : 0),
                           real ? 16 : 0);
        };
        UNROLLED_FOR (int step = 0; step < Stages - 1; step++) {
            if (step < steps) load(step);
            commit_copies();
        }
        float d[Tall][Filters / 2];
        UNROLLED_FOR (int m = 0; m < Tall; m++)
            start_from_bias<Filters>(d[m], job.e.bias + first_filter, true);
        for (int step = 0; step < steps; step++) {
            await_copies<Stages - 2>();
            if (step + Stages - 1 < steps) load(step + Stages - 1);
            commit_copies();
            multiply_stage<T, Tall, Filters>(d, tiles + step % Stages * STAGE,
                                             tiles + step % Stages * STAGE + INPUT);
        }
        UNROLLED_FOR (int m = 0; m < Tall; m++) {
            const int upper = pixel + (threadIdx.x / 32 * Tall + m) * 16 + threadIdx.x % 32 / 4;
            const target rows[] = {target_of(job.e, upper), target_of(job.e, upper + 8)};
            finish_tile<T, Filters>(job.e, rows, first_filter, d[m], &kept);
        }
        __syncthreads();
    }
    finish_block(job.e, first_filter, kept, (float *)shared, BLOCK);
}

typedef struct tile_shape {
    int pixels, filters, stages;
    void (*f16)(product), (*bf16)(product);
} tile_shape;

#define SHAPE(tall, filters, stages)                                                               \
    {16 * tall * WARPS, filters, stages, convolve<half, tall, filters, stages>,                    \
     convolve<bfloat, tall, filters, stages>}

/* Two blocks of any of these fit the 100 kB of the smallest multiprocessors. */
static const tile_shape shapes[] = {SHAPE(1, 32, 8), SHAPE(1, 64, 4), SHAPE(2, 32, 4),
                                    SHAPE(2, 64, 4), SHAPE(2, 128, 3)};

enum { PIXELS, FILTERS };

static filter_layout layout_of(const kiln_convolution *c, kiln_dtype dtype, const int *config)
{
    return panel_layout(c, dtype, config[FILTERS], 8);
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    if (!has_mma(gpu) || !suits_epilogue(call) || !in_groups(call->in)) return;
    for (const tile_shape *shape = shapes; shape < shapes + KILN_LENGTH(shapes); shape++) {
        kiln_tactic tactic = {NULL, {shape->pixels, shape->filters}};
        const phases p = phases_of(call, layout_of, tactic.config, NULL);
        if (!p.count || !p.layouts[0].bundled ||
            (shape->filters > 32 && shape->filters / 2 >= all_filters(p.convolutions)))
            continue;
        tactic.packed_bytes = p.packed_bytes;
        for (int i = 0; i < p.count; i++) {
            const float blocks =
                (float)KILN_CEIL_DIV(kiln_output_pixels(&p.convolutions[i]), shape->pixels) *
                p.layouts[i].rows / shape->filters;
            const float step =
                60 + fmaxf(shape->pixels * shape->filters / 64.f,
                           (shape->pixels + shape->filters) * ROW / CACHE_BYTES_PER_CYCLE);
            const float tile = step * p.layouts[i].taps * p.layouts[i].depth / (8 * CHUNKS) +
                               shape->pixels * shape->filters / 12.f;
            tactic.cost +=
                1.2f * estimated_microseconds(&p.convolutions[i],
                                              1000 + ceilf(blocks / multiprocessors(gpu)) * tile);
        }
        kiln_offer(offers, tactic);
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
    while (shape->pixels != config[PIXELS] || shape->filters != config[FILTERS])
        shape++;
    const phases p = phases_of(&launch->call, layout_of, config, launch->packed);
    for (int i = 0; i < p.count; i++) {
        const kiln_convolution *c = &p.convolutions[i];
        const filter_layout *layout = &p.layouts[i];
        const int panels = layout->rows / shape->filters;
        const product job = {c->x,
                             c->window,
                             epilogue_of(launch, c, &p.packed[i]),
                             (const char *)p.packed[i].filters,
                             bundle_of(c, shape->filters),
                             c->groups * c->depth,
                             layout->taps * layout->depth / 8,
                             divisor_of(layout->depth / 8),
                             divisor_of(c->window.size[1]),
                             divisor_of(panels)};
        /* Each block adds to the moments once, so those want few blocks. */
        int tiles = KILN_CEIL_DIV(job.e.pixels, shape->pixels);
        if (job.e.gathers_moments)
            tiles = KILN_MIN(tiles, KILN_CEIL_DIV(12 * multiprocessors(gpu), panels));
        KILN_TRY(start(gpu, launch, layout->dtype == KILN_F16 ? shape->f16 : shape->bf16,
                       {dim3(tiles * panels), dim3(BLOCK),
                        shape->stages * (shape->pixels + shape->filters) * ROW},
                       job, err));
    }
    return KILN_OK;
}

const kiln_kernel kiln_gpu_mma = {"mma", KILN_CONVOLUTIONS, offer, pack, run};
