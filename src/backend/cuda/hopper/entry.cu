/* A network's first two convolutions on Hopper: 3x3 from the image to at most 32 channels, then 3x3
 * at stride 2. A warpgroup computes the second's patch from a piece of the image, so the largest
 * map of the network never leaves shared memory. */
#include "backend/cuda/hopper/patches.cuh"
#include "backend/cuda/mma.cuh"

extern "C" {
#include "graph/ops/conv.h"
}

constexpr int DEPTH = 32, FILTERS = 64, TAP = 2 * DEPTH * FILTERS, REACH = 2 * SIDE + 1, PIXEL = 8;
enum { PLANE = patch_of(HALVES, DEPTH).plane_bytes, PLANE_SLOTS = PLANE / (2 * DEPTH) };

/* Each warp computes this many strips of 16 of the patch's slots. */
enum { STRIPS = 2 * PLANE_SLOTS / 64 };

/* The piece of the image behind a patch. A copy must start at an even column. */
template <int Stride> struct piece {
    static constexpr int MARGIN = Stride + 1, SKIPPED = MARGIN % 2,
                         HEIGHT = (REACH - 1) * Stride + 3,
                         WIDTH = KILN_ROUND_UP(HEIGHT + SKIPPED, 2), BYTES = WIDTH * HEIGHT * PIXEL,
                         SHARED = 2 * PLANE + KILN_ROUND_UP(BYTES, SWIZZLE_SPAN);
};

typedef struct entry {
    CUtensorMap x, filters;
    epilogue e;
    tiling tiles;
    kiln_map between; /* only its size */
    const uint2 *first_filters;
    const float *first_bias;
    kiln_activation first_activation;
    bool packed_early;
} entry;

/* Which pixel of the patch a thread's `row` of a strip is. Spare slots repeat their neighbours. */
DEVICE int2 place_of(int strip, int row)
{
    const int slot = (threadIdx.x / 32 % 4 * STRIPS + strip) * 16 + 8 * row + threadIdx.x % 32 / 4,
              within = slot % PLANE_SLOTS;
    return {min(2 * (within % (SIDE + 1)) + slot / PLANE_SLOTS, REACH - 1),
            min(within / (SIDE + 1), REACH - 1)};
}

/* A step of the first convolution is a row of its window, so that a warp reads whole runs of
 * pixels. Every fourth thread has no tap: it reads its neighbour's pixel, against zeros. */
typedef struct first_layer {
    uint2 filters[3][4];
    float bias[16];
    int sources[STRIPS][2];
} first_layer;

template <int Stride> DEVICE void set_up(const entry &job, first_layer *l)
{
    typedef piece<Stride> P;
    const int lane = threadIdx.x % 32;
    UNROLLED_FOR (int i = 0; i < 12; i++)
        l->filters[i / 4][i % 4] =
            lane % 4 < 3 ? job.first_filters[(i % 4 * 8 + lane / 4) * TAPS + i / 4 * 3 + lane % 4]
                         : uint2{0, 0};
    start_from_bias<DEPTH>(l->bias, job.first_bias, true);
    UNROLLED_FOR (int i = 0; i < 2 * STRIPS; i++) {
        const int2 at = place_of(i / 2, i % 2);
        l->sources[i / 2][i % 2] =
            PIXEL * (Stride * (at.y * P::WIDTH + at.x) + P::SKIPPED + min(lane % 4, 2));
    }
}

/* A bit for each of a thread's slots that is the second convolution's padding. */
DEVICE int padding_of(const entry &job, target corner)
{
    const int top = 2 * corner.y - 1, left = 2 * corner.x - 1;
    if (inside(job.between, top, left) && inside(job.between, top + REACH - 1, left + REACH - 1))
        return 0;
    int bits = 0;
#pragma unroll 1
    for (int i = 0; i < 2 * STRIPS; i++) {
        const int2 at = place_of(i / 2, i % 2);
        bits |= !inside(job.between, top + at.y, left + at.x) << i;
    }
    return bits;
}

