/* What every kernel file starts with: Kiln's C headers, compiled for the GPU too, and launching.
 * Include it first. The shared maths is float32 unless KILN_GPU_DOUBLE is defined. */
#pragma once

#include <Random123/philox.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <type_traits>

#define KILN_INLINE static inline __host__ __device__
#define KILN_HALF __half
#define DEVICE static __device__ __forceinline__
/* Keeps the usual path in one straight run: each jump is a miss in a cold instruction cache. */
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define UNROLLED_FOR _Pragma("unroll") for

#ifndef KILN_GPU_DOUBLE
#define KILN_REAL float
#endif
#if !defined(KILN_GPU_DOUBLE) && !defined(KILN_EXP)
#ifdef __CUDA_ARCH__
#define KILN_EXP __expf
#define KILN_DIVIDE __fdividef
#else
#define KILN_EXP expf
#define KILN_DIVIDE(a, b) ((a) / (b))
#endif
#endif

extern "C" {
#include "backend/convolution.h"
#include "backend/cuda/gpu.h"
#include "math/activation.h"
}

typedef __nv_bfloat16 bfloat;

/* A kernel may start while the one before it ends. It must call this before it reads that kernel's
 * results or writes anything; the next kernel may then start in its turn. */
DEVICE void await_inputs()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

typedef struct launch_shape {
    dim3 grid, block;
    int shared_bytes;
    int cluster; /* blocks along x; 0 or 1 for none */
} launch_shape;

kiln_status kiln_gpu_start(const kiln_gpu *gpu, int lane, const void *kernel, launch_shape shape,
                           const void **arguments, kiln_error *err);

/* Every kernel takes one structure. */
template <class Job>
static kiln_status start(void *gpu, const kiln_launch *launch, void (*kernel)(Job),
                         launch_shape shape, const Job &job, kiln_error *err)
{
    const void *arguments[] = {&job};
    return kiln_gpu_start((kiln_gpu *)gpu, launch->lane, (const void *)kernel, shape, arguments,
                          err);
}

#define JOB(type) const __grid_constant__ type job

enum { THREADS = 256 };

static inline launch_shape one_thread_each(int64_t items)
{
    return {dim3((unsigned)KILN_CEIL_DIV(items, THREADS)), dim3(THREADS)};
}

DEVICE uint32_t thread_number()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

DEVICE uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

static inline int multiprocessors(const void *gpu)
{
    return ((const kiln_gpu *)gpu)->multiprocessors;
}

/* The instance of a template on the element type. */
#define FOR_16_BIT(dtype, kernel, ...)                                                             \
    ((dtype) == KILN_F16 ? kernel<half, ##__VA_ARGS__> : kernel<bfloat, ##__VA_ARGS__>)
#define FOR_TYPE(dtype, kernel, ...)                                                               \
    ((dtype) == KILN_F32 ? kernel<float, ##__VA_ARGS__> : FOR_16_BIT(dtype, kernel, ##__VA_ARGS__))

static inline bool is_16_bit(kiln_dtype dtype)
{
    return dtype == KILN_F16 || dtype == KILN_BF16;
}

/* Division by a multiplication, for numbers below 2^31. */
typedef struct divisor {
    uint32_t value, multiplier, shift;
} divisor;

static inline divisor divisor_of(int64_t value)
{
    uint32_t shift = 0;
    while (((int64_t)1 << shift) < value)
        shift++;
    return {(uint32_t)value, (uint32_t)(((((uint64_t)1 << shift) - value) << 32) / value + 1),
            shift};
}

/* Divides *n, and returns the remainder. */
DEVICE int peel(uint32_t *n, divisor d)
{
    const uint32_t whole = *n;
    *n = (__umulhi(whole, d.multiplier) + whole) >> d.shift;
    return (int)(whole - *n * d.value);
}
