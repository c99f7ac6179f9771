#include "backend/cuda/launch.cuh"

kiln_status kiln_gpu_start(const kiln_gpu *gpu, int lane, const void *kernel, launch_shape shape,
                           const void **arguments, kiln_error *err)
{
    CUDA_TRY(cudaSetDevice(gpu->index));
    if (shape.shared_bytes) {
        /* Always the most, as threads with other shapes share the kernel's attributes. */
        int most;
        cudaFuncAttributes fixed;
        CUDA_TRY(
            cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu->index));
        CUDA_TRY(cudaFuncGetAttributes(&fixed, kernel));
        CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      most - (int)fixed.sharedSizeBytes));
        CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, 100));
    }
    cudaLaunchAttribute attributes[2] = {};
    unsigned count = 0;
    if (gpu->overlaps) {
        attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[count++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster > 1) {
        attributes[count].id = cudaLaunchAttributeClusterDimension;
        attributes[count++].val.clusterDim = {(unsigned)shape.cluster, 1, 1};
    }
    const cudaLaunchConfig_t config = {shape.grid,       shape.block, (size_t)shape.shared_bytes,
                                       gpu->lanes[lane], attributes,  count};
    CUDA_TRY(cudaLaunchKernelExC(&config, kernel, (void **)arguments));
    return KILN_OK;
}

static __global__ void probe()
{
}

kiln_status kiln_gpu_probe(kiln_gpu *gpu, kiln_error *err)
{
    cudaFuncAttributes attributes;
    const cudaError_t result = cudaFuncGetAttributes(&attributes, probe);
    if (result != cudaSuccess)
        return kiln_fail(err, KILN_NO_DEVICE,
                         "this build has no code for a GPU of compute capability %d.%d: %s",
                         gpu->generation / 10, gpu->generation % 10, cudaGetErrorString(result));
    gpu->overlaps = attributes.ptxVersion >= 90;
    return KILN_OK;
}