template <class T, int Stride>
DEVICE void make_patch(const first_layer &l, kiln_activation f, int padding, char *patch,
                       float *peak)
{
    const char *image = patch + 2 * PLANE;
    const int lane = threadIdx.x % 32;
    char *to = patch + (threadIdx.x / 32 % 4 * STRIPS * 16 + lane / 4) * 2 * DEPTH +
               16 * (lane % 4 ^ lane / 8);
    UNROLLED_FOR (int strip = 0; strip < STRIPS; strip++) {
        float d[16];
        memcpy(d, l.bias, sizeof d);
        UNROLLED_FOR (int step = 0; step < 3; step++) {
            const char *row = image + step * piece<Stride>::WIDTH * PIXEL;
            const uint2 upper = *(const uint2 *)(row + l.sources[strip][0]),
                        lower = *(const uint2 *)(row + l.sources[strip][1]);
            UNROLLED_FOR (int j = 0; j < 4; j++)
                mma<T>(d + 4 * j, upper.x, lower.x, upper.y & 0xffff, lower.y & 0xffff,
                       l.filters[step][j].x, l.filters[step][j].y);
        }
        activate<16>(f, d);
        UNROLLED_FOR (int row = 0; row < 2; row++) {
            float v[8];
            gather_group(v, d, 0, row);
            const group<T> g = narrowed<T>(v, peak);
            *(uint4 *)(to + (16 * strip + 8 * row) * 2 * DEPTH) =
                padding >> (2 * strip + row) & 1
                    ? uint4{}
                    : uint4{g.words[0], g.words[1], g.words[2], g.words[3]};
        }
    }
}

template <class T, int Stride>
static __global__ void __launch_bounds__(MOST_GROUPS *WARPGROUP, 1) convolve(JOB(entry))
{
    typedef piece<Stride> P;
    __shared__ uint64_t barriers[1 + MOST_GROUPS];
    char *shared = aligned_shared();
    const int group = warp_number() / 4, step = gridDim.x * (blockDim.x / WARPGROUP),
              first = blockIdx.x + group * gridDim.x;
    char *patch = shared + TAPS * TAP + group * P::SHARED;
    const uint32_t filters = shared_address(shared), filters_ready = shared_address(barriers),
                   full = filters_ready + 8 + 8 * group;
    const auto load = [&](int tile) {
        if (threadIdx.x % WARPGROUP || tile >= job.tiles.count) return;
        const target t = corner_of(job.tiles, tile);
        barrier_expect(full, P::BYTES);
        tma_patch(shared_address(patch) + 2 * PLANE, &job.x, full,
                  4 * (2 * Stride * t.x - P::MARGIN - P::SKIPPED), 0, 2 * Stride * t.y - P::MARGIN,
                  t.n);
    };
    if (threadIdx.x < KILN_LENGTH(barriers)) barrier_init(filters_ready + 8 * threadIdx.x, 1);
    publish_shared();
    if (!job.packed_early) await_inputs();
    if (threadIdx.x == 0) {
        tma_prefetch(&job.x);
        load_filters<TAP, DEPTH>(filters, &job.filters, filters_ready, 0);
    }
    first_layer l;
    set_up<Stride>(job, &l);
    warm_up(job.e);
    await_inputs();
    load(first);

    gathered<FILTERS> kept = {};
    for (int tile = first, phase = 0; tile < job.tiles.count; tile += step, phase ^= 1) {
        const target t = corner_of(job.tiles, tile);
        const int padding = padding_of(job, t);
        barrier_wait(full, phase);
        with_known(job.first_activation, [&](kiln_activation f) INLINED {
            make_patch<T, Stride>(l, f, padding, patch, &kept.peak);
        });
        float d[1][FILTERS / 2];
        start_from_bias<FILTERS>(d[0], job.e.bias, true), pin<FILTERS / 2>(d[0]);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        warpgroup_sync(group);
        load(tile + step);
        barrier_wait(filters_ready, 0);
        __syncwarp();
        multiply<T, FILTERS, DEPTH, HALVES>(d, shared_address(patch), filters);
        pin<FILTERS / 2>(d[0]);
        warpgroup_sync(group);
        finish_patch<T, FILTERS, 1>(job.e, t, 0, 0, d[0], &kept);
    }
    report_overflow(kept.peak, job.e.overflow);
}

