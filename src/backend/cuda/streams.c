/* The caller's streams, any one of which can stand in for lane 0. */
#include "backend/cuda/gpu.h"

#include <stdlib.h>

struct kiln_gpu_stream {
    cudaStream_t handle;
    bool owned;
    kiln_gpu_stream *next;
};

kiln_status kiln_gpu_open_stream(void *context, bool wraps, void **handle, kiln_error *err)
{
    kiln_gpu *gpu = context;
    CUDA_TRY(cudaSetDevice(gpu->index));
    if (!wraps) CUDA_TRY(cudaStreamCreateWithFlags((cudaStream_t *)handle, cudaStreamNonBlocking));
    kiln_gpu_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        if (!wraps) cudaStreamDestroy(*handle);
        return kiln_out_of_memory(err);
    }
    *stream = (kiln_gpu_stream){*handle, !wraps, gpu->streams};
    gpu->streams = stream;
    return KILN_OK;
}

void kiln_gpu_close_stream(void *context, void *handle)
{
    kiln_gpu *gpu = context;
    kiln_gpu_stream **link = &gpu->streams;
    while ((*link)->handle != handle)
        link = &(*link)->next;
    kiln_gpu_stream *stream = *link;
    *link = stream->next;
    cudaSetDevice(gpu->index);
    cudaStreamSynchronize(handle);
    if (stream->owned) cudaStreamDestroy(handle);
    free(stream);
}

void kiln_gpu_use_stream(void *context, void *const *handle)
{
    kiln_gpu *gpu = context;
    gpu->lanes[0] = handle ? *handle : gpu->own_stream;
}

/* Not cudaDeviceSynchronize(), which would spoil a recording that another thread is making. */
void kiln_gpu_drain(const kiln_gpu *gpu)
{
    cudaSetDevice(gpu->index);
    cudaStreamSynchronize(gpu->own_stream);
    for (const kiln_gpu_stream *stream = gpu->streams; stream; stream = stream->next)
        cudaStreamSynchronize(stream->handle);
}
