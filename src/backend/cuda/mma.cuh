/* The warp-wide tensor-core instructions of Ampere and every later GPU. */
#pragma once

#include "backend/cuda/launch.cuh"

static inline bool has_mma(const void *gpu)
{
    return ((const kiln_gpu *)gpu)->generation >= 80;
}

/* d (16 x 8) += a (16 x 16) b (16 x 8) */
template <class T>
DEVICE void mma(float *d, uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0,
                uint32_t b1)
{
#if __CUDA_ARCH__ >= 800
#define MMA(type)                                                                                  \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                     \
        ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                               \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                           \
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
    if constexpr (std::is_same_v<T, half>)
        MMA("f16");
    else
        MMA("bf16");
#endif
}

/* Transposes the 8 x 8 matrix of which each thread of the warp holds two elements. */
DEVICE uint32_t transposed(uint32_t pair)
{
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}
