/* A GPU's memory. Pinning pages takes far longer than filling them, so freed ones are kept. */
#include "backend/cuda/gpu.h"

#include <stdlib.h>

enum { POOL_BYTES = 256 << 20 };

struct kiln_pinned {
    void *data;
    size_t bytes;
    bool is_free;
    kiln_pinned *next;
};

static kiln_pinned *closest_free(const kiln_gpu *gpu, size_t bytes)
{
    kiln_pinned *best = nullptr;
    for (kiln_pinned *block = gpu->pinned; block; block = block->next)
        if (block->is_free && block->bytes >= bytes && block->bytes / 2 <= bytes &&
            (!best || block->bytes < best->bytes))
            best = block;
    return best;
}

/* The list has the newest blocks first, so the oldest go. */
void kiln_gpu_trim_pool(kiln_gpu *gpu, size_t most_bytes)
{
    size_t kept = 0;
    for (kiln_pinned **link = &gpu->pinned, *block; (block = *link);) {
        if (!block->is_free || kept + block->bytes <= most_bytes) {
            kept += block->is_free ? block->bytes : 0;
            link = &block->next;
        } else {
            *link = block->next;
            cudaFreeHost(block->data);
            free(block);
        }
    }
}

static kiln_status take_pinned(kiln_gpu *gpu, size_t bytes, void **out, kiln_error *err)
{
    kiln_pinned *block = closest_free(gpu, bytes);
    if (!block) {
        CUDA_TRY(cudaMallocHost(out, bytes));
        block = malloc(sizeof *block);
        if (!block) {
            cudaFreeHost(*out);
            return kiln_out_of_memory(err);
        }
        *block = (kiln_pinned){*out, bytes, .next = gpu->pinned};
        gpu->pinned = block;
    }
    block->is_free = false;
    *out = block->data;
    return KILN_OK;
}

static kiln_status take(kiln_gpu *gpu, kiln_memory kind, size_t bytes, void **out, kiln_error *err)
{
    CUDA_TRY(cudaSetDevice(gpu->index));
    if (kind == KILN_PINNED_MEMORY) return take_pinned(gpu, bytes, out, err);
    if (kind == KILN_MANAGED_MEMORY)
        CUDA_TRY(cudaMallocManaged(out, bytes, cudaMemAttachGlobal));
    else
        CUDA_TRY(cudaMalloc(out, bytes));
    return KILN_OK;
}

kiln_status kiln_gpu_allocate(void *context, kiln_memory kind, size_t bytes, void **out,
                              kiln_error *err)
{
    const kiln_status status = take(context, kind, bytes, out, err);
    if (status) kiln_error_prefix(err, "cannot take %.0f MB: ", (double)bytes / 1e6);
    return status;
}

void kiln_gpu_release(void *context, kiln_memory kind, void *memory)
{
    kiln_gpu *gpu = context;
    kiln_gpu_drain(gpu);
    if (kind != KILN_PINNED_MEMORY) {
        cudaFree(memory);
        return;
    }
    for (kiln_pinned *block = gpu->pinned; block; block = block->next)
        block->is_free |= block->data == memory;
    kiln_gpu_trim_pool(gpu, POOL_BYTES);
}
