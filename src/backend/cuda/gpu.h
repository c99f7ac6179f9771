/* An open GPU, and how its libraries' statuses become Kiln's. */
#pragma once

#include "backend/backend.h"

#include <cuda_runtime_api.h>

typedef struct kiln_pinned kiln_pinned;
typedef struct kiln_gpu_stream kiln_gpu_stream;

typedef struct kiln_gpu {
    int index;
    int generation; /* ten times the compute capability */
    bool is_hopper;
    int multiprocessors;
    bool overlaps; /* a kernel may start while the one before it ends */
    cudaStream_t lanes[KILN_MAX_LANES];
    cudaStream_t own_stream; /* lane 0, unless one of `streams` stands in for it */
    kiln_gpu_stream *streams;
    kiln_pinned *pinned;
    /* The libraries are slow to start and most plans need neither, so handles are made when first
     * used. That cannot happen during a recording, which is then made again. */
    void *cudnn[KILN_MAX_LANES], *cublas[KILN_MAX_LANES];
    bool recording;
    unsigned wanted_lanes;
    void *encode_tiled, *encode_im2col; /* the driver's tensor map encoders */
} kiln_gpu;

kiln_status kiln_cuda_status(cudaError_t result, const char *call, const char *file, int line,
                             kiln_error *err);

/* Expects `err` in scope. */
#define CUDA_TRY(call) KILN_TRY(kiln_cuda_status(call, #call, __FILE_NAME__, __LINE__, err))

/* memory.c */
kiln_status kiln_gpu_allocate(void *context, kiln_memory kind, size_t bytes, void **out,
                              kiln_error *err);
void kiln_gpu_release(void *context, kiln_memory kind, void *memory);
void kiln_gpu_trim_pool(kiln_gpu *gpu, size_t most_bytes);

/* streams.c */
kiln_status kiln_gpu_open_stream(void *context, bool wraps, void **handle, kiln_error *err);
void kiln_gpu_close_stream(void *context, void *handle);
void kiln_gpu_use_stream(void *context, void *const *handle);
void kiln_gpu_drain(const kiln_gpu *gpu); /* waits for every stream */

/* libraries.c */
kiln_status kiln_gpu_open_libraries(kiln_gpu *gpu, int lane, kiln_error *err);
void kiln_gpu_close_libraries(kiln_gpu *gpu);
void kiln_gpu_library_versions(char *out, size_t size);

/* Whether this build has code for the GPU, and whether that code lets kernels overlap. */
kiln_status kiln_gpu_probe(kiln_gpu *gpu, kiln_error *err);

extern const kiln_collective kiln_gpu_collective;

// clang-format off
#define KILN_GPU_KERNELS(X) \
    X(reference) X(cudnn) X(cublas) X(stem) X(stem_grad) X(depthwise) X(elementwise) X(norm) \
    X(sums) X(pool) X(input) X(head) X(update) X(mma) X(hopper_im2col) X(hopper_halo) \
    X(hopper_filter_grad) X(arithmetic) X(movement) X(lines) X(lrn) X(random) X(matmul)
// clang-format on
#define KILN_DECLARE_GPU_KERNEL(name) extern const kiln_kernel kiln_gpu_##name;
KILN_GPU_KERNELS(KILN_DECLARE_GPU_KERNEL)
