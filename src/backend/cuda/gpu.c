/* An NVIDIA GPU as a device: its lanes, copies, events and CUDA graphs. */
#include "backend/cuda/gpu.h"

#include "base/text.h"

#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>

kiln_status kiln_cuda_status(cudaError_t result, const char *call, const char *file, int line,
                             kiln_error *err)
{
    if (result == cudaSuccess) return KILN_OK;
    cudaGetLastError();
    return kiln_fail(err, result == cudaErrorMemoryAllocation ? KILN_NO_MEMORY : KILN_DEVICE_ERROR,
                     "%.*s at %s:%d: %s", (int)strcspn(call, "("), call, file, line,
                     cudaGetErrorString(result));
}

static kiln_status count(int *devices, kiln_error *err)
{
    const cudaError_t result = cudaGetDeviceCount(devices);
    if (result == cudaSuccess) return KILN_OK;
    return kiln_fail(err, KILN_NO_DEVICE, "CUDA %d.%d finds no GPU that it can use: %s",
                     CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, cudaGetErrorString(result));
}

static void close_gpu(void *context)
{
    kiln_gpu *gpu = context;
    cudaSetDevice(gpu->index);
    kiln_gpu_close_libraries(gpu);
    kiln_gpu_trim_pool(gpu, 0);
    for (int lane = 0; lane < KILN_MAX_LANES; lane++)
        if (gpu->lanes[lane]) cudaStreamDestroy(gpu->lanes[lane]);
    free(gpu);
}

static kiln_status start(kiln_gpu *gpu, kiln_error *err)
{
    int major, minor;
    CUDA_TRY(cudaSetDevice(gpu->index));
    CUDA_TRY(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu->index));
    CUDA_TRY(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, gpu->index));
    CUDA_TRY(
        cudaDeviceGetAttribute(&gpu->multiprocessors, cudaDevAttrMultiProcessorCount, gpu->index));
    gpu->generation = 10 * major + minor;
    /* Lets a Hopper GPU try the kernels that other generations get. */
    const char *without = getenv("KILN_WITHOUT_HOPPER");
    gpu->is_hopper = gpu->generation == 90 && !(without && *without);
    KILN_TRY(kiln_gpu_probe(gpu, err));
    for (int lane = 0; lane < KILN_MAX_LANES; lane++)
        CUDA_TRY(cudaStreamCreateWithFlags(&gpu->lanes[lane], cudaStreamNonBlocking));
    gpu->own_stream = gpu->lanes[0];
    CUDA_TRY(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &gpu->encode_tiled, 12000,
                                              cudaEnableDefault, nullptr));
    CUDA_TRY(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeIm2col", &gpu->encode_im2col, 12000,
                                              cudaEnableDefault, nullptr));
    return KILN_OK;
}

static kiln_status open_gpu(int index, int, void **context, kiln_error *err)
{
    kiln_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) return kiln_out_of_memory(err);
    gpu->index = index;
    const kiln_status status = start(gpu, err);
    if (status)
        close_gpu(gpu);
    else
        *context = gpu;
    return status;
}

static void describe(void *context, kiln_device_info *info)
{
    const kiln_gpu *gpu = context;
    struct cudaDeviceProp properties = {.name = "GPU"};
    size_t free_bytes = 0, total_bytes = 0;
    char libraries[64];
    cudaSetDevice(gpu->index);
    cudaGetDeviceProperties(&properties, gpu->index);
    cudaMemGetInfo(&free_bytes, &total_bytes);
    kiln_gpu_library_versions(libraries, sizeof libraries);
    *info = (kiln_device_info){.cores = gpu->multiprocessors,
                               .total_bytes = total_bytes,
                               .free_bytes = free_bytes,
                               .compute_capability = gpu->generation};
    kiln_format(info->id, sizeof info->id, "cuda:%d", gpu->index);
    kiln_format(info->name, sizeof info->name, "%s", properties.name);
    kiln_format(info->details, sizeof info->details, "compute %d.%d, CUDA %d.%d, %s",
                gpu->generation / 10, gpu->generation % 10, CUDART_VERSION / 1000,
                CUDART_VERSION % 1000 / 10, libraries);
}

static const kiln_kernel *const *kernels(void *)
{
#define ADDRESS(name) &kiln_gpu_##name,
    static const kiln_kernel *const all[] = {KILN_GPU_KERNELS(ADDRESS) nullptr};
    return all;
}

/* Threads move 8 channels at a time; an image's pixel is half of that. */
static int64_t pitch(int64_t channels)
{
    return channels < 4 ? 4 : KILN_ROUND_UP(channels, 8);
}

static kiln_status copy(void *context, void *to, const void *from, size_t bytes, kiln_error *err)
{
    CUDA_TRY(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, ((kiln_gpu *)context)->lanes[0]));
    return KILN_OK;
}

static kiln_status zero(void *context, void *memory, size_t bytes, kiln_error *err)
{
    CUDA_TRY(cudaMemsetAsync(memory, 0, bytes, ((kiln_gpu *)context)->lanes[0]));
    return KILN_OK;
}

