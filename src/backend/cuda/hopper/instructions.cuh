/* Hopper's barriers, tensor copies (TMA) and warpgroup matrix products (wgmma). */
#pragma once

#include "backend/cuda/launch.cuh"

#include <cuda.h>

enum { WARPGROUP = 128, SWIZZLE_SPAN = 1024, MOST_SHARED = 226 * 1024 };

/* Swizzled tiles start at a multiple of SWIZZLE_SPAN, so a launch asks for that much more. */
DEVICE char *aligned_shared()
{
    extern __shared__ char dynamic[];
    return dynamic + (-shared_address(dynamic) & (SWIZZLE_SPAN - 1));
}

DEVICE void barrier_init(uint32_t barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

/* Makes new barriers, and what threads stored in shared memory, visible to copies and products. */
DEVICE void publish_shared()
{
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::
                     : "memory");
    __syncthreads();
}

DEVICE void barrier_expect(uint32_t barrier, int bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

DEVICE void barrier_arrive(uint32_t barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

DEVICE void barrier_wait(uint32_t barrier, int phase)
{
    asm volatile(
        "{.reg .pred p; L: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra L;}" ::"r"(
            barrier),
        "r"(phase)
        : "memory");
}

DEVICE void cluster_sync()
{
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/* A ring of stages in shared memory, which one thread fills and warpgroups drain. */
enum { MOST_STAGES = 16 };

typedef struct ring {
    uint32_t barriers;
    int stages, stage, phase;
} ring;

/* Follow it with publish_shared(). */
DEVICE ring ring_start(int stages, int readers)
{
    __shared__ uint64_t barriers[2 * MOST_STAGES];
    if (threadIdx.x < stages) {
        barrier_init(shared_address(&barriers[threadIdx.x]), 1);
        barrier_init(shared_address(&barriers[MOST_STAGES + threadIdx.x]), readers);
    }
    return {shared_address(barriers), stages, 0, 0};
}

DEVICE uint32_t ring_full(const ring &r, int stage)
{
    return r.barriers + 8 * stage;
}

DEVICE void ring_await_room(const ring &r)
{
    barrier_wait(ring_full(r, MOST_STAGES + r.stage), r.phase ^ 1);
}

DEVICE void ring_await_data(const ring &r)
{
    barrier_wait(ring_full(r, r.stage), r.phase);
}

DEVICE void ring_release(const ring &r, int stage)
{
    if (threadIdx.x % WARPGROUP == 0) barrier_arrive(ring_full(r, MOST_STAGES + stage));
}

DEVICE void ring_advance(ring *r)
{
    if (++r->stage == r->stages) r->stage = 0, r->phase ^= 1;
}

DEVICE void tma_prefetch(const CUtensorMap *map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

DEVICE void tma_rows(uint32_t to, const CUtensorMap *map, uint32_t barrier, int column, int row)
{
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3, %4}], [%2];" ::"r"(to),
                 "l"(map), "r"(barrier), "r"(column), "r"(row)
                 : "memory");
}

DEVICE void tma_patch(uint32_t to, const CUtensorMap *map, uint32_t barrier, int c, int x, int y,
                      int n)
{
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
                 "l"(map), "r"(barrier), "r"(c), "r"(x), "r"(y), "r"(n)
                 : "memory");
}

DEVICE void tma_im2col(uint32_t to, const CUtensorMap *map, uint32_t barrier, int c, int x, int y,
                       int n, uint16_t dx, uint16_t dy)
{
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::"
                 "bytes [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
                 "l"(map), "r"(barrier), "r"(c), "r"(x), "r"(y), "r"(n), "h"(dx), "h"(dy)
                 : "memory");
}

/* A swizzled operand whose rows have `channels` (32 or 64) elements. It may start at any row.
 * `eight_rows` is the distance to the next eight rows; `next_columns`, which only a transposed
 * operand uses, is that to the next `channels` columns. */
DEVICE uint64_t operand(uint32_t address, int channels, uint32_t eight_rows,
                        uint32_t next_columns = 16)
{
    return (address & 0x3ffff) >> 4 | (uint64_t)(next_columns >> 4) << 16 |
           (uint64_t)(eight_rows >> 4) << 32 | (channels == 64 ? 1ull : 2ull) << 62;
}

// clang-format off
#define D4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define D16(i) D4(i), D4(i + 4), D4(i + 8), D4(i + 12)
#define D32(i) D16(i), D16(i + 16)
#define TEN(t) ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define R10 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9"
#define R30 R10 TEN(1) TEN(2)
#define R60 R30 TEN(3) TEN(4) TEN(5)
#define R90 R60 TEN(6) TEN(7) TEN(8)
#define WGMMA_OF(n, type, registers, a_at, b_at, t_at, ...) \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" registers "}, %" #a_at ", %" #b_at \
                 ", 1, 1, 1, %" #t_at ", %" #t_at ";" : __VA_ARGS__ : "l"(a), "l"(b), "n"((int)Transposed))
#define WGMMA(n, ...) \
    if constexpr (N == n && std::is_same_v<T, half>) WGMMA_OF(n, "f16", __VA_ARGS__); \
    else if constexpr (N == n) WGMMA_OF(n, "bf16", __VA_ARGS__)

/* d (64 x N) += a (64 x 16) b^T (N x 16), both stored depth first if `Transposed`. */
template <class T, int N, bool Transposed = false> DEVICE void wgmma(float *d, uint64_t a, uint64_t b)
{
    WGMMA(32, R10 ",%10,%11,%12,%13,%14,%15", 16, 17, 18, D16(0));
    WGMMA(64, R30 ",%30,%31", 32, 33, 34, D32(0));
    WGMMA(96, R30 TEN(3) ",%40,%41,%42,%43,%44,%45,%46,%47", 48, 49, 50, D32(0), D16(32));
    WGMMA(128, R60 ",%60,%61,%62,%63", 64, 65, 66, D32(0), D32(32));
    WGMMA(192, R90 ",%90,%91,%92,%93,%94,%95", 96, 97, 98, D32(0), D32(32), D32(64));
    WGMMA(256, R90 TEN(9) TEN(10) TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127", 128, 129, 130, D32(0), D32(32), D32(64), D32(96));
}
// clang-format on

DEVICE void wgmma_begin()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

/* Closes a batch of products, and waits until at most `Pending` batches are still running. */
template <int Pending> DEVICE void wgmma_end()
{
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;" ::"n"(Pending)
                 : "memory");
}

/* Keeps the compiler from moving uses of the accumulators across the products. */
template <int N> DEVICE void pin(float *d)
{
    UNROLLED_FOR (int i = 0; i < N; i++)
        asm volatile("" : "+f"(d[i])::"memory");
}

/* The same for every thread of a warp, in a way that the compiler can see. */
DEVICE int warp_number()
{
    return __shfl_sync(~0u, threadIdx.x / 32, 0);
}