enum { GROUPS };

static filter_layout layout_of(const kiln_convolution *c, kiln_dtype dtype, const int *first)
{
    return {dtype, *first ? DEPTH : FILTERS, TAPS, *first ? 4 : DEPTH, true};
}

/* One of the two convolutions, as if it were launched alone. */
typedef struct part {
    kiln_launch launch;
    phases p;
} part;

static part part_of(const kiln_launch *launch, int which)
{
    part own = {*launch};
    own.launch.call = kiln_half_of_pair(&launch->call, which);
    own.launch.tactic.config[0] = !which;
    if (which) own.launch.packed = (char *)launch->packed + part_of(launch, 0).p.packed_bytes;
    own.p = phases_of(&own.launch.call, layout_of, own.launch.tactic.config, own.launch.packed);
    return own;
}

static bool is_3x3(const kiln_window &w, int stride)
{
    for (int axis = 0; axis < 2; axis++)
        if (w.size[axis] != 3 || w.stride[axis] != stride || w.dilation[axis] != 1 ||
            w.pad_before[axis] != 1)
            return false;
    return true;
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    const kiln_launch launch = {*call};
    const part first = part_of(&launch, 0), second = part_of(&launch, 1);
    const kiln_convolution *a = first.p.convolutions, *b = second.p.convolutions;
    if (!is_hopper(gpu) || !first.p.count || !second.p.count || a->groups > 1 || a->depth != 3 ||
        a->x.pixel != 4 || a->x.width % 2 || (uintptr_t)a->x.data % 16 || a->count > DEPTH ||
        b->count > FILTERS || !(is_3x3(a->window, 1) || is_3x3(a->window, 2)) ||
        !is_3x3(b->window, 2) || !is_common(a->activation) ||
        !suits_epilogue(&second.launch.call) || call->out[0].dtype != call->in[0].dtype)
        return;
    const int turns = KILN_CEIL_DIV(tiling_of(b, HALVES).count, multiprocessors(gpu));
    for (int groups = 1; groups <= KILN_MIN(turns, MOST_GROUPS); groups++)
        kiln_offer(offers, {NULL,
                            {groups},
                            0,
                            first.p.packed_bytes + second.p.packed_bytes,
                            2 + turns * (0.6f + 1.f / groups)});
}

static kiln_status pack(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    for (int which = 0; which < 2; which++) {
        const part own = part_of(launch, which);
        KILN_TRY(pack_phases(gpu, &own.launch, layout_of, err));
    }
    return KILN_OK;
}

template <int Stride>
static kiln_status run_at_stride(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    typedef piece<Stride> P;
    const part first = part_of(launch, 0), second = part_of(launch, 1);
    const kiln_convolution *a = first.p.convolutions, *b = second.p.convolutions;
    const int groups = launch->tactic.config[GROUPS];
    entry job = {{},
                 {},
                 epilogue_of(&second.launch, b, second.p.packed),
                 tiling_of(b, HALVES),
                 a->y,
                 (const uint2 *)first.p.packed[0].filters,
                 first.p.packed[0].bias,
                 without_linear(a->activation),
                 launch->packed_early};
    KILN_TRY(map_pictures(gpu, &a->x, a->batch, {P::WIDTH, P::HEIGHT}, &job.x, err));
    KILN_TRY(map_rows(gpu, second.p.packed[0].filters, TAPS * DEPTH, FILTERS, TAPS * DEPTH, DEPTH,
                      FILTERS, &job.filters, err));
    return start(gpu, launch, FOR_16_BIT(launch->call.in[0].dtype, convolve, Stride),
                 {dim3(KILN_MIN(job.tiles.count, multiprocessors(gpu))), dim3(groups * WARPGROUP),
                  SWIZZLE_SPAN + TAPS * TAP + groups * P::SHARED},
                 job, err);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    return (launch->call.attr.conv.window.stride[0] == 1 ? run_at_stride<1>
                                                         : run_at_stride<2>)(gpu, launch, err);
}

const kiln_kernel kiln_gpu_hopper_entry = {"entry", KILN_OP_BIT(CONV_PAIR), offer, pack, run};