static kiln_status finish(void *context, kiln_error *err)
{
    CUDA_TRY(cudaStreamSynchronize(((kiln_gpu *)context)->lanes[0]));
    return KILN_OK;
}

static kiln_status settle(void *context, int lane, kiln_error *err)
{
    const kiln_gpu *gpu = context;
    if (!gpu->recording) CUDA_TRY(cudaStreamSynchronize(gpu->lanes[lane]));
    return KILN_OK;
}

static void range(const char *name)
{
    if (name)
        nvtxRangePushA(name);
    else
        nvtxRangePop();
}

static kiln_status mark(void *context, int lane, void **event, kiln_error *err)
{
    const kiln_gpu *gpu = context;
    CUDA_TRY(cudaSetDevice(gpu->index));
    if (!*event) CUDA_TRY(cudaEventCreate((cudaEvent_t *)event));
    CUDA_TRY(cudaEventRecord(*event, gpu->lanes[lane]));
    return KILN_OK;
}

static kiln_status lane_awaits(void *context, int lane, void *event, kiln_error *err)
{
    CUDA_TRY(cudaStreamWaitEvent(((kiln_gpu *)context)->lanes[lane], event, 0));
    return KILN_OK;
}

static kiln_status host_awaits(void *, void *event, kiln_error *err)
{
    CUDA_TRY(cudaEventSynchronize(event));
    return KILN_OK;
}

static double milliseconds(void *, void *from, void *to)
{
    float ms = 0;
    cudaEventElapsedTime(&ms, from, to);
    return ms;
}

static void free_event(void *, void *event)
{
    cudaEventDestroy(event);
}

static kiln_status capture(kiln_gpu *gpu, kiln_status (*work)(void *, kiln_error *), void *argument,
                           cudaGraph_t *graph, kiln_error *err)
{
    CUDA_TRY(cudaStreamBeginCapture(gpu->lanes[0], cudaStreamCaptureModeRelaxed));
    gpu->recording = true;
    gpu->wanted_lanes = 0;
    const kiln_status status = work(argument, err);
    gpu->recording = false;
    const cudaError_t ended = cudaStreamEndCapture(gpu->lanes[0], graph);
    const kiln_status closing = kiln_cuda_status(ended, "cudaStreamEndCapture", __FILE_NAME__,
                                                 __LINE__, status ? nullptr : err);
    return status ? status : closing;
}

static kiln_status record(void *context, kiln_status (*work)(void *, kiln_error *), void *argument,
                          void **recording, kiln_error *err)
{
    kiln_gpu *gpu = context;
    CUDA_TRY(cudaSetDevice(gpu->index));
    cudaGraph_t graph = nullptr;
    cudaStream_t current = gpu->lanes[0];
    gpu->lanes[0] =
        gpu->own_stream; /* CUDA's default stream, which may be wrapped, cannot record */
    kiln_status status = capture(gpu, work, argument, &graph, err);
    gpu->lanes[0] = current;
    if (!status && !gpu->wanted_lanes)
        status = kiln_cuda_status(cudaGraphInstantiate((cudaGraphExec_t *)recording, graph, 0),
                                  "cudaGraphInstantiate", __FILE_NAME__, __LINE__, err);
    if (graph) cudaGraphDestroy(graph);
    if (status || !gpu->wanted_lanes) return status;
    for (int lane = 0; lane < KILN_MAX_LANES; lane++)
        if (gpu->wanted_lanes >> lane & 1) KILN_TRY(kiln_gpu_open_libraries(gpu, lane, err));
    return record(context, work, argument, recording, err);
}

static kiln_status replay(void *context, void *recording, kiln_error *err)
{
    const kiln_gpu *gpu = context;
    CUDA_TRY(cudaSetDevice(gpu->index));
    CUDA_TRY(cudaGraphLaunch(recording, gpu->lanes[0]));
    return KILN_OK;
}

static void free_recording(void *, void *recording)
{
    cudaGraphExecDestroy(recording);
}

KILN_API const kiln_backend *kiln_cuda_backend(void)
{
    static const kiln_backend backend = {
        .version = KILN_VERSION,
        .lanes = KILN_MAX_LANES,
        .narrows = true,
        .channel_group = 8,
        .pitch = pitch,
        .count = count,
        .open = open_gpu,
        .close = close_gpu,
        .describe = describe,
        .kernels = kernels,
        .allocate = kiln_gpu_allocate,
        .release = kiln_gpu_release,
        .copy = copy,
        .zero = zero,
        .finish = finish,
        .mark = mark,
        .lane_awaits = lane_awaits,
        .host_awaits = host_awaits,
        .milliseconds = milliseconds,
        .free_event = free_event,
        .record = record,
        .replay = replay,
        .free_recording = free_recording,
        .open_stream = kiln_gpu_open_stream,
        .close_stream = kiln_gpu_close_stream,
        .use_stream = kiln_gpu_use_stream,
        .settle = settle,
        .range = range,
        .collective = &kiln_gpu_collective,
    };
    return &backend;
}
